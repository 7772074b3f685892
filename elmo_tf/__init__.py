"""ELMo (Peters et al. 2018) for TensorFlow and Keras 3. Only the names here are public."""

from elmo_tf import layers
from elmo_tf.bilm import BiLM
from elmo_tf.elmo import Elmo
from elmo_tf.embedder import Embedder, load
from elmo_tf.errors import ElmoError, ElmoWarning, InputError, ModelError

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
]
