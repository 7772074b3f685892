"""ELMo (Peters et al. 2018) for TensorFlow and Keras 3. Only the names here are public."""

from elmo_tf import config, layers
from elmo_tf.bilm import BiLM
from elmo_tf.elmo import Elmo
from elmo_tf.embedder import Embedder, load
from elmo_tf.errors import ElmoError, ElmoWarning, InputError, ModelError
from elmo_tf.text.sentences import split_sentences

# Keras finds the classes that a .keras file names only among those that have been imported.
config.import_layers()

__all__ = [
    "BiLM",
    "Elmo",
    "ElmoError",
    "ElmoWarning",
    "Embedder",
    "InputError",
    "ModelError",
    "layers",
    "load",
    "split_sentences",
]
