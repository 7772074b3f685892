"""The machine's limit: the best FLOP/s of two large products at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import protocol


class Matmul:
    def rate(self, engine, precision):
        inputs, kernel = np.ones((1024, 512), np.float32), np.ones((512, 4096), np.float32)
        products = _onnx_products if engine == "onnx" else _tensorflow_products
        both = products(inputs, kernel, precision)
        return 4 * len(inputs) * kernel.size / min(protocol.seconds(both) for _ in range(20))


def _tensorflow_products(inputs, kernel, precision):
    import tensorflow as tf

    both = tf.function(lambda x, y, w: (x @ w, y @ w))
    arguments = [tf.cast(array, precision) for array in (inputs, inputs, kernel)]
    return lambda: both(*arguments)


def _onnx_products(inputs, kernel, precision):
    """The bare operator, without the rounding of its inputs or the scaling of its result."""
    from elmo_tf.engines.onnx.graph import FLOAT, Graph
    from elmo_tf.engines.onnx.sessions import new_session

    graph = Graph()
    rows = graph.input("inputs", FLOAT, inputs.shape)
    if precision == "int8":
        rows, kernel = graph.QuantizeLinear(rows, 1.0), kernel.astype(np.int8)
        product = graph.MatMulIntegerToFloat(rows, kernel, 1.0, 1.0, domain="com.microsoft")
    else:
        product = rows @ kernel
    session, threads = new_session(graph, [product], threads=1), ThreadPoolExecutor(2)
    return lambda: list(threads.map(session.run, [None] * 2, [{"inputs": inputs}] * 2))


protocol.serve(Matmul)
