"""The Embedder's `embed` methods and a model's `predict`, answered by a server."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import grpc
import numpy as np

from elmo_serving.client.connection import Connection, ServerError
from elmo_serving.client.keras_requests import keras_outputs
from elmo_serving.client.served_model import ServedModel
from elmo_serving.client.token_requests import answers
from elmo_serving.exports.names import AVERAGE, layer_output, task_outputs
from elmo_tf.errors import ElmoError, ModelError, check_count, refuse_unused
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.sentence_encoder import (
    Layers,
    SentenceEncoder,
    combined,
    layer_indices,
    mean_over_tokens,
)
from elmo_tf.text.task_records import label_fields, tagged_record
from elmo_tf.text.token_lists import Sentence, token_lists
from elmo_tf.text.tokenizers import Tokenizer, checked_tokenizer

ROWS_PER_REQUEST = 128
# How a request fails that was made for one version and answered by another.
_UNFIT_REQUEST = (
    grpc.StatusCode.ABORTED,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.INVALID_ARGUMENT,
)


class Client(SentenceEncoder):
    """A connection to a served export. Threads may share one.

    Args:
        address: `HOST:PORT` of the server's gRPC API.
        model_name: The model's name on that server.
        version: One version of it. By default, whichever is the newest at each call.
        timeout: The deadline of each request in seconds, its retries included.
        credentials: For TLS, such as `grpc.ssl_channel_credentials()`.
        batch_size: The most sentences in a request.
        tokenizer: How strings are split for a biLM or a task. By default, as the export does.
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
        self._batch_size = batch_size
        self._chosen_tokenizer = None if tokenizer is None else checked_tokenizer(tokenizer)
        self._connection = Connection(address, model_name, version, timeout, credentials)
        self._known: ServedModel | None = None  # Kept until a reply shows that it is out of date.

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def dim(self) -> int:
        return _checked_bilm(self.served_model()).dim

    @property
    def num_layers(self) -> int:
        return _checked_bilm(self.served_model()).num_layers

    @property
    def tokenizer(self) -> Tokenizer:
        return self._chosen_tokenizer or self.served_model().tokenizer

    def served_model(self) -> ServedModel:
        """Asks the server what it has now. Not part of the public interface."""
        model, known = ServedModel(self._connection), self._known
        self._known = model = known if known and known.is_same(model) else model
        return model

    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        model = self._known or self.served_model()
        try:
            self._vectors(model, sentences, layers)  # Lazy: only its checks run, to fail at once.
        except ElmoError as error:
            self._vectors(model := self._successor(model, error), sentences, layers)
        return self._vectors_of_one_version(model, sentences, layers)

    def embed_pooled(self, sentences: Iterable[Sentence], layers: Layers = "average") -> np.ndarray:
        # The base class would first ask the server for the shape.
        means = [mean_over_tokens(vectors) for vectors in self.embed_iter(sentences, layers)]
        return np.stack(means) if means else super().embed_pooled([], layers)

    def predict(self, inputs: Any, *, with_tokens: bool = False) -> Any:
        """What the served model's own `predict` gives.

        Args:
            inputs: For a task, texts: each a string or a list of tokens. For a Keras model, the
                rows of its input or, where it has several, a dict of them by their Keras names.
            with_tokens: For a Keras model on sentences, give a dict that also has `tokens`,
                `char_starts`, `char_ends` and `sequence_len`.

        Returns:
            For a task, a dict for each text, as from `elmo_tasks.load(folder).predict`. For a Keras
            model, an array, or a list or a dict of them, as from `model.predict`.
        """
        if isinstance(inputs, Iterator):
            inputs = list(inputs)  # A new version may need them again.

        model = self._known or self.served_model()
        while True:
            try:
                if model.is_bilm:
                    raise ModelError(f"{model} is a biLM, which gives vectors. Use embed.")
                if model.task:
                    tokens = token_lists(inputs, self._chosen_tokenizer or model.tokenizer)
                    texts = (text if isinstance(text, str) else None for text in inputs)
                    return list(self.task_records(model, tokens, texts))
                refuse_unused({"tokenizer": self._chosen_tokenizer}, "on a served Keras model")
                return keras_outputs(model, inputs, self._batch_size, with_tokens)
            except ElmoError as error:
                model = self._successor(model, error)

    def _vectors(
        self, model: ServedModel, sentences: Iterable[Sentence], layers: Layers
    ) -> Iterator[np.ndarray]:
        indices = layer_indices(layers, _checked_bilm(model).num_layers)
        signature, names = "tokens", [layer_output(index) for index in indices]
        # For several layers it asks for all: each new choice of outputs costs a server seconds.
        asked = [layer_output(index) for index in range(model.num_layers)] if names[1:] else names
        if layers == "mix":
            asked = names = ["elmo"]
        elif layers == "average" and AVERAGE in model.signatures:
            signature, asked, names = AVERAGE, [AVERAGE], [AVERAGE]

        def vectors(tokens: list[str], row: Arrays | None) -> np.ndarray:
            stacked = np.zeros((len(names), len(tokens), model.dim), np.float32)
            for index, output in enumerate([row[name] for name in names] if row else ()):
                # Where the directions share the token's vector, word_emb holds it only once.
                stacked[index] = np.tile(output[: len(tokens)], model.dim // output.shape[-1])
            return combined(stacked, layers)

        tokens = token_lists(sentences, self._chosen_tokenizer or model.tokenizer)
        replies = answers(model, signature, asked, tokens, self._batch_size)
        return itertools.starmap(vectors, replies)

    def task_records(
        self, model: ServedModel, sentences: Iterable[list[str]], texts: Iterable[str | None]
    ) -> Iterator[dict[str, Any]]:
        """Lazily, from that very version. Not part of the public interface."""
        rows = answers(model, "tokens", task_outputs(model.outputs), sentences, self._batch_size)
        for number, ((tokens, row), text) in enumerate(zip(rows, texts, strict=True)):
            yield {"key": str(number)} | _record(model, text, tokens, row or {})

    def _vectors_of_one_version(
        self, model: ServedModel, sentences: Iterable[Sentence], layers: Layers
    ) -> Iterator[np.ndarray]:
        """Starts again on a new version, as long as it has given nothing yet."""
        while True:
            first_try, sentences = itertools.tee(sentences)
            try:
                vectors = self._vectors(model, first_try, layers)
                first = list(itertools.islice(vectors, 1))
                break
            except ServerError as error:
                model = self._successor(model, error)
        del sentences  # It would keep all that the job goes on to read.
        yield from itertools.chain(first, vectors)

    def _successor(self, model: ServedModel, error: ElmoError) -> ServedModel:
        """The version that has replaced `model` and so may explain the error, or else raises it."""
        may_explain = not isinstance(error, ServerError) or error.code in _UNFIT_REQUEST
        if may_explain and not (current := self.served_model()).is_same(model):
            return current
        raise error


def _checked_bilm(model: ServedModel) -> ServedModel:
    if not model.is_bilm:
        raise ModelError(f"{model} is not an elmo-tf export of a biLM. Use predict.")
    return model


def _record(model: ServedModel, text: str | None, tokens: list[str], row: Any) -> dict[str, Any]:
    if model.task == "tagging":
        tags = [tag.decode() for tag in row.get("tags", [])[: len(tokens)]]
        return tagged_record(text, tokens, tags, row.get("span_probabilities"))
    label = row["label"].decode() if row else None
    if model.labels:
        return label_fields(label, model.labels, row.get("probabilities")) | {"tokens": tokens}
    share = round(float(row["probability"]), 4) if row else None  # All that the first release has.
    return {"label": label, "probability": share, "tokens": tokens}
