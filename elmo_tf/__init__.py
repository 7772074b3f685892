"""ELMo (Peters et al. 2018) for TensorFlow and Keras 3. Only the names here are public."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from elmo_tf.compat.pickles import keep_earlier_modules
from elmo_tf.errors import ElmoError, ElmoWarning, InputError, ModelError
from elmo_tf.forks import forks_wait
from elmo_tf.integrations.keras_names import register_when_keras_is_imported

if TYPE_CHECKING:
    from elmo_tf import layers
    from elmo_tf.bilm import BiLM
    from elmo_tf.elmo import Elmo
    from elmo_tf.embedder import Embedder, load
    from elmo_tf.text.sentences import split_sentences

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

_MODULES = {
    "BiLM": "bilm",
    "Elmo": "elmo",
    "Embedder": "embedder",
    "load": "embedder",
    "split_sentences": "text.sentences",
}

keep_earlier_modules()
register_when_keras_is_imported()


def __getattr__(name: str) -> Any:
    """Imports on first use, since TensorFlow takes seconds and much here runs without it."""
    if name in _MODULES:
        with forks_wait():
            return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
    if name in (module.name for module in pkgutil.iter_modules(__path__)):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
