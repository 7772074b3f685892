"""A pickle names a class by its module, so those that a release had elsewhere are found there."""

import pkgutil
import sys
import types
from typing import Any

# A module of the first release, where its classes are now, and their names.
MOVED = {
    "language_model": ("scoring", "Score", "Substitute"),
    "tokenizers": ("text.tokenizers", "Token"),
    "layers.char_lstm": ("layers", "CharLSTM"),
    "layers.character_ids": ("layers", "CharacterIds"),
    "layers.encoder_pair": ("layers", "EncoderPair"),
    "layers.transformer_stack": ("layers", "TransformerStack"),
    "layers.word_table": ("layers", "WordTable"),
}


class _EarlierModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        module, *names = MOVED[self.__name__.removeprefix("elmo_tf.")]
        if name not in names:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"elmo_tf.{module}:{name}")


def keep_earlier_modules() -> None:
    for module in MOVED:
        sys.modules[f"elmo_tf.{module}"] = _EarlierModule(f"elmo_tf.{module}")
