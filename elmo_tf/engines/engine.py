"""Runs a biLM on batches of Python tokens. A subclass for each engine adds the arithmetic."""

import abc
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from elmo_tf.engines.word_cache import WordCache
from elmo_tf.errors import ElmoWarning, ModelError
from elmo_tf.files.streams import chunks
from elmo_tf.forks import cached_property
from elmo_tf.scoring import Softmax
from elmo_tf.spec.plain_values import as_plain_values
from elmo_tf.spec.stored_model import Model, StoredModel

Matrices = list[np.ndarray]
Text = list[list[int]]  # Sentences of word numbers, as one direction reads them.
State = list[Matrices]  # Each direction's arrays, all with a row for each sentence.


class Activations(NamedTuple):
    """`bilm.Activations`, in NumPy."""

    layers: Matrices
    softmax_inputs: tuple[np.ndarray, np.ndarray]
    state: State


class Engine(abc.ABC):
    # Larger batches find more repeated words. These bound the memory that one takes.
    sentences_per_batch, tokens_per_batch = 512, 8192
    softmax_class: ClassVar[type[Softmax]] = Softmax

    def __init__(self, model: Model) -> None:
        self.model, self.outline = model, model.outline
        self._token_limit = self.outline.token_limit
        self.model_hash: Any = None  # Of `stored()`, once a cache of layers has asked for it.

    @abc.abstractmethod
    def encode(self, words: list[str]) -> np.ndarray:
        """`[words, P]`, or `[words, 2P]` with separate encoders. More rows may follow."""

    @abc.abstractmethod
    def run_stacks(
        self, texts: list[Text], word_vectors: Matrices, state: State | None
    ) -> tuple[list[Matrices], State]:
        """Each direction's layers, with a row for each token that it read, and its last state."""

    @abc.abstractmethod
    def start_state(self, rows: int) -> State: ...

    @abc.abstractmethod
    def set_start_state(self, state: State) -> None: ...

    @abc.abstractmethod
    def stored(self) -> StoredModel:
        """The exact weights, with the start state as it is now."""

    def for_pickle(self) -> Any:
        return as_plain_values(self.stored())

    def require_state(self, feature: str) -> None:  # noqa: B027
        """Refuses a stack of the user's own that has no state to carry or to set."""

    @cached_property
    def word_cache(self) -> WordCache:
        return WordCache(self.encode)

    def batches(
        self, sentences: Iterable[list[str]], rows: int | None
    ) -> Iterator[list[list[str]]]:
        """In order, with at most `rows` sentences in each, and few enough tokens."""
        return chunks(sentences, rows or self.sentences_per_batch, len, self.tokens_per_batch)

    def run(
        self, batch: list[list[str]], state: State | None = None, with_ends: bool = False
    ) -> Activations:
        """What `BiLM.run_plainly` gives. A word's vector needs no context, so each has one."""
        rows = {marker: row for row, marker in enumerate(self.outline.markers)}
        sentences = [[rows.setdefault(token, len(rows)) for token in tokens] for tokens in batch]
        self._warn_of_cut_tokens(list(rows)[2:])
        vectors = self.word_cache.vectors(list(rows))
        size = self.outline.dim // 2
        word_vectors = [vectors[:, :size], vectors[:, -size:]]
        opens = int(self.outline.sentence_markers)
        closes = opens and with_ends
        # A tree has no empty sentence, so without markers one reads a word that does not count.
        forward = [[0] * opens + words + [1] * closes or [0] for words in sentences]
        backward = [[1] * opens + words[::-1] + [0] * closes or [0] for words in sentences]
        (ahead, behind), final = self.run_stacks([forward, backward], word_vectors, state)
        if state and not opens:
            has_read = np.array([[bool(words)] for words in sentences])
            final = [
                [np.where(has_read, new, old) for new, old in zip(*pair, strict=True)]
                for pair in zip(final, state, strict=True)
            ]

        # Both directions' rows have one layout: an opening marker, the tokens, perhaps a closing.
        steps = np.concatenate([np.arange(len(words)) for words in forward]) + 1 - opens
        lengths = np.repeat(list(map(len, sentences)), list(map(len, forward)))
        tokens = np.flatnonzero((steps > 0) & (steps <= lengths))
        mirrored = tokens + lengths[tokens] + 1 - 2 * steps[tokens]
        words = np.concatenate(forward)[tokens]
        layers = [np.hstack([half[words] for half in word_vectors])]
        layers += [np.hstack([f[tokens], b[mirrored]]) for f, b in zip(ahead, behind, strict=True)]
        predicting = steps <= lengths if with_ends else slice(None)
        return Activations(layers, (ahead[-1][predicting], behind[-1][predicting]), final)

    def run_on(self, batch: list[list[str]], state: State, with_ends: bool) -> Activations:
        """From carried state. The last batch may be short: the rows that it lacks keep theirs."""
        rows = len(batch)
        activations = self.run(batch, [[part[:rows] for part in own] for own in state], with_ends)
        carried = [
            [np.concatenate([new, old[rows:]]) for new, old in zip(*pair, strict=True)]
            for pair in zip(activations.state, state, strict=True)
        ]
        return activations._replace(state=carried)

    def prime(self, text: Iterable[list[str]]) -> None:
        state = [list(map(np.zeros_like, parts)) for parts in self.start_state(1)]
        for tokens in text:
            state = self.run([tokens], state, with_ends=True).state
        self.set_start_state(state)
        self.model_hash = None

    def _warn_of_cut_tokens(self, tokens: Iterable[str]) -> None:
        if not self._token_limit:
            return
        room, unit = self._token_limit
        size = len if unit == "characters" else lambda token: len(token.encode())
        if size(longest := max(tokens, key=size, default="")) > room:
            self._token_limit = None  # Once is enough.
            warnings.warn(
                f"A token of {size(longest)} {unit} ({longest[:20]!r}...) was cut short to "
                f"this model's {room}. If it is not one word, choose the tokenizer 'characters'.",
                ElmoWarning,
                stacklevel=2,
            )


def not_recurrent(feature: str, stack: str) -> ModelError:
    return ModelError(
        f"{feature} sets the state of LSTMs and their like, and {stack} reads each sentence by "
        "itself. Leave it out."
    )
