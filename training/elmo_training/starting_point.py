"""What a new run starts from: random weights, or a model to fine-tune."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.formats.handles import open_model
from elmo_tf.formats.model_folder import OPTIONS
from elmo_tf.formats.options import options_for, read_json
from elmo_tf.formats.stored_model import SOFTMAX, Arrays, StoredModel
from elmo_tf.formats.tf1_checkpoint import find_checkpoint, read_checkpoint
from elmo_tf.formats.vocabulary import UNKNOWN, Vocabulary
from elmo_tf.layers.character_ids import SENTENCE_END, SENTENCE_START
from elmo_training.corpus import Corpus
from elmo_training.recipe import Recipe, read_config

FINE_TUNING_RATE = 0.0005


@dataclasses.dataclass(frozen=True)
class Parent:
    """The model that `--from` names."""

    model: StoredModel
    options: dict[str, Any]  # Its architecture, and the recipe that suits it.
    adagrad_state: Arrays


def open_parent(handle: str, vocab_file: str | None, config: str | None) -> Parent:
    checkpoint = find_checkpoint(Path(handle)) if Path(handle).is_dir() else None
    model = open_model(handle, vocab=vocab_file if checkpoint else None)
    if model.has(SOFTMAX) and model.vocabulary is None:
        if vocab_file is None:
            raise InputError(f"Name the vocabulary that {handle} was trained with: --vocab_file.")
        model = open_model(handle, vocab=vocab_file)

    recipe, adagrad_state = read_config("mini") | {"learning_rate": FINE_TUNING_RATE}, {}
    if checkpoint and (checkpoint.parent / OPTIONS).exists():
        recipe = read_json(checkpoint.parent / OPTIONS)
        accumulators = read_checkpoint(model.architecture, checkpoint, "/Adagrad")
        adagrad_state = {f"accumulator/{name}": array for name, array in accumulators.items()}
    recipe = read_config(config) if config else recipe
    return Parent(model, recipe | options_for(model.architecture, model.tokenizer), adagrad_state)


def starting_weights(
    parent: StoredModel | None, vocabulary: Vocabulary, size: int, corpus: Corpus, recipe: Recipe
) -> Arrays:
    """The parent's weights, with a softmax for `vocabulary`. Layers initialise the rest."""
    # Training never reads a primed state, and a mix belongs to the weights that it was learned on.
    arrays = {
        name: array
        for name, array in (parent.arrays if parent else {}).items()
        if not name.startswith(("start_state/", "mix/"))
    }
    if parent is not None and parent.vocabulary is not None:
        rows = np.array(parent.vocabulary.ids(vocabulary.words))
        weights, biases = (arrays[name][rows] for name in SOFTMAX)
        # New words start as copies of <UNK>, and share out its probability.
        unknown = rows == parent.vocabulary.ids([UNKNOWN])
        biases[unknown] -= np.log(unknown.sum())
    else:
        random = np.random.default_rng(recipe.seed)
        weights = random.standard_normal((len(vocabulary), size), np.float32) * size**-0.5
        biases = np.zeros(len(vocabulary), np.float32)
        if parent is not None or recipe.optimizer == "adam":
            biases = _log_frequencies(vocabulary, corpus)
    return arrays | dict(zip(SOFTMAX, [weights, biases], strict=True))


def _log_frequencies(vocabulary: Vocabulary, corpus: Corpus) -> np.ndarray:
    """Biases that already know how common each word is, which spares the biLM learning it."""
    counts = corpus.word_counts() | dict.fromkeys([SENTENCE_START, SENTENCE_END], corpus.sentences)
    totals = 1 + np.bincount(vocabulary.ids(counts), list(counts.values()), len(vocabulary))
    return np.log(totals / totals.sum()).astype(np.float32)
