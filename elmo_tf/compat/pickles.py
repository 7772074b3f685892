"""Opens the pickles of earlier releases, which name classes by the modules that they had then."""

import pkgutil
import sys
import types
from typing import Any


class Fields(dict):
    """Any object of a model, as its attributes."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state.get("__dict__", state))  # Pydantic nests them.


class StoredModel(dict):
    """Becomes what `spec.plain_values` gives."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts, words, data = state["architecture"], state["vocabulary"], state.pop("dictionaries")
        options = {parts[f"{part}_key"]: parts[part] for part in ("encoder", "stack")}
        self.update(
            state,
            format_version=2,
            architecture=options | {"separate_directions": parts["separate_directions"]},
            vocabulary=words and words.words,
            encoder_data=data and {name: data[name] for name in ("characters", "words")},
        )


_LAYERS = "char_lstm", "encoder_pair", "manylangs_cnn", "transformer_stack", "word_table"
# Each earlier module, and the one that has its classes' names now, or the class for all of them.
MOVED = {
    **dict.fromkeys(["language_model", "engine.softmax"], "elmo_tf.scoring"),
    "tokenizers": "elmo_tf.text.tokenizers",
    "layers.character_ids": "elmo_tf.layers",
    **{
        f"{folder}.{name}": "elmo_tf.layers"
        for folder in ("layers", "variants")
        for name in _LAYERS
    },
    **dict.fromkeys(["config", "formats.parts", "text.dictionaries"], f"{__name__}:Fields"),
    "formats.stored_model": __name__,
}


class _EarlierModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        now = MOVED[self.__name__.removeprefix("elmo_tf.")]
        return pkgutil.resolve_name(now if ":" in now else f"{now}:{name}")


def keep_earlier_modules() -> None:
    for module in MOVED:
        sys.modules[f"elmo_tf.{module}"] = _EarlierModule(f"elmo_tf.{module}")
