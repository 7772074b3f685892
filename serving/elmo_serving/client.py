"""The Embedder's `embed` methods, answered by TF-Serving or by `elmo-tf serve`."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import grpc
import numpy as np

from elmo_serving.connection import Connection, ServerError
from elmo_serving.limits import MAX_REQUEST_BYTES
from elmo_serving.signatures import layer_output
from elmo_serving.tf_serving import MAX_BATCH_SIZE
from elmo_tf.errors import InputError, ModelError
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.sentences import Sentence, check_count, chunks, token_lists
from elmo_tf.text.tokenizers import Tokenizer, checked_tokenizer

# Sentences are sorted by length within a window, so that little of a reply is padding.
TOKENS_PER_WINDOW = 16_384
SENTENCES_PER_WINDOW = 4096
ROWS_PER_REQUEST = MAX_BATCH_SIZE
REQUESTS_AT_ONCE = 4  # The server can merge them, and compute one while another travels.
POSITIONS_PER_REQUEST = 12_288
BYTES_PER_REQUEST = MAX_REQUEST_BYTES // 4

# A model's metadata does not name its tokenizer, but each finds another number of tokens in this.
_PROBE = "a,b cd"
_TOKENIZER_OF_COUNT: dict[int, Tokenizer] = {2: "whitespace", 4: "words", 5: "characters"}


class _Served(NamedTuple):
    version: int
    num_layers: int
    dim: int


class Client(SentenceEncoder):
    """A connection to a served export. Threads may share one.

    Args:
        address: `HOST:PORT` of the server's gRPC API.
        model_name: The model's name on that server.
        version: One version of it. By default, whichever is the newest at each request.
        timeout: The deadline of each request in seconds, its retries included.
        credentials: For TLS, such as `grpc.ssl_channel_credentials()`.
        batch_size: The most sentences in a request; at most TF-Serving's `max_batch_size`.
        tokenizer: How strings are split. By default, as the export does.
    """

    def __init__(
        self,
        address: str,
        model_name: str = "elmo",
        *,
        version: int | None = None,
        timeout: float | None = 300.0,
        credentials: grpc.ChannelCredentials | None = None,
        batch_size: int = ROWS_PER_REQUEST,
        tokenizer: str | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        self._connection = Connection(address, model_name, version, timeout, credentials)
        self._address, self._batch_size = address, batch_size
        self._chosen_tokenizer = None if tokenizer is None else checked_tokenizer(tokenizer)
        self._tokenizer_of_version: dict[int, Tokenizer] = {}

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def dim(self) -> int:
        return self._served().dim

    @property
    def num_layers(self) -> int:
        return self._served().num_layers

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer(self._served())

    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        served = self._served()
        indices = layer_indices(layers, served.num_layers)
        names = ["elmo"] if layers == "mix" else [layer_output(index) for index in indices]
        numbered = enumerate(token_lists(sentences, self._tokenizer(served)))
        windows = chunks(
            numbered, SENTENCES_PER_WINDOW, lambda pair: len(pair[1]), TOKENS_PER_WINDOW
        )
        versions: set[int] = set()
        return (
            vectors if layers == "all" else vectors.mean(axis=0)
            for window in windows
            for vectors in self._embed_window(dict(window), names, served.dim, versions)
        )

    def _embed_window(
        self, sentences: dict[int, list[str]], names: list[str], dim: int, versions: set[int]
    ) -> Iterator[np.ndarray]:
        """Yields `[outputs, tokens, dim]` for each sentence, and notes the versions that answer."""
        vectors: dict[int, np.ndarray] = {}

        def request(numbers: list[int]) -> None:
            rows = {number: sentences[number] for number in numbers}
            vectors.update(self._embed_rows(rows, names, dim, versions))

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            list(pool.map(request, self._requests(sentences)))
        for number in sentences:
            yield vectors.pop(number) if number in vectors else np.zeros((len(names), 0, dim), "f")

    def _embed_rows(
        self, rows: dict[int, list[str]], names: list[str], dim: int, versions: set[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        lengths = [len(row) for row in rows.values()]
        tokens = np.full((len(rows), max(lengths)), b"", object)
        for index, row in enumerate(rows.values()):
            tokens[index, : len(row)] = np.array([token.encode() for token in row], object)
        inputs = {"tokens": tokens, "sequence_len": lengths}
        outputs, version = self._connection.predict(
            "tokens", inputs, [*names, "sequence_len", "truncated"]
        )
        # Where the directions share the token's vector, word_emb holds it once and layer 0 twice.
        layers = [
            np.tile(outputs[n], dim // outputs[n].shape[-1]) if n == layer_output(0) else outputs[n]
            for n in names
        ]
        versions.add(version)
        if len(versions) > 1 or layers[0].shape[-1] != dim:
            message = f"{self._address} changed to version {version} during the job. Run it again."
            raise ServerError(message, grpc.StatusCode.ABORTED)
        for index, (number, length) in enumerate(zip(rows, lengths, strict=True)):
            if outputs["truncated"][index]:
                raise InputError(
                    f"Sentence {number} has {length:,} tokens, and the served model reads "
                    f"{outputs['sequence_len'][index]:,}. Split it, or export with a larger "
                    "--max-tokens."
                )
            yield number, np.stack([layer[index, :length] for layer in layers])

    def _requests(self, sentences: dict[int, list[str]]) -> Iterator[list[int]]:
        """Groups sentences of like length. Empty ones stay here: TF-Serving cannot pad them."""
        numbers: list[int] = []
        size = 0
        for number in sorted(filter(sentences.get, sentences), key=lambda n: -len(sentences[n])):
            own_size = len("".join(sentences[number]).encode())
            if numbers and (
                len(numbers) == self._batch_size
                or (len(numbers) + 1) * len(sentences[numbers[0]]) > POSITIONS_PER_REQUEST
                or size + own_size > BYTES_PER_REQUEST
            ):
                yield numbers
                numbers, size = [], 0
            numbers.append(number)
            size += own_size
        if numbers:
            yield numbers

    def _served(self) -> _Served:
        signatures, version = self._connection.signatures()
        outputs = signatures["tokens"].outputs if "tokens" in signatures else {}
        if "truncated" not in outputs or "elmo" not in outputs:
            raise ModelError(f"The model at {self._address} is not an elmo-tf export of a biLM.")
        lstm_layers = sum(name.startswith("lstm_outputs") for name in outputs)
        dim = outputs["elmo"].tensor_shape.dim[-1].size
        return _Served(version, 1 + lstm_layers, dim)

    def _tokenizer(self, served: _Served) -> Tokenizer:
        if self._chosen_tokenizer:
            return self._chosen_tokenizer
        if served.version not in self._tokenizer_of_version:
            outputs, _ = self._connection.predict(
                "serving_default", {"text": [_PROBE]}, ["sequence_len", "truncated"]
            )
            count = 2 if outputs["truncated"][0] else outputs["sequence_len"][0]
            self._tokenizer_of_version[served.version] = _TOKENIZER_OF_COUNT[count]
        return self._tokenizer_of_version[served.version]
