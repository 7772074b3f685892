"""A model's learned mix, in NumPy. `ScalarMix` has the equation."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.scoring import softmax
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.stored_model import StoredModel

if TYPE_CHECKING:
    from elmo_tf.elmo import Elmo

Combination = Callable[[Sequence[np.ndarray]], np.ndarray]  # Of one sentence's layers.


def average(layers: Sequence[np.ndarray]) -> np.ndarray:
    return functools.reduce(np.add, layers) / len(layers)


def learned_mix(model: "StoredModel | Elmo") -> Combination:
    if isinstance(model, StoredModel) and model.has(MIX):
        (scalars, gamma), layer_norm = (model.arrays[name] for name in MIX), model.mix_layer_norm
    elif not isinstance(model, StoredModel) and (mix := model.mixes[0]).layer_norm != "batch":
        (scalars, gamma), layer_norm = mix.get_weights(), bool(mix.layer_norm)
    else:
        raise ModelError(
            "This model holds no learned mix. Exports do, and so do Elmo layers, unless they have "
            "layer_norm='batch'. Use layers='average'."
        )
    weights = gamma * softmax(scalars)

    def mixed(layers: Sequence[np.ndarray]) -> np.ndarray:
        terms = zip(weights, map(_normalised, layers) if layer_norm else layers, strict=True)
        return functools.reduce(np.add, (weight * layer for weight, layer in terms))

    return mixed


def _normalised(layer: np.ndarray) -> np.ndarray:
    return (layer - layer.mean()) / np.sqrt(layer.var() + 1e-12) if layer.size else layer
