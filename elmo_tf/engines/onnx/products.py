"""The large matrix products, in float32 or in 8-bit integers.

In int8 each column of weights has a scale, and so has each row of inputs, found as it arrives.
A sentence's vectors therefore need no calibration, and do not depend on its batch.
"""

from collections.abc import Callable, Sequence

import numpy as np

from elmo_tf.engines.onnx.graph import FLOAT, Graph, Value, Values

# Takes `[N, K]` inputs and `[K, M]` kernels, with an `[M]` or `[N, M]` addend for each, or None.
Products = Callable[[Value, Sequence[tuple[np.ndarray, np.ndarray | Value | None]]], Values]

_ZERO_POINT = np.uint8(128)


def float32_products(
    inputs: Value, terms: Sequence[tuple[np.ndarray, np.ndarray | Value | None]]
) -> Values:
    g: Graph = inputs.graph
    return [g.Gemm(inputs, _packed_once(g, kernel), addend) for kernel, addend in terms]


def int8_products(
    inputs: Value, terms: Sequence[tuple[np.ndarray, np.ndarray | Value | None]]
) -> Values:
    g: Graph = inputs.graph
    row_scales = g.Max(g.ReduceMax(g.Abs(inputs), axes=[1]), 1e-20) / 127.0
    rows = g.QuantizeLinear(inputs / row_scales, 1.0, _ZERO_POINT)
    results = []
    for kernel, addend in terms:
        integers, column_scales = quantised(kernel)
        product = g.MatMulIntegerToFloat(
            rows, _packed_once(g, integers), 1.0, column_scales, _ZERO_POINT, domain="com.microsoft"
        )
        product = g.Cast(product, to=FLOAT)  # For the checker, which does not know that operator.
        results.append(product * row_scales if addend is None else product * row_scales + addend)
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
