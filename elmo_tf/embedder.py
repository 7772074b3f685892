"""Sentences in, NumPy arrays out: what `elmo_tf.load` returns."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from elmo_tf.bilm import Activations, BiLMState
from elmo_tf.engine.batch_reader import BatchReader
from elmo_tf.engine.precision import checked_precision, warn_if_slower
from elmo_tf.errors import InputError, ModelError
from elmo_tf.formats.arrays import MIX, SOFTMAX, softmax_names
from elmo_tf.formats.handles import Handle, open_model
from elmo_tf.formats.layer_cache import CachedLayers, cached_layers
from elmo_tf.formats.model_folder import write_model_folder
from elmo_tf.formats.paths import local_path
from elmo_tf.formats.stored_model import StoredModel, arrays_of, named_variables
from elmo_tf.layers.scalar_mix import mix_layers, normalised
from elmo_tf.layers.softmax import Score, Softmax, Substitute
from elmo_tf.text import tokenizers
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.sentences import Sentence, check_count, chunks, token_lists

# Larger batches find more repeated words. These bound the memory that one takes.
TOKENS_PER_BATCH = 8192
SENTENCES_PER_BATCH = 512
STATEFUL_BATCH_SIZE = 64  # That of `allennlp elmo`.
MAX_BATCH_SIZE = 4096


def load(
    model: Handle | None = None,
    precision: str = "float32",
    tokenizer: str | None = None,
    vocab: Handle | None = None,
    stateful: bool = False,
    *,
    batch_size: int | None = None,
    options: Handle | None = None,
    weights: Handle | None = None,
) -> "Embedder":
    """Opens a model.

    Args:
        model: A preset's name, a model folder or archive, a bilm-tf checkpoint folder, a training
            run, an export, or the URL of one. By default, the bundled model.
        precision: `"float32"`, `"bfloat16"` or `"int8"`.
        tokenizer: How strings are split: `"whitespace"`, `"words"` or `"characters"`. By default,
            as when the model was trained.
        vocab: The vocabulary file, for a softmax or a word table that is stored without one.
        stateful: Carry each batch row's state on to the next batch, as the original does.
        batch_size: The most sentences in a batch. With `stateful`, the exact number (default 64).
        options, weights: The two original files, in place of `model`.
    """
    precision = checked_precision(precision)
    chosen = None if tokenizer is None else tokenizers.checked_tokenizer(tokenizer)
    check_count("batch_size", 1 if batch_size is None else batch_size, MAX_BATCH_SIZE)
    stored = open_model(model, options, weights, vocab)
    stored = dataclasses.replace(stored, tokenizer=chosen or stored.tokenizer)
    warn_if_slower(precision)
    return Embedder(stored, precision, stateful, batch_size)


def _check_has_state(model: StoredModel, option: str) -> None:
    if model.architecture.lstm is None:
        raise ModelError(
            f"{option} sets the state of LSTMs, and this model is a transformer, which reads each "
            "sentence by itself. Leave it out."
        )


class Embedder(SentenceEncoder):
    """A loaded model. Make one with `elmo_tf.load`."""

    def __init__(
        self,
        model: StoredModel,
        precision: str = "float32",
        stateful: bool = False,
        batch_size: int | None = None,
    ) -> None:
        if stateful:
            _check_has_state(model, "stateful")
        self._precision = precision
        self._bilm = model.build_bilm("float32" if precision == "int8" else precision)
        if precision == "int8":
            from elmo_tf.engine.int8 import quantise  # LiteRT is slow to import.

            quantise(self._bilm)
        self._stateful = stateful
        self._batch_size = batch_size or (STATEFUL_BATCH_SIZE if stateful else SENTENCES_PER_BATCH)
        self._state: BiLMState | None = None
        self._softmax: Softmax | None = None
        # Exact variables make the arrays a needless copy; rounded ones would spoil `save`.
        held = named_variables(self._bilm) if precision != "bfloat16" else {}
        arrays = {name: array for name, array in model.arrays.items() if name not in held}
        self._model = dataclasses.replace(model, arrays=arrays)
        self._read = BatchReader(self._bilm)

    @property
    def dim(self) -> int:
        """The size of a token's vector."""
        return self._bilm.dim

    @property
    def num_layers(self) -> int:
        """The number of layers, the token layer included."""
        return self._bilm.num_layers

    @property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """How strings are split."""
        return self._model.tokenizer

    def tokenize(self, texts: Iterable[str]) -> list[list[tokenizers.Token]]:
        """The tokens that `embed` would see, each with `.text`, `.start` and `.end`."""
        texts = list(texts) if isinstance(texts, Iterator) else texts
        sentences = list(token_lists(texts, self.tokenizer))
        if not all(isinstance(text, str) for text in texts):
            raise InputError("Only strings can be tokenised, and a sentence is a list already.")
        return [tokenizers.locate(*pair) for pair in zip(texts, sentences, strict=True)]

    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        """Like `embed`, but lazily, in order and in bounded memory."""
        indices = layer_indices(layers, self.num_layers)
        if layers == "mix" and not self._model.has(MIX):
            raise ModelError("This model holds no learned mix; exports do. Use layers='average'.")
        batches = self._batches(sentences)
        return (array for batch in batches for array in self._embed_batch(batch, layers, indices))

    def _embed_batch(
        self, batch: list[list[str]], layers: Layers, indices: list[int]
    ) -> Iterator[np.ndarray]:
        lengths = [len(tokens) for tokens in batch]
        every_layer, _ = self._run(batch, read_ends=True)
        chosen = [every_layer[index] for index in indices]
        if layers == "mix":
            if self._model.mix_layer_norm:
                chosen = [
                    tf.concat([normalised(part, True) for part in tf.split(layer, lengths)], 0)
                    for layer in chosen
                ]
            chosen = [mix_layers(chosen, *(self._model.arrays[name] for name in MIX))]
        elif layers == "average":
            chosen = [tf.add_n(chosen) / len(chosen)]
        ends = np.cumsum(lengths)[:-1]
        for parts in zip(*(np.split(np.asarray(layer), ends) for layer in chosen), strict=True):
            yield np.stack(parts) if layers == "all" else parts[0].copy()

    def cache(self, sentences: Iterable[Sentence], path: str | os.PathLike) -> CachedLayers:
        """Keeps all layers of these sentences in a file, for training a mix on a frozen biLM.

        They are computed only if the file does not yet hold them, from this very model.
        """
        if self._stateful:
            raise InputError(
                "A stateful model's vectors depend on earlier calls: do not cache them."
            )
        tokens = list(token_lists(sentences, self.tokenizer))
        compute = functools.partial(self.embed_iter, tokens, "all")
        return cached_layers(local_path(path), self._stored(), self._precision, tokens, compute)

    def score(self, sentences: Iterable[Sentence]) -> list[Score]:
        """Each sentence's `.forward` and `.backward` log-probability, and `.perplexity`."""
        return list(self.score_iter(sentences))

    def score_iter(self, sentences: Iterable[Sentence]) -> Iterator[Score]:
        """Like `score`, but lazily."""
        softmax, batches = self._required_softmax(), self._batches(sentences)
        return (
            score
            for batch in batches
            for score in softmax.scores(batch, self._run(batch, read_ends=False)[1])
        )

    def substitutes(self, sentence: Sentence, position: int, k: int = 10) -> list[Substitute]:
        """The `k` words that best fit the token's place, each a `(word, probability)`."""
        softmax = self._required_softmax()
        check_count("k", k)
        (tokens,) = token_lists([sentence], self.tokenizer)
        if not isinstance(position, int | np.integer) or not -len(tokens) <= position < len(tokens):
            raise InputError(f"There is no position {position!r} among {len(tokens)} tokens.")
        return softmax.substitutes(self._read([tokens])[1], position % len(tokens), k)

    def prime(self, sentences: Iterable[Sentence]) -> None:
        """Fixes the state that every sentence starts from to where this text leaves it.

        The text is read as one stream from zeros, so `prime([])` undoes priming.
        """
        _check_has_state(self._model, "prime")
        state = tf.nest.map_structure(tf.zeros_like, self._read.start_state(1))
        for tokens in token_lists(sentences, self.tokenizer):
            state = self._read([tokens], state, read_ends=True)[1].state
        for stack, layers in zip(self._bilm.stacks, state, strict=True):
            stack.start_cell.assign(tf.concat([layer.cell for layer in layers], axis=0))
            stack.start_output.assign(tf.concat([layer.output for layer in layers], axis=0))
        self.reset()

    def reset(self) -> None:
        """Forgets the state that `stateful=True` has carried so far."""
        self._state = None

    def save(self, folder: str | os.PathLike) -> None:
        """Writes a model folder in the original format."""
        write_model_folder(self._stored(), folder)

    def _stored(self) -> StoredModel:
        slots = {
            name: slot
            for name, slot in named_variables(self._bilm).items()
            if name not in self._model.arrays or name.startswith("start_state/")
        }
        return dataclasses.replace(self._model, arrays=self._model.arrays | arrays_of(slots))

    def _required_softmax(self) -> Softmax:
        if not self._model.has(SOFTMAX):
            raise ModelError(
                "This model has no softmax, so it cannot score or predict words. Published weights "
                "and exports lack one. Models trained with elmo-tf have it, and so do bilm-tf's "
                "checkpoints, given vocab= or --vocab_file."
            )
        if self._model.vocabulary is None:
            raise ModelError(
                "This model's softmax has no vocabulary. Name the file that it was trained with: "
                "vocab= in Python, --vocab_file in a command."
            )
        if self._softmax is None:
            arrays, names = self._model.arrays, softmax_names(self._model.architecture)
            softmaxes = [(arrays[weights], arrays[biases]) for weights, biases in names]
            self._softmax = Softmax(softmaxes, self._model.vocabulary)
        return self._softmax

    def _batches(self, sentences: Iterable[Sentence]) -> Iterator[list[list[str]]]:
        budget = np.inf if self._stateful else TOKENS_PER_BATCH
        return chunks(token_lists(sentences, self.tokenizer), self._batch_size, len, budget)

    def _run(self, batch: list[list[str]], read_ends: bool) -> tuple[list[tf.Tensor], Activations]:
        """With carried state, the original reads closing markers to embed but not to score."""
        if not self._stateful:
            return self._read(batch)
        state = self._state or self._read.start_state(self._batch_size)
        layers, activations = self._read(batch, state, read_ends)
        self._state = activations.state
        return layers, activations
