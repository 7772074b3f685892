"""What a new run starts from: its vocabulary, and random weights or a model to fine-tune.

The vocabulary is what it predicts. The biLM still takes any other word, but predicts it as <UNK>.
"""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.json_files import read_json
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.model_folder import OPTIONS, find_vocabulary
from elmo_tf.loaders.tf1_checkpoint import CHECKPOINT_FORMAT, find_checkpoint, read_checkpoint
from elmo_tf.spec.architecture import START_STATE, Architecture, architecture_keys
from elmo_tf.spec.arrays import SOFTMAX, Arrays, softmax_names
from elmo_tf.spec.options import options_for
from elmo_tf.spec.parts import WORD_TABLE
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START, SPECIAL_WORDS, UNKNOWN, Vocabulary
from elmo_training.corpus import Corpus
from elmo_training.recipe import Recipe, read_config
from elmo_training.word_targets import WordTargets

FINE_TUNING_RATE = 0.0005
LOW_COVERAGE = 0.8  # Text in a model's own language is usually well above this.

# <UNK> is trained once it is this share of the tokens, or so many of them.
_ENOUGH_UNKNOWN_SHARE, _ENOUGH_UNKNOWN_TOKENS = 0.01, 5000
_MOST_UNKNOWN_SHARE = 0.1  # In a very short text, nearly every word is rare.


@dataclasses.dataclass(frozen=True)
class Parent:
    """The model that `--from` names."""

    model: StoredModel
    options: dict[str, Any]  # Its architecture, and the recipe that suits it.
    adagrad_state: Arrays

    def adagrad_state_for(self, vocabulary: Vocabulary) -> Arrays:
        """Over other words, the accumulators of the words' rows start anew."""
        is_same = self.model.vocabulary and self.model.vocabulary.words == vocabulary.words
        return {
            name: array
            for name, array in self.adagrad_state.items()
            if is_same or not _has_a_row_for_each_word(name)
        }

    @property
    def start_state(self) -> Arrays:
        return {name: a for name, a in self.model.arrays.items() if name.startswith(START_STATE)}


def open_parent(handle: str, vocab_file: str | None, config: str | None) -> Parent:
    folder = Path(handle).expanduser()
    checkpoint = find_checkpoint(folder) if folder.is_dir() else None
    # With a vocabulary, the checkpoint is read, not the weights that were dumped beside it.
    model = open_model(handle, vocab=checkpoint and (vocab_file or find_vocabulary(folder)))
    if checkpoint and model.source_format != CHECKPOINT_FORMAT:
        checkpoint = None
        warnings.warn(
            f"Starting from the weights of {handle}, not from its checkpoint. To go on from that, "
            "name the vocabulary that it was trained with: --vocab_file.",
            ElmoWarning,
            2,
        )
    if model.uses_vocabulary and model.vocabulary is None:
        if vocab_file is None:
            raise InputError(f"Name the vocabulary that {handle} was trained with: --vocab_file.")
        model = open_model(handle, vocab=vocab_file)
    # Training reads <S> and </S>, so the new model does, even where its parent did not.
    marked = dataclasses.replace(model.architecture, sentence_markers=True)
    model = dataclasses.replace(model, architecture=marked)

    recipe, adagrad_state = read_config("mini") | {"learning_rate": FINE_TUNING_RATE}, {}
    if checkpoint and (checkpoint.parent / OPTIONS).exists():
        recipe = read_json(checkpoint.parent / OPTIONS)
        accumulators = read_checkpoint(model.architecture, checkpoint, "/Adagrad")
        adagrad_state = {f"accumulator/{name}": array for name, array in accumulators.items()}
    recipe = read_config(config) if config else recipe
    return Parent(model, recipe_for(model, recipe), adagrad_state)


def recipe_for(model: StoredModel, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with the model's architecture and tokenizer in place of their own."""
    recipe = {key: value for key, value in options.items() if key not in architecture_keys()}
    return recipe | options_for(model.architecture, model.tokenizer)


def initial_weights(
    parent: StoredModel | None,
    architecture: Architecture,
    vocabulary: Vocabulary,
    corpus: Corpus,
    recipe: Recipe,
    targets: WordTargets | None = None,
) -> Arrays:
    """The parent's weights, with rows for the words of `vocabulary`. Layers initialise the rest."""
    arrays = {
        name: array
        for name, array in (parent.arrays if parent else {}).items()
        if not name.startswith(START_STATE)  # Training never uses a primed state.
    }
    if parent is not None and parent.vocabulary is not None:
        # New words start as copies of <UNK>, and share out its probability by their counts.
        rows = np.array(parent.vocabulary.ids(vocabulary.words))
        if vocabulary.words == parent.vocabulary.words:
            rows = np.arange(len(rows))  # A repeated word has several.
        unknown = rows == parent.vocabulary.ids([UNKNOWN])
        for name in arrays:
            if _has_a_row_for_each_word(name):
                arrays[name] = arrays[name][rows]
        if parent.has(SOFTMAX):
            shares = _log_frequencies(vocabulary, corpus)[unknown]
            for _, biases in softmax_names(architecture):
                arrays[biases][unknown] += shares - np.logaddexp.reduce(shares)
            return arrays

    random, size = np.random.default_rng(recipe.seed), architecture.stack.projection_dim
    for weights, biases in softmax_names(architecture):
        arrays[weights] = random.standard_normal((len(vocabulary), size), np.float32) * size**-0.5
        arrays[biases] = np.zeros(len(vocabulary), np.float32)
        if targets:
            targets.fill(arrays[weights], vocabulary)
        if parent is not None or targets or recipe.optimizer == "adam":
            arrays[biases] = _log_frequencies(vocabulary, corpus)
    return arrays


def _has_a_row_for_each_word(name: str) -> bool:
    return "softmax/" in name or name.endswith(WORD_TABLE)


def _log_frequencies(vocabulary: Vocabulary, corpus: Corpus) -> np.ndarray:
    """Biases that already know how common each word is, which spares the biLM learning it."""
    counts = corpus.word_counts() | dict.fromkeys([SENTENCE_START, SENTENCE_END], corpus.sentences)
    totals = 1 + np.bincount(vocabulary.ids(counts), list(counts.values()), len(vocabulary))
    return np.log(totals / totals.sum()).astype(np.float32)


def coverage(vocabulary: Vocabulary, corpus: Corpus) -> float:
    """The share of the corpus's tokens that the vocabulary has."""
    counts = corpus.word_counts()
    return sum(counts.get(word, 0) for word in set(vocabulary.words)) / corpus.tokens


def counted_vocabulary(corpus: Corpus, size: int) -> Vocabulary:
    """At most `size` words, and fewer if <UNK> would otherwise hardly ever be a target.

    Words that were seen once go first: they are about as common as new words will be (Good, 1953).
    """
    counts, words = corpus.word_counts(), corpus.most_frequent_words(size)
    unknown = corpus.tokens - sum(counts[word] for word in words[len(SPECIAL_WORDS) :])
    enough = min(_ENOUGH_UNKNOWN_SHARE * corpus.tokens, _ENOUGH_UNKNOWN_TOKENS)
    # A small closed set, such as the amino acids, has no rare word and stays whole.
    rare, last_left_out = max(1, min(10, corpus.tokens // 1000)), 0
    while len(words) > len(SPECIAL_WORDS) and (count := counts[words[-1]]) <= rare:
        is_enough = unknown >= enough and count > last_left_out
        if is_enough or unknown + count > _MOST_UNKNOWN_SHARE * corpus.tokens:
            break
        words.pop()
        unknown, last_left_out = unknown + count, count
    return Vocabulary(words)


def extended_vocabulary(inherited: Vocabulary, corpus: Corpus, new_words: int) -> Vocabulary:
    """The corpus's words lead, since negatives are sampled by rank. The inherited ones follow."""
    own = counted_vocabulary(corpus, new_words).words
    return Vocabulary(dict.fromkeys([*own, *inherited.words]))
