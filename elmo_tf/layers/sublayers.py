"""What a layer hands down to the layers inside it."""

from typing import Any

import keras


def inherited(parent: keras.layers.Layer) -> dict[str, Any]:
    """Keras passes neither of these on by itself."""
    return {"dtype": parent.dtype_policy, "trainable": parent.trainable}
