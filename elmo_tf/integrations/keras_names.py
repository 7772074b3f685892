"""Lets Keras open a .keras file that names our layers, before any of them has been imported."""

import pkgutil
from typing import Any

import wrapt

# The classes that are registered with Keras, but for the parts that `spec.architecture` lists.
LAYERS = {
    "elmo_tf": ["BiLM", "Elmo"],
    "elmo_tf.compat.hub": ["KerasLayer"],
    "elmo_tf.layers": ["CharacterIds", "EncoderPair", "Highway", "ProjectedLSTM", "ScalarMix"],
    "elmo_tf.layers.token_mask": ["TokenMask"],
    "elmo_tasks": ["CRF", "CRFLoss", "SpanF1"],
}


def registered_classes() -> dict[str, str]:
    """From each name in a .keras file to the class, as "module:attribute"."""
    from elmo_tf.spec.architecture import ENCODERS, STACKS

    parts = (ENCODERS | STACKS).values()
    found = {path.partition(":")[2].removesuffix("Options"): path for path in parts}
    return found | {name: f"{module}:{name}" for module in LAYERS for name in LAYERS[module]}


def register_when_keras_is_imported() -> None:
    wrapt.register_post_import_hook(_register_stand_ins, "keras")


def _register_stand_ins(keras: Any) -> None:
    """The real classes replace these. They cannot be imported yet: one may be importing Keras."""

    class StandIn(keras.layers.Layer):
        real_name: str

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            found = pkgutil.resolve_name(cls.real_name)  # A layer, or the options that name one.
            return getattr(found, "layer_class", lambda: found)().from_config(config)

    for name, path in registered_classes().items():
        stand_in = type(name, (StandIn,), {"real_name": path})
        keras.saving.get_custom_objects().setdefault(f"elmo_tf>{name}", stand_in)
