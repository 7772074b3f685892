"""`Module`, `load`, `resolve` and `KerasLayer` of the package tensorflow_hub, for ELMo.

State does not carry over. DeepPavlov's modules carry it from call to call.
"""

import functools
import os
import types
from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from elmo_tf import presets
from elmo_tf.elmo import Elmo
from elmo_tf.errors import InputError
from elmo_tf.files.json_files import check_version
from elmo_tf.files.paths import Handle
from elmo_tf.layers.scalar_mix import mix_layers, normalised
from elmo_tf.layers.tensorflow_1 import as_tensorflow_2
from elmo_tf.layers.token_mask import as_tensor, dict_of_tensors, tokens_in
from elmo_tf.loaders.formats import find_model
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_tf.loaders.locations import local_folder
from elmo_tf.spec.arrays import MIX
from elmo_tf.text.graph_tokenizers import split_in_graph
from elmo_tf.text.tokenizers import as_the_original

__all__ = ["KerasLayer", "Module", "load", "resolve"]

FORMAT_VERSION = 1  # Of a KerasLayer's config in a .keras file.
SIGNATURES = "default", "tokens"
_TOKENS_SPEC = {
    "tokens": tf.TensorSpec([None, None], tf.string),
    "sequence_len": tf.TensorSpec(None, tf.int32),
}

Outputs = dict[str, tf.Tensor]


@keras.saving.register_keras_serializable(package="elmo_tf")
class KerasLayer(keras.layers.Layer):
    """Gives one of the module's outputs, or a dict of all. Like Hub's layer, it makes no mask.

    With `trainable`, the mix trains. `handle` may also be an `Elmo` layer. Hub's other arguments,
    `input_shape` and `dtype` among them, are taken and change nothing.
    """

    def __init__(
        self,
        handle: Handle | Elmo,
        trainable: bool = False,
        arguments: Mapping[str, Any] | None = None,
        *,
        tags: Any = None,
        signature: str | None = None,
        signature_outputs_as_dict: bool | None = None,
        output_key: str | None = None,
        output_shape: Any = None,
        load_options: Any = None,
        input_shape: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        # A Sequential with no Input takes its first layer's dtype for that of its input.
        super().__init__(dtype="string", **kwargs)
        if arguments:
            raise InputError(f"ELMo's signatures take no arguments, not {list(arguments)}.")
        if signature_outputs_as_dict and output_key:
            raise InputError("Give either output_key or signature_outputs_as_dict=True, not both.")
        self.signature = _checked("signature", signature or "default", SIGNATURES)
        self.elmo, self._pools_without_gamma = _open(handle)
        self._widths = _output_widths(self.elmo)
        self.output_key = (
            None
            if signature_outputs_as_dict
            else _checked("output_key", output_key or "default", list(self._widths))
        )
        self.supports_jit = False  # XLA has no strings.
        self.trainable, self.built = trainable, True

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        """Keras alone would refuse lists and arrays of strings."""
        return super().__call__(_as_tensors(inputs, self.signature), **kwargs)

    def call(self, inputs: Any) -> tf.Tensor | Outputs:
        mix = self.elmo.mixes[0]
        outputs = self._outputs(self._run(inputs), mix.scalars.value, mix.gamma.value)
        return outputs[self.output_key] if self.output_key else outputs

    def _run(self, inputs: Any) -> list[tf.Tensor]:
        """The `[B, T]` mask as floats, then each layer's `[B, T, dim]`."""
        if not isinstance(inputs, Mapping):
            inputs = split_in_graph(tf.reshape(inputs, [-1]), self.elmo.tokenizer).to_tensor()
        bilm = self.elmo.bilm
        return [tf.cast(part, tf.float32) for part in (bilm.token_mask(inputs), *bilm(inputs))]

    def _outputs(
        self, activations: list[tf.Tensor], scalars: tf.Tensor, gamma: tf.Tensor
    ) -> Outputs:
        mask, layers = activations[0][..., None], [tf.identity(layer) for layer in activations[1:]]
        parts = layers
        if self.elmo.mixes[0].layer_norm:
            axes = None if self.elmo.mixes[0].layer_norm == "batch" else [1, 2]
            parts = [normalised(layer, mask > 0, axes) * mask for layer in layers]
        mixed = mix_layers(parts, scalars, 1.0)
        mean = tf.reduce_sum(mixed, 1) / tf.maximum(tf.reduce_sum(mask, 1), 1.0)
        return {
            "word_emb": layers[0][..., : self._widths["word_emb"]],
            **{f"lstm_outputs{k}": layer for k, layer in enumerate(layers) if k},
            "elmo": gamma * mixed,
            "default": mean if self._pools_without_gamma else gamma * mean,
            "sequence_len": tf.cast(tf.reduce_sum(mask, [1, 2]), tf.int32),
        }

    def compute_output_spec(self, inputs: Any) -> Any:
        rows = tokens_in(inputs).shape[0]
        tokens = inputs["tokens"].shape[1] if isinstance(inputs, Mapping) else None
        specs = {name: keras.KerasTensor((rows, tokens, n)) for name, n in self._widths.items()}
        specs["default"] = keras.KerasTensor((rows, self._widths["default"]))
        specs["sequence_len"] = keras.KerasTensor((rows,), "int32")
        return specs[self.output_key] if self.output_key else specs

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trainable": self.trainable,
            "format_version": FORMAT_VERSION,
            "elmo": keras.layers.serialize(self.elmo),
            "pools_without_gamma": self._pools_without_gamma,
            "signature": self.signature,
            "signature_outputs_as_dict": self.output_key is None,
            "output_key": self.output_key,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        check_version(config.pop("format_version"), FORMAT_VERSION, "This KerasLayer")
        pools_without_gamma = config.pop("pools_without_gamma")
        layer = cls(keras.layers.deserialize(config.pop("elmo")), **config)
        layer._pools_without_gamma = pools_without_gamma
        return layer


class Module:
    """Works eagerly, in a `tf.function`, and in a TensorFlow 1 graph with a `Session`.

    Its `variables` are the two of the mix, which train if it is `trainable`. In a TensorFlow 1
    graph, the biLM runs outside the graph, so that graph cannot be exported.
    """

    def __init__(
        self, spec: Handle, trainable: bool = False, name: str = "module", tags: Any = None
    ) -> None:
        with as_tensorflow_2():
            self._layer = KerasLayer(spec)
            scalars, gamma = self._layer.elmo.mixes[0].get_weights()
        self._run = tf.function(self._layer._run, reduce_retracing=True, autograph=False)
        with tf.name_scope(name):
            self.variables = [
                tf.Variable(scalars, trainable, name="aggregation/weights"),
                tf.Variable(gamma, trainable, name="aggregation/scaling"),
            ]

    def __call__(
        self, inputs: Any = None, *, signature: str | None = None, as_dict: bool | None = None
    ) -> tf.Tensor | Outputs:
        """Gives the output `default`, each sentence's mean vector, or `as_dict` all outputs."""
        inputs = _as_tensors(inputs, _checked("signature", signature or "default", SIGNATURES))
        if tf.compat.v1.executing_eagerly_outside_functions():
            activations = self._run(inputs)
        else:
            activations = self._run_outside_the_graph(inputs)
        outputs = self._layer._outputs(activations, *self.variables)
        return outputs if as_dict else outputs["default"]

    def _run_outside_the_graph(self, inputs: Any) -> list[tf.Tensor]:
        """A Keras 3 layer holds its weights eagerly, where no session can reach them."""
        with as_tensorflow_2():
            traced = self._run.get_concrete_function(
                _TOKENS_SPEC if isinstance(inputs, Mapping) else tf.TensorSpec(None, tf.string)
            )

        def run(*tensors: tf.Tensor) -> list[tf.Tensor]:
            return traced(tf.nest.pack_sequence_as(inputs, tensors))

        bilm = self._layer.elmo.bilm
        parts = tf.py_function(run, tf.nest.flatten(inputs), [tf.float32] * (1 + bilm.num_layers))
        shape = inputs["tokens"].shape if isinstance(inputs, Mapping) else [None, None]
        shape = tf.TensorShape(shape).with_rank(2)
        for part, last in zip(parts, [[], *[[bilm.dim]] * bilm.num_layers], strict=True):
            part.set_shape(shape.concatenate(last))
        return [tf.stop_gradient(part) for part in parts]

    def get_signature_names(self) -> list[str]:
        return list(SIGNATURES)


def load(handle: Handle, tags: Any = None, options: Any = None) -> Any:
    """Gives an object with the `signatures` `default(text)` and `tokens(tokens, sequence_len)`."""
    module = functools.partial(Module(handle), as_dict=True)

    def tokens(tokens: Any, sequence_len: Any) -> Any:
        return module({"tokens": tokens, "sequence_len": sequence_len}, signature="tokens")

    def default(text: Any) -> Any:
        return module(text)

    return types.SimpleNamespace(signatures={"default": default, "tokens": tokens})


def resolve(handle: Handle) -> str:
    """The local folder that holds a model, which is downloaded and unpacked if need be."""
    if str(handle).lower() in presets.NAMES and not os.path.isdir(handle):
        raise InputError(
            f"The preset {handle} is no SavedModel. Run `elmo-tf export FOLDER --model {handle}`, "
            "and name that folder."
        )
    with local_folder(handle, lasting=True) as folder:
        return str(find_model(folder, handle)[1])


def _open(handle: Handle | Elmo) -> tuple[Elmo, bool]:
    """The layer, and whether its module's output `default` leaves gamma out."""
    if isinstance(handle, Elmo):
        return handle, False
    model = open_model(handle)
    elmo = Elmo(
        build_bilm(model),
        layer_norm=model.mix_layer_norm,
        tokenizer=as_the_original(model.tokenizer),
    )
    if model.has(MIX):
        elmo.mixes[0].set_weights([model.arrays[name] for name in MIX])
    elmo.build((None,))
    return elmo, model.pools_without_gamma


def _output_widths(elmo: Elmo) -> dict[str, int]:
    bilm = elmo.bilm
    names = *(f"lstm_outputs{k}" for k in range(1, bilm.num_layers)), "elmo", "default"
    return {"word_emb": bilm.token_encoder.projection_dim} | dict.fromkeys(names, bilm.dim)


def _checked(what: str, name: str, names: Sequence[str]) -> str:
    if name not in names:
        raise InputError(f"{what} must be one of {', '.join(names)}, not {name!r}.")
    return name


def _as_tensors(inputs: Any, signature: str) -> Any:
    """Strings `[B]` or `[B, 1]`, or for the signature `tokens` its dict."""
    if signature == "tokens" and isinstance(inputs, Mapping):
        return dict_of_tensors(inputs)
    if isinstance(inputs, Mapping) and len(inputs) == 1:  # Modules differ in what they call it.
        (inputs,) = inputs.values()
    if signature == "default" and not isinstance(inputs, Mapping):
        text = as_tensor(inputs, tf.string)
        shape = tf.TensorShape(text.shape)
        if text.dtype == "string" and any(map(shape.is_compatible_with, ([None], [None, 1]))):
            return text
    raise InputError(
        "The signature 'default' takes strings [batch]. For tokens, give signature='tokens' and "
        "{'tokens': [batch, tokens], 'sequence_len': [batch]}."
    )
