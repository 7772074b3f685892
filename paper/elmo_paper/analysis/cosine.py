"""What cosine similarity needs."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales the last axis to length 1. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
