"""Sentences in, NumPy arrays out: what `elmo_tf.load` returns."""

import dataclasses
import functools
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from elmo_tf.engines.choice import check_can_run, checked_engine, choose_engine, start_engine
from elmo_tf.engines.engine import Activations, Engine, State, not_recurrent
from elmo_tf.engines.mix import Combination, learned_mix
from elmo_tf.errors import InputError, check_count
from elmo_tf.files.paths import Handle, local_path
from elmo_tf.files.streams import chunks
from elmo_tf.forks import cached_property, check_tensorflow_can_run, forks_wait
from elmo_tf.loaders.handles import open_model, refuse_vocabulary
from elmo_tf.loaders.keras_file import is_keras_file, open_elmo_layer
from elmo_tf.outputs.layer_cache import CachedLayers, cached_layers
from elmo_tf.outputs.model_folder import write_model_folder
from elmo_tf.outputs.model_mark import ModelMark, digest_for_mark, model_mark
from elmo_tf.scoring import Score, Softmax, Substitute, checked_direction, softmax_of
from elmo_tf.spec.digest import model_hash
from elmo_tf.spec.plain_values import from_plain_values
from elmo_tf.spec.stored_model import Model, StoredModel
from elmo_tf.text import tokenizers
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, combined, layer_indices
from elmo_tf.text.token_lists import Sentence, token_lists

if TYPE_CHECKING:
    import keras


STATEFUL_BATCH_SIZE = 64  # That of `allennlp elmo`.
MAX_BATCH_SIZE = 4096


def load(
    model: "Handle | keras.layers.Layer | None" = None,
    precision: str = "float32",
    tokenizer: str | None = None,
    vocab: Handle | None = None,
    stateful: bool = False,
    *,
    batch_size: int | None = None,
    options: Handle | None = None,
    weights: Handle | None = None,
    engine: str | None = "auto",
) -> "Embedder":
    """Opens a model.

    Args:
        model: A preset's name, a model folder or archive, a bilm-tf checkpoint folder, a training
            run, an export, or the URL of one. Or an `Elmo` layer, or a Keras model or .keras file
            that holds one. By default, the bundled model.
        precision: `"float32"`, `"bfloat16"` or `"int8"`.
        tokenizer: How strings are split: `"auto"`, `"whitespace"`, `"words"`, `"prose"` or
            `"characters"`. By default the model's own, or `"auto"` if it names none.
        vocab: The vocabulary file, for a softmax or a word table that is stored without one.
        stateful: Carry each batch row's state on to the next batch, as the original does.
            Strings are then split at spaces, as it splits them, in place of `"auto"`.
        batch_size: The most sentences in a batch. With `stateful`, the exact number (default 64).
        options, weights: The two original files, in place of `model`.
        engine: `"onnx"` or `"tensorflow"`, which give the same vectors. `"auto"` chooses the first
            on a CPU, and the second for a GPU, bfloat16 or layers of your own.
    """
    embedder = open_embedder(
        model, precision, tokenizer, vocab, stateful, batch_size, options, weights, engine
    )
    embedder._start()
    return embedder


@forks_wait()
def open_embedder(
    model: Any,
    precision: str = "float32",
    tokenizer: str | None = None,
    vocab: Handle | None = None,
    stateful: bool = False,
    batch_size: int | None = None,
    options: Handle | None = None,
    weights: Handle | None = None,
    engine: str | None = "auto",
) -> "Embedder":
    """As `load`, but the engine starts with the first batch, so that mistakes show before it."""
    checked_engine(engine, precision)
    if is_keras_file(model) or not isinstance(model, Handle | None):
        check_tensorflow_can_run()
    tokenizer = None if tokenizer is None else tokenizers.checked_tokenizer(tokenizer)
    check_count("batch_size", 1 if batch_size is None else batch_size, MAX_BATCH_SIZE)
    name = weights or (model if isinstance(model, Handle | None) else "a Keras layer")
    if is_keras_file(model) and not (options or weights or vocab):
        model = open_elmo_layer(model)
    if isinstance(model, Handle | None) or options or weights:
        source: Model = open_model(model, options, weights, vocab)
    else:
        refuse_vocabulary(vocab, "a Keras layer")
        source = _copy_or_borrow(model)
    return Embedder(source, precision, stateful, batch_size, tokenizer, engine, name)


def _copy_or_borrow(layer: object) -> Model:
    from elmo_tf.loaders.keras_weights import copy_or_borrow  # It imports TensorFlow.

    return copy_or_borrow(layer)


class Embedder(SentenceEncoder):
    """A loaded model. Make one with `elmo_tf.load`."""

    def __init__(
        self,
        model: Model,
        precision: str = "float32",
        stateful: bool = False,
        batch_size: int | None = None,
        tokenizer: tokenizers.Tokenizer | None = None,
        engine: str | None = "auto",
        name: Handle | None = "unnamed",
    ) -> None:
        self._name = name  # What it was opened by, for the files that its vectors go to.
        self._engine_asked = checked_engine(engine, precision)
        self._precision, self._stateful, self._batch_size = precision, stateful, batch_size
        own = tokenizers.as_the_original(model.tokenizer) if stateful else model.tokenizer
        check_can_run(model, self._engine_asked, precision)
        self._model: Model = dataclasses.replace(cast(Any, model), tokenizer=tokenizer or own)
        self._outline = model.outline
        self._engine: Engine | None = None
        self._engine_name = self._engine_asked  # "auto" is settled as the engine starts.
        self._starting = threading.Lock()
        self._state: State | None = None
        if stateful:
            self._require_recurrent("stateful")

    def _start(self) -> Engine:
        """The engine, which is imported and built on first use."""
        self._check_not_forked()
        with forks_wait(), self._starting:
            if self._engine is None:
                self._engine_name, _ = choose_engine(
                    self._model, self._engine_asked, self._precision
                )
                self._check_not_forked()
                engine = start_engine(self._model, self._engine_name, self._precision)
                if self._stateful:
                    engine.require_state("stateful")
                self._engine, self._model = engine, engine.model  # It may hold fewer arrays.
            return self._engine

    @property
    def dim(self) -> int:
        """The size of a token's vector."""
        return self._outline.dim

    @property
    def num_layers(self) -> int:
        """The number of layers, the token layer included."""
        return self._outline.num_layers

    @property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """How strings are split."""
        return self._model.tokenizer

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
        combine: Combination = functools.partial(combined, layers=layers)
        if layers == "mix":
            combine = learned_mix(self._model.mix)
        batches = self._batches(sentences)
        return (combine(own) for batch in batches for own in self._layers(batch, indices))

    def _layers(self, batch: list[list[str]], indices: list[int]) -> Iterator[Sequence[np.ndarray]]:
        """Each sentence's own rows of those layers."""
        layers = self._run(batch, with_ends=True).layers
        ends = np.cumsum([len(tokens) for tokens in batch])[:-1]
        return zip(*(np.split(layers[index], ends) for index in indices), strict=True)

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
        engine = self._start()
        engine.model_hash = engine.model_hash or model_hash(engine.stored(), self._precision)
        shape = self.num_layers, self.dim
        return cached_layers(local_path(path), engine.model_hash, shape, tokens, compute, self.mark)

    def mark(self) -> ModelMark:
        """What outputs record of this model. Not part of the public interface."""
        model = self._model
        if not isinstance(model, StoredModel):  # A layer of the user's own.
            return model_mark(self._name, None)
        model = self._engine.stored() if self._engine else model
        return model_mark(self._name, digest_for_mark(model, self._precision))

    def score(self, sentences: Iterable[Sentence], closed_vocabulary: bool = False) -> list[Score]:
        """Each sentence's `.forward` and `.backward` log-probability, and `.perplexity`.

        A word outside the vocabulary costs what `<UNK>` does, plus its spelling. With
        `closed_vocabulary`, the paper's convention, it does not pay for its spelling.
        """
        return list(self.score_iter(sentences, closed_vocabulary))

    def score_iter(
        self, sentences: Iterable[Sentence], closed_vocabulary: bool = False
    ) -> Iterator[Score]:
        """Like `score`, but lazily."""
        batches = self._batches(sentences)
        softmax_of(self._model)  # Fails before the engine starts, if there is none.
        outputs = ((batch, self._run(batch, False).softmax_inputs) for batch in batches)
        return (s for pair in outputs for s in self._softmax.scores(*pair, closed_vocabulary))

    def substitutes(
        self, sentence: Sentence, position: int, k: int = 10, direction: str = "both"
    ) -> list[Substitute]:
        """The `k` words that best fit the token's place, each a `(word, probability)`.

        With `direction="forward"` these are cloze probabilities, given the tokens before the place,
        which may then be one past the last token. `"backward"` is given those after it.
        """
        (tokens,) = self._token_lists([sentence])
        softmax_of(self._model)  # Fails before the engine starts, if there is none.
        check_count("k", k)
        directions, places = checked_direction(direction), len(tokens) + (direction == "forward")
        if not isinstance(position, int | np.integer) or not -len(tokens) <= position < places:
            raise InputError(f"There is no position {position!r} among {len(tokens)} tokens.")
        outputs = self._start().run([tokens]).softmax_inputs
        position += len(tokens) if position < 0 else 0
        return self._softmax.substitutes(outputs, position, k, directions)

    def prime(self, sentences: Iterable[Sentence]) -> None:
        """Fixes the state that every sentence starts from to where this text leaves it.

        The text is read as one stream from zeros, so `prime([])` undoes priming.
        """
        self._require_recurrent("prime")
        text = self._token_lists(sentences)
        self._start().require_state("prime")
        self._start().prime(text)
        self.reset()

    def reset(self) -> None:
        """Forgets the state that `stateful=True` has carried so far."""
        self._state = None

    def save(self, folder: str | os.PathLike) -> None:
        """Writes a model folder in the original format."""
        write_model_folder(self._stored(), folder)

    def __copy__(self) -> "Embedder":
        """Shares the engine, and so its weights and priming. Carried state goes its own way."""
        self._start()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only options and arrays. The engine is chosen and built anew."""
        settings = self._precision, self._stateful, self._batch_size, self.tokenizer
        return _unpickle, (self._state, self._start().for_pickle(), *settings, self._engine_asked)

    def _stored(self) -> StoredModel:
        return self._start().stored()

    @cached_property
    def _softmax(self) -> Softmax:
        return self._start().softmax_class(*softmax_of(self._model))

    def _require_recurrent(self, feature: str) -> None:
        if not self._outline.is_recurrent:
            raise not_recurrent(feature, "this model's stack")

    def _check_not_forked(self) -> None:
        if self._engine_name == "tensorflow":
            check_tensorflow_can_run()

    def _token_lists(self, sentences: Iterable[Sentence]) -> Iterator[list[str]]:
        return token_lists(sentences, self.tokenizer)

    def _batches(self, sentences: Iterable[Sentence]) -> Iterator[list[list[str]]]:
        tokens = self._token_lists(sentences)
        if self._stateful:  # As in the original, however long they are.
            return chunks(tokens, self._batch_size or STATEFUL_BATCH_SIZE, len, np.inf)

        def batches() -> Iterator[list[list[str]]]:
            for first in tokens:  # Only once there is one does the engine start.
                yield from self._start().batches(itertools.chain([first], tokens), self._batch_size)

        return batches()

    def _run(self, batch: list[list[str]], with_ends: bool) -> Activations:
        """With carried state, the original reads closing markers to embed but not to score."""
        engine = self._start()
        if not self._stateful:
            return engine.run(batch)
        state = self._state or engine.start_state(self._batch_size or STATEFUL_BATCH_SIZE)
        activations = engine.run_on(batch, state, with_ends)
        self._state = activations.state
        return activations


def _unpickle(
    state: State | None,
    model: Any,
    precision: str,
    stateful: bool,
    batch_size: int | None,
    tokenizer: tokenizers.Tokenizer | None,
    engine: str,
) -> Embedder:
    """It starts nothing: a worker that failed here would die, and hang its pool."""
    model = from_plain_values(model) if isinstance(model, dict) else _copy_or_borrow(model)
    embedder = Embedder(model, precision, stateful, batch_size, tokenizer, engine)
    embedder._state = state
    return embedder
