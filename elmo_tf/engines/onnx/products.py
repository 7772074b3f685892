"""The large matrix products, in float32 or in 8-bit integers.

In int8 each column of weights has a scale. Inputs that are clipped have a fixed one, and others one
for each row, found as it arrives. A sentence's vectors therefore need no calibration, and do not
depend on its batch.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from elmo_tf.engines.onnx.graph import FLOAT, Graph, Value, Values

# `[K, M]` kernels, with an `[M]` or `[N, M]` addend for each, or None.
Terms = Sequence[tuple[np.ndarray, np.ndarray | Value | None]]

_ZERO_POINT = np.uint8(128)
_LOOSEST_BOUND = 3.0  # The paper's. Values stay so far below a looser one that steps are coarse.


class Products(Protocol):
    def __call__(self, inputs: Value, terms: Terms, bound: float | None = None) -> Values:
        """Of `[N, K]` inputs, which lie between -bound and bound if it is given."""


def float32_products(inputs: Value, terms: Terms, bound: float | None = None) -> Values:
    g: Graph = inputs.graph
    return [g.Gemm(inputs, _packed_once(g, kernel), addend) for kernel, addend in terms]


def int8_products(inputs: Value, terms: Terms, bound: float | None = None) -> Values:
    """The operator can apply a fixed scale and a bias itself, which spares two passes."""
    g: Graph = inputs.graph
    row_scales, scale = None, (bound or np.inf) / 127
    if scale > _LOOSEST_BOUND / 127:
        row_scales, scale = g.Max(g.ReduceMax(g.Abs(inputs), axes=[1]), 1e-20) / 127.0, 1.0
        inputs /= row_scales
    rows, results = g.QuantizeLinear(inputs, scale, _ZERO_POINT), []
    for kernel, addend in terms:
        integers, column_scales = quantised(kernel)
        is_fused = row_scales is None and isinstance(addend, np.ndarray)
        product = g.MatMulIntegerToFloat(
            *(rows, _packed_once(g, integers), scale, column_scales, _ZERO_POINT),
            *([None, addend] if is_fused else []),
            domain="com.microsoft",
        )
        product = g.Cast(product, to=FLOAT)  # For the checker, which does not know that operator.
        product = product if row_scales is None else product * row_scales
        results.append(product if addend is None or is_fused else product + addend)
    return results


def _packed_once(g: Graph, kernel: np.ndarray) -> Value:
    """ONNX Runtime folds this into a constant beside the product, which it packs as it loads.

    A constant from two loops further out it would pack at each step: four times a row's product.
    """
    return g.Reshape(kernel, kernel.shape)


def quantised(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights, and the scale of each column.

    Processors without VNNI add each two neighbouring products in 16 bits, which overflow unless
    the two weights add up to at most 128. So each such sum must fit the scale too.
    """
    pairs = kernel[0:-1:2] + kernel[1::2]
    peaks = [part.max(axis=0, initial=1e-20) for part in (kernel, pairs)]
    troughs = [-part.min(axis=0, initial=0) for part in (kernel, pairs)]
    scales = np.max(peaks + troughs, axis=0) / 127
    return np.rint(kernel / scales).astype(np.int8), scales


PRODUCTS: dict[str, Products] = {"float32": float32_products, "int8": int8_products}
