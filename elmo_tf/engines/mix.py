"""A model's learned mix, in NumPy. `ScalarMix` has the equation."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.scoring import softmax
from elmo_tf.spec.stored_model import Mix

Combination = Callable[[Sequence[np.ndarray]], np.ndarray]  # Of one sentence's layers.


def learned_mix(mix: Mix | None) -> Combination:
    if mix is None:
        raise ModelError(
            "This model holds no learned mix. Exports do, and so do Elmo layers, unless they have "
            "layer_norm='batch'. Use layers='average'."
        )
    weights = mix.gamma * softmax(mix.scalars)

    def mixed(layers: Sequence[np.ndarray]) -> np.ndarray:
        terms = zip(weights, map(_normalised, layers) if mix.layer_norm else layers, strict=True)
        return functools.reduce(np.add, (weight * layer for weight, layer in terms))

    return mixed


def _normalised(layer: np.ndarray) -> np.ndarray:
    return (layer - layer.mean()) / np.sqrt(layer.var() + 1e-12) if layer.size else layer
