"""The places where Keras's public interface leaves no clean way.

Each has a test that fails once Keras no longer needs it. Delete the workaround then.
"""

import contextlib
import functools
import gc
import sys
import weakref
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError

_NOT_TEXT = (
    "This layer takes strings, but was given floats. To export a subclass of keras.Model with "
    "several inputs, give model.export an input_signature that has tf.string for its text."
)


def shape_if_sequential_asks() -> tuple[int | None, ...] | None:
    """A `Sequential` with no `Input` makes one in its first layer's `compute_dtype`.

    Strings cannot be cast to that, and ids would be rounded. Called from that property, this gives
    the new input's shape if a `Sequential` is asking, so that all others get the true answer.
    """
    caller = sys._getframe(2)
    is_sequential = caller.f_code is keras.Sequential.build.__code__
    return caller.f_locals["input_shape"] if is_sequential else None


def as_text(inputs: Any) -> Any:
    """To load or export a subclass of `Model`, Keras traces it on floats, whatever it takes.

    If that raises, `load_model` only warns, and leaves later layers untrained. So in a graph,
    floats become strings that can be traced but not run. Any other input is left as it is.
    """
    if not (tf.is_symbolic_tensor(inputs) and inputs.dtype.is_floating):
        return inputs
    if getattr(inputs.graph, "name", None) == "__call__":  # `Model.export` means to run this one.
        raise InputError(_NOT_TEXT)
    with tf.control_dependencies([tf.debugging.Assert(False, [_NOT_TEXT])]):
        return tf.ensure_shape(tf.fill(tf.shape(inputs), ""), inputs.shape)


@functools.cache
def let_subclasses_load_on_strings(is_ours: Callable[[keras.layers.Layer], bool]) -> None:
    """`as_text` cannot help a model's own code, such as `tokens != ""`, past those floats.

    After this call, a subclass that `is_ours` and has no `build` is first traced on strings. If it
    takes something else, it goes to Keras's own method, as every other model does.
    """
    own_build = keras.Model.build_from_config

    @functools.wraps(own_build)
    def build_from_config(self: keras.Model, config: dict[str, Any]) -> None:
        shapes = (config or {}).get("input_shape")
        if shapes and type(self).build is keras.Model.build and is_ours(self):
            strings = functools.partial(keras.KerasTensor, dtype="string")
            with contextlib.suppress(Exception), keras.name_scope(self.name):
                self.compute_output_spec(keras.tree.map_shape_structure(strings, shapes))
                return self.build(shapes)
        return own_build(self, config)

    keras.Model.build_from_config = build_from_config


@functools.cache
def let_subclasses_export_on_strings(reads_text: Callable[[keras.Model, Any], bool]) -> None:
    """With no `input_signature`, `Model.export` gives a subclass one of floats.

    After this call, one that `reads_text` of its single input's shape gets one of strings instead.
    """
    own_export = keras.Model.export

    @functools.wraps(own_export)
    def export(
        self: keras.Model,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        shape: Any = (self.get_build_config() or {}).get("input_shape")
        is_single = isinstance(shape, list | tuple) and not any(map(keras.tree.is_nested, shape))
        is_subclass = not isinstance(self, keras.Sequential | keras.Function)
        if input_signature is None and is_subclass and is_single and reads_text(self, shape):
            # The other sizes are only those of its first batch.
            free = [None, *(1 if size == 1 else None for size in shape[1:])]
            input_signature = [tf.TensorSpec(free, tf.string)]
        return own_export(self, filepath, format, verbose, input_signature, **kwargs)

    keras.Model.export = export


@functools.cache
def let_time_distributed_fold(is_ours: Callable[[keras.layers.Layer], bool]) -> None:
    """`TimeDistributed` traces its layer once for each step, which for a biLM takes seconds each.

    Over an unknown number of steps it uses `tf.vectorized_map`, which fails on shapes that depend
    on values. A layer has no hook for either. After this call, it runs a layer that `is_ours` once,
    with the steps folded into the batch. Every other layer goes to its own method, unchanged.
    """
    own_call = keras.layers.TimeDistributed.call

    @functools.wraps(own_call)
    def call(self: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if mask is not None or not is_ours(self.layer):
            return own_call(self, inputs, training, mask)
        inputs = inputs.to_tensor() if isinstance(inputs, tf.RaggedTensor) else inputs
        rows, steps, *rest = keras.ops.shape(inputs)
        outputs = self.layer(tf.reshape(inputs, [rows * steps, *rest]), training=training)
        return tf.reshape(outputs, [rows, steps, *keras.ops.shape(outputs)[1:]])

    keras.layers.TimeDistributed.call = call


def let_fit_take_distributed_strings() -> None:
    """To learn the shapes of a batch, `fit` and `evaluate` average the replicas' first ones.

    Strings have no average, so any model of text fails there, and a layer has no hook to prevent
    it. After this call, the strategy in scope answers that one caller with the first replica's
    batch. Every other reduction goes to the strategy's own method, unchanged.
    """
    strategy = tf.distribute.get_strategy()
    if strategy.num_replicas_in_sync == 1 or "reduce" in vars(strategy):
        return
    own_reduce = strategy.reduce

    def reduce(reduce_op: Any, value: Any, axis: int | None) -> Any:
        if sys._getframe(1).f_code.co_name == "_maybe_symbolic_build":
            return strategy.experimental_local_results(value)[0]
        return own_reduce(reduce_op, value, axis)

    strategy.reduce = reduce


def claim_bilm(bilm: keras.layers.Layer, layer: keras.layers.Layer) -> None:
    """Refuses a second layer on one biLM, as Keras would save a file that it cannot load.

    It stores the shared weights once, but then builds two biLMs from the layers' configs.
    """
    if owner := getattr(bilm, "owner", None):
        gc.collect()  # A Keras layer is full of cycles, so one that was dropped lingers until this.
        if owner() is not None:
            raise InputError(
                "This BiLM belongs to another Elmo layer. Call that layer again, and give it "
                "num_outputs for more mixes."
            )
    bilm.owner = weakref.ref(layer)
