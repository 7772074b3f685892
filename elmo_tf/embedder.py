"""Sentences in, NumPy arrays out: what `elmo_tf.load` returns."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.bilm import BiLM, BiLMState, Reading
from elmo_tf.config import START_STATE
from elmo_tf.elmo import Elmo
from elmo_tf.engine.batch_reader import BatchReader, check_not_forked, is_forked
from elmo_tf.engine.precision import checked_precision, use_precision, warn_if_slower
from elmo_tf.errors import InputError, ModelError
from elmo_tf.formats.arrays import MIX, SOFTMAX, softmax_names
from elmo_tf.formats.handles import Handle, is_keras_file, open_elmo_layer, open_model
from elmo_tf.formats.keras_file import only_elmo_layer, stored_model_of
from elmo_tf.formats.keras_weights import arrays_of, build_bilm, named_variables, refuse_own_code
from elmo_tf.formats.layer_cache import CachedLayers, cached_layers
from elmo_tf.formats.model_folder import write_model_folder
from elmo_tf.formats.paths import local_path
from elmo_tf.formats.stored_model import StoredModel
from elmo_tf.layers.scalar_mix import mix_layers, normalised
from elmo_tf.layers.softmax import Score, Softmax, Substitute
from elmo_tf.layers.stack import require_state
from elmo_tf.text import tokenizers
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.sentences import Sentence, check_count, chunks, token_lists

STATEFUL_BATCH_SIZE = 64  # That of `allennlp elmo`.
MAX_BATCH_SIZE = 4096


def load(
    model: Handle | keras.layers.Layer | None = None,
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
            run, an export, or the URL of one. Or an `Elmo` layer, or a Keras model or .keras file
            that holds one. By default, the bundled model.
        precision: `"float32"`, `"bfloat16"` or `"int8"`.
        tokenizer: How strings are split: `"whitespace"`, `"words"`, `"prose"` or `"characters"`.
            By default, as when the model was trained.
        vocab: The vocabulary file, for a softmax or a word table that is stored without one.
        stateful: Carry each batch row's state on to the next batch, as the original does.
        batch_size: The most sentences in a batch. With `stateful`, the exact number (default 64).
        options, weights: The two original files, in place of `model`.
    """
    check_not_forked()
    precision = checked_precision(precision)
    tokenizer = None if tokenizer is None else tokenizers.checked_tokenizer(tokenizer)
    check_count("batch_size", 1 if batch_size is None else batch_size, MAX_BATCH_SIZE)
    if is_keras_file(model) and not (options or weights):
        model = open_elmo_layer(model)
    source: StoredModel | Elmo
    if isinstance(model, keras.layers.Layer) and not (options or weights):
        source = only_elmo_layer(model, "The model")
        with contextlib.suppress(ModelError):  # A user's own layers cannot be copied.
            source = stored_model_of(source)
    else:
        source = open_model(model, options, weights, vocab)
    warn_if_slower(precision)
    return Embedder(source, precision, stateful, batch_size, tokenizer)


class Embedder(SentenceEncoder):
    """A loaded model. Make one with `elmo_tf.load`."""

    def __init__(
        self,
        model: StoredModel | Elmo,
        precision: str = "float32",
        stateful: bool = False,
        batch_size: int | None = None,
        tokenizer: tokenizers.Tokenizer | None = None,
    ) -> None:
        check_not_forked()
        self._precision, self._stateful = precision, stateful
        self._tokenizer = tokenizer or model.tokenizer
        is_default = tokenizer is None and model.tokenizer == "whitespace"
        self._text_check = tokenizers.UntokenisedTextCheck() if is_default else None
        self._model = model
        self._bilm = self._borrow(model) if isinstance(model, Elmo) else self._build(model)
        if stateful:
            self._require_recurrent_state("stateful")
        self._read = BatchReader(self._bilm, weights_are_fixed=not isinstance(model, Elmo))
        self._batch_size = batch_size
        self._state: BiLMState | None = None

    def _build(self, model: StoredModel) -> BiLM:
        bilm = build_bilm(model, "float32" if self._precision == "int8" else self._precision)
        # Exact variables make the arrays a needless copy; rounded ones would spoil `save`.
        self._variables = {
            name: slot
            for name, slot in named_variables(bilm).items()
            if self._precision != "bfloat16" or name.startswith(START_STATE)
        }
        arrays = {name: a for name, a in model.arrays.items() if name not in self._variables}
        self._model = dataclasses.replace(model, arrays=arrays, tokenizer=self._tokenizer)
        use_precision(bilm, self._precision)
        return bilm

    def _borrow(self, layer: Elmo) -> BiLM:
        """A biLM with a user's own encoder or stack, which runs where it is."""
        refuse_own_code(layer, layer.bilm, layer.mixes[0])  # An Embedder goes round these three.
        if self._precision != "float32":
            raise InputError("A layer of your own runs as it was made. Leave out precision.")
        return layer.bilm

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
        return self._tokenizer

    def tokenize(self, texts: Iterable[str]) -> list[list[tokenizers.Token]]:
        """The tokens that `embed` would see, each with `.text`, `.start` and `.end`."""
        texts = list(texts) if isinstance(texts, Iterator) else texts
        sentences = list(self._token_lists(texts))
        if not all(isinstance(text, str) for text in texts):
            raise InputError("Only strings can be tokenised, and a sentence is a list already.")
        return [tokenizers.locate(*pair) for pair in zip(texts, sentences, strict=True)]

    def embed_iter(
        self, sentences: Iterable[Sentence], layers: Layers = "average"
    ) -> Iterator[np.ndarray]:
        """Like `embed`, but lazily, in order and in bounded memory."""
        indices = layer_indices(layers, self.num_layers)
        if layers == "mix":
            self._mix  # noqa: B018 (fails now if there is none)
        batches = self._batches(sentences)
        return (array for batch in batches for array in self._embed_batch(batch, layers, indices))

    def _embed_batch(
        self, batch: list[list[str]], layers: Layers, indices: list[int]
    ) -> Iterator[np.ndarray]:
        lengths = [len(tokens) for tokens in batch]
        every_layer = self._run(batch, read_ends=True).layers
        chosen = [every_layer[index] for index in indices]
        if layers == "mix":
            scalars, gamma, layer_norm = self._mix
            if layer_norm:
                chosen = [
                    tf.concat([normalised(part, True) for part in tf.split(layer, lengths)], 0)
                    for layer in chosen
                ]
            chosen = [mix_layers(chosen, scalars, gamma)]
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
        tokens = list(self._token_lists(sentences))
        compute = functools.partial(self.embed_iter, tokens, "all")
        return cached_layers(local_path(path), self._stored(), self._precision, tokens, compute)

    def score(self, sentences: Iterable[Sentence]) -> list[Score]:
        """Each sentence's `.forward` and `.backward` log-probability, and `.perplexity`."""
        return list(self.score_iter(sentences))

    def score_iter(self, sentences: Iterable[Sentence]) -> Iterator[Score]:
        """Like `score`, but lazily."""
        batches, softmax = self._batches(sentences), self._softmax
        return (
            score
            for batch in batches
            for score in softmax.scores(batch, self._run(batch, read_ends=False).softmax_inputs)
        )

    def substitutes(self, sentence: Sentence, position: int, k: int = 10) -> list[Substitute]:
        """The `k` words that best fit the token's place, each a `(word, probability)`."""
        (tokens,) = self._token_lists([sentence])
        softmax = self._softmax
        check_count("k", k)
        if not isinstance(position, int | np.integer) or not -len(tokens) <= position < len(tokens):
            raise InputError(f"There is no position {position!r} among {len(tokens)} tokens.")
        return softmax.substitutes(self._read([tokens]).softmax_inputs, position % len(tokens), k)

    def prime(self, sentences: Iterable[Sentence]) -> None:
        """Fixes the state that every sentence starts from to where this text leaves it.

        The text is read as one stream from zeros, so `prime([])` undoes priming.
        """
        self._require_recurrent_state("prime")
        text = self._token_lists(sentences)
        state = tf.nest.map_structure(tf.zeros_like, self._bilm.start_state(1))
        for tokens in text:
            state = self._read([tokens], state, read_ends=True).state
        for stack, own in zip(self._bilm.stacks, state, strict=True):
            stack.set_start_state(own)
        self.reset()

    def reset(self) -> None:
        """Forgets the state that `stateful=True` has carried so far."""
        self._state = None

    def save(self, folder: str | os.PathLike) -> None:
        """Writes a model folder in the original format."""
        write_model_folder(self._stored(), folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the weights and the settings. Graphs are traced again."""
        model = self._model if isinstance(self._model, Elmo) else self._stored()
        tokenizer = None if self._text_check else self._tokenizer
        state = self._state and tf.nest.map_structure(np.asarray, self._state)
        return _unpickle, (
            state,
            model,
            self._precision,
            self._stateful,
            self._batch_size,
            tokenizer,
        )

    def _stored(self) -> StoredModel:
        if isinstance(self._model, Elmo):
            return stored_model_of(self._model)
        arrays = self._model.arrays | arrays_of(self._variables)
        return dataclasses.replace(self._model, arrays=arrays)

    @property
    def _mix(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The scalars, gamma, and whether layers are normalised first."""
        model = self._model
        if isinstance(model, StoredModel) and model.has(MIX):
            return model.arrays[MIX[0]], model.arrays[MIX[1]], model.mix_layer_norm
        if isinstance(model, Elmo) and (mix := model.mixes[0]).layer_norm != "batch":
            return mix.scalars.numpy(), mix.gamma.numpy(), bool(mix.layer_norm)
        raise ModelError(
            "This model holds no learned mix. Exports do, and so do Elmo layers, unless they have "
            "layer_norm='batch'. Use layers='average'."
        )

    @functools.cached_property
    def _softmax(self) -> Softmax:
        model = self._model
        if isinstance(model, Elmo) or not model.has(SOFTMAX):
            raise ModelError(
                "This model has no softmax, so it cannot score or predict words. Published "
                "weights, exports and Keras layers lack one. Models trained with elmo-tf have it, "
                "and so do bilm-tf's checkpoints, given vocab= or --vocab_file."
            )
        if model.vocabulary is None:
            raise ModelError(
                "This model's softmax has no vocabulary. Name the file that it was trained with: "
                "vocab= in Python, --vocab_file in a command."
            )
        names = softmax_names(model.architecture)
        return Softmax([(model.arrays[w], model.arrays[b]) for w, b in names], model.vocabulary)

    def _require_recurrent_state(self, feature: str) -> None:
        for stack in self._bilm.stacks:
            require_state(type(stack), feature)
            if not stack.is_recurrent:
                raise ModelError(
                    f"{feature} sets the state of LSTMs and their like, and a "
                    f"{type(stack).__name__} reads each sentence by itself. Leave it out."
                )

    def _token_lists(self, sentences: Iterable[Sentence]) -> Iterator[list[str]]:
        check_not_forked()
        return token_lists(sentences, self.tokenizer, self._text_check)

    def _batches(self, sentences: Iterable[Sentence]) -> Iterator[list[list[str]]]:
        tokens = self._token_lists(sentences)
        if self._stateful:  # As in the original, however long they are.
            return chunks(tokens, self._batch_size or STATEFUL_BATCH_SIZE, len, np.inf)
        return self._read.batches(tokens, self._batch_size)

    def _run(self, batch: list[list[str]], read_ends: bool) -> Reading:
        """With carried state, the original reads closing markers to embed but not to score."""
        if not self._stateful:
            return self._read(batch)
        state = self._state or self._bilm.start_state(self._batch_size or STATEFUL_BATCH_SIZE)
        # The last batch may be short. The rows that it lacks keep their state.
        reading = self._read(
            batch, tf.nest.map_structure(lambda s: s[: len(batch)], state), read_ends
        )
        self._state = tf.nest.map_structure(
            lambda new, old: tf.concat([new, old[len(batch) :]], axis=0), reading.state, state
        )
        return reading


def _unpickle(state: BiLMState | None, *arguments: Any) -> Embedder:
    if is_forked():
        return _InForkedProcess.__new__(_InForkedProcess)
    embedder = Embedder(*arguments)
    embedder._state = state
    return embedder


class _InForkedProcess(Embedder):
    """Fails when it is used. A worker that failed to unpickle it would die, and hang its pool."""

    def __getattr__(self, name: str) -> None:
        check_not_forked()
