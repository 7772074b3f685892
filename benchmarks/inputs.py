"""The models and the text that are measured."""

import random
from pathlib import Path

import keras

from elmo_tf.loaders.keras_weights import arrays_of, named_variables, new_bilm
from elmo_tf.outputs.model_folder import write_model_folder
from elmo_tf.readers.records import read_records
from elmo_tf.spec.architecture import Architecture
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.recipe import read_config


def random_model(name: str, scratch: Path) -> Path:
    """A folder with a named architecture. Speed does not depend on what the weights are."""
    if not (scratch / name).exists():
        keras.utils.set_random_seed(0)
        architecture = Architecture.from_options(read_config(name))
        arrays = arrays_of(named_variables(new_bilm(architecture)))
        write_model_folder(StoredModel(architecture, arrays), scratch / name)
    return scratch / name


def shuffled_sentences(path: str) -> list[list[str]]:
    sentences = [record.tokens for record in read_records(path)]
    random.Random(0).shuffle(sentences)
    return sentences


def proteins(count: int, length: int) -> list[list[str]]:
    generator = random.Random(0)
    return [generator.choices("ACDEFGHIKLMNPQRSTVWY", k=length) for _ in range(count)]
