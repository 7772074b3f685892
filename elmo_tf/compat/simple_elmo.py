"""The `ElmoModel` of the package simple-elmo."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tf.errors import InputError, ModelError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_tf.loaders.model_folder import find_vocabulary
from elmo_tf.scoring import softmax_of
from elmo_tf.spec.arrays import SOFTMAX
from elmo_tf.text.sentence_encoder import mean_over_tokens
from elmo_tf.text.token_lists import token_lists
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START

__all__ = ["ElmoModel"]

Texts = Sequence[Sequence[str]]


class ElmoModel:
    """As in that package, state carries from batch to batch within a call.

    Each call starts from zeros, unless it is given a `session`, which is otherwise unused.
    """

    def __init__(self) -> None:
        self._elmo: elmo_tf.Embedder | None = None
        self._language_model: _LanguageModel | None = None

    def load(
        self, directory: Handle, max_batch_size: int = 32, limit: int = 100, full: bool = False
    ) -> str:
        """`full` is for `get_elmo_substitutes`. `limit` is unused: words are cached anyway."""
        _require_eager()
        self._language_model = _LanguageModel(directory) if full else None
        self._elmo = elmo_tf.load(directory, stateful=True, batch_size=max_batch_size)
        self.batch_size = max_batch_size
        self.vector_size, self.n_layers = self._elmo.dim, self._elmo.num_layers
        return "The model is now loaded."

    def get_elmo_vectors(
        self, texts: Texts, warmup: bool = True, layers: str = "average", session: Any = None
    ) -> np.ndarray:
        """Gives `[sentences, most tokens, dim]`; for `"all"`, `[sentences, layers, ...]`."""
        arrays = self._embed(texts, warmup, layers, session)
        vectors = self._zeros(texts, layers, max(map(len, texts), default=0))
        for row, array in zip(vectors, arrays, strict=True):
            row[..., : array.shape[-2], :] = array
        return vectors

    def get_elmo_vector_average(
        self, texts: Texts, warmup: bool = True, layers: str = "average", session: Any = None
    ) -> np.ndarray:
        """Gives each sentence's mean over its tokens, scaled to length 1."""
        arrays = self._embed(texts, warmup, layers, session)
        vectors = self._zeros(texts, layers)
        for row, mean in zip(vectors, map(mean_over_tokens, arrays), strict=True):
            row[:] = mean / (np.linalg.norm(mean) or 1)
        return vectors

    def get_elmo_substitutes(
        self, data: Sequence[str], topn: int = 3, nodelimiters: bool = True
    ) -> list[list[dict[str, Any]]]:
        """For each word of each string, what each direction expected in its place."""
        if self._language_model is None:
            raise ModelError("Substitutes need a softmax. Call load(directory, full=True) first.")
        check_count("topn", topn)
        sentences = token_lists(data, "whitespace")
        return [self._language_model.guess(tokens, topn, nodelimiters) for tokens in sentences]

    def _embed(self, texts: Texts, warmup: bool, layers: str, session: Any) -> Iterator[np.ndarray]:
        if self._elmo is None:
            raise InputError("No model is loaded. Call load(directory) first.")
        _require_eager()
        sentences = list(map(list, texts))
        if session is None:
            self._elmo.reset()
        if warmup:
            self._elmo.embed(sentences[: self.batch_size])
        return self._elmo.embed_iter(sentences, layers)

    def _zeros(self, texts: Texts, layers: str, *tokens: int) -> np.ndarray:
        layer_axis = [self.n_layers] if layers == "all" else []
        return np.zeros((len(texts), *layer_axis, *tokens, self.vector_size))


def _require_eager() -> None:
    """That package's manual has users make a graph and a session, to save setting up each call."""
    if not tf.executing_eagerly():
        raise InputError(
            "This ElmoModel runs eagerly, and sets itself up only once. Remove the script's "
            "tf.Graph, Session, weight_layers and disable_eager_execution."
        )


class _LanguageModel:
    """`Embedder.substitutes` joins the two directions, and that package keeps them apart."""

    def __init__(self, directory: Handle) -> None:
        folder = Path(directory).expanduser()
        # With a vocabulary, the checkpoint is read, not the weights that were dumped beside it.
        model = open_model(directory, vocab=find_vocabulary(folder) if folder.is_dir() else None)
        if not model.has(SOFTMAX) or model.vocabulary is None:
            raise ModelError(
                f"full=True needs a softmax and its vocab.txt, and {directory} lacks one. Name a "
                "bilm-tf checkpoint or a model trained with elmo-tf, or leave out full."
            )
        softmaxes, self._vocabulary = softmax_of(model)
        self._bilm, self._softmaxes = build_bilm(model), (softmaxes[0], softmaxes[-1])

    def guess(self, tokens: list[str], count: int, nodelimiters: bool) -> list[dict[str, Any]]:
        words = self._vocabulary.words
        hidden = self._vocabulary.ids([SENTENCE_START, SENTENCE_END] if nodelimiters else [])

        def best(output: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> dict[str, Any]:
            logits = weights @ output + biases
            logits[hidden] = -np.inf
            scores, ids = tf.math.top_k(logits, min(count, len(words) - len(hidden)))
            return {
                "candidates": ids.numpy().tolist(),
                "candidate_words": [words[index] for index in ids.numpy()],
                "logp": [round(score, 4) for score in scores.numpy().tolist()],
            }

        sentence = tf.RaggedTensor.from_tensor(tf.constant([tokens], tf.string))
        forward, backward = (
            [best(output, *softmax) for output in outputs.numpy()[:-1]]
            for outputs, softmax in zip(
                self._bilm.run(sentence).softmax_inputs, self._softmaxes, strict=True
            )
        )
        return [
            {"word": words[index], "forward": ahead, "backward": behind}
            for index, ahead, behind in zip(
                self._vocabulary.ids(tokens), forward, backward[::-1], strict=True
            )
        ]
