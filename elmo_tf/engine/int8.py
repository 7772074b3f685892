"""Products in 8-bit integers, through LiteRT. TensorFlow's own int8 ops are slower than float32.

Each column of weights has its own scale, and so has each row of inputs, found as it arrives. A
sentence's vectors therefore need no calibration and do not depend on its batch.
"""

import os
import threading

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

ROWS_AT_ONCE = 256  # An interpreter keeps the buffers of its largest call.
_INPUTS, _WEIGHTS, _OUTPUTS = range(3)


class Int8Matrix:
    """Stands in for the kernel in `inputs @ kernel`."""

    def __init__(self, kernel: np.ndarray) -> None:
        self._columns = kernel.shape[1]
        self._lock = threading.Lock()
        # The two directions run at once, so each gets half of the cores.
        threads = max(1, (os.cpu_count() or 1) // 2)
        self._interpreter = Interpreter(model_content=_one_layer_model(kernel), num_threads=threads)
        self._rows = 0

    def __rmatmul__(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.numpy_function(self._multiply, [inputs], tf.float32, stateful=False)
        return tf.ensure_shape(outputs, [None, self._columns])

    def _multiply(self, inputs: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(inputs), self._columns), np.float32)
        with self._lock:
            for start in range(0, len(inputs), ROWS_AT_ONCE):
                block = inputs[start : start + ROWS_AT_ONCE]
                if len(block) != self._rows:
                    self._interpreter.resize_tensor_input(_INPUTS, block.shape)
                    self._interpreter.allocate_tensors()
                    self._rows = len(block)
                self._interpreter.set_tensor(_INPUTS, block)
                self._interpreter.invoke()
                outputs[start : start + len(block)] = self._interpreter.tensor(_OUTPUTS)()
        return outputs


def _one_layer_model(kernel: np.ndarray) -> bytes:
    """Written directly, since LiteRT's converter takes seconds for each matrix."""
    size, columns = kernel.shape
    scales = np.maximum(np.abs(kernel).max(axis=0), 1e-20) / 127
    integers = np.rint(kernel / scales).astype(np.int8).T.ravel()
    quantisation = schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.zeros(columns, np.int64)
    )
    tensors = [
        schema.TensorT(shape=[1, size], shapeSignature=[-1, size]),
        schema.TensorT(
            [columns, size], schema.TensorType.INT8, buffer=1, quantization=quantisation
        ),
        schema.TensorT(shape=[1, columns], shapeSignature=[-1, columns]),
    ]
    layer = schema.OperatorT(
        inputs=[_INPUTS, _WEIGHTS, -1],  # No bias.
        outputs=[_OUTPUTS],
        builtinOptionsType=schema.BuiltinOptions.FullyConnectedOptions,
        builtinOptions=schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=True),
    )
    code = schema.BuiltinOperator.FULLY_CONNECTED
    model = schema.ModelT(
        version=3,
        operatorCodes=[
            schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=12)
        ],
        subgraphs=[schema.SubGraphT(tensors, [_INPUTS], [_OUTPUTS], [layer])],
        buffers=[schema.BufferT(), schema.BufferT(integers.view(np.uint8))],
    )
    builder = flatbuffers.Builder(integers.size + 16 * columns + 1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
