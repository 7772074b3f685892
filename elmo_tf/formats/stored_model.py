"""A model as files hold it: arrays under bilm-tf's names, and their way into and out of layers."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from elmo_tf.bilm import BiLM
from elmo_tf.config import Architecture, validated
from elmo_tf.errors import ModelError
from elmo_tf.formats.vocabulary import Vocabulary
from elmo_tf.tokenizers import Tokenizer

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]

SOFTMAX = "softmax/W", "softmax/b"
MIX = "mix/scalars", "mix/gamma"
MAX_VOCABULARY = 20_000_000


@dataclasses.dataclass(frozen=True)
class StoredModel:
    architecture: Architecture
    arrays: Arrays  # The biLM's weights and, where it has them, a softmax, a start state, a mix.
    tokenizer: Tokenizer = "whitespace"
    vocabulary: Vocabulary | None = None
    mix_layer_norm: bool = False

    def has(self, names: tuple[str, ...]) -> bool:
        return all(name in self.arrays for name in names)

    def with_vocabulary(self, vocabulary: Vocabulary, source: object) -> Self:
        """Names the rows of the softmax. Without a softmax, a vocabulary has no use."""
        if not self.has(SOFTMAX):
            return self
        rows = len(self.arrays[SOFTMAX[0]])
        if rows != len(vocabulary):
            raise ModelError(
                f"{source} has {len(vocabulary):,} words, but the model's softmax has {rows:,}. "
                "Use the vocabulary that the model was trained with."
            )
        return dataclasses.replace(self, vocabulary=vocabulary)

    def build_bilm(self, dtype: Any = None) -> BiLM:
        bilm = BiLM._from_architecture(self.architecture, dtype)
        assign_arrays(named_variables(bilm), self.arrays)
        return bilm


class Slot(NamedTuple):
    """The variables that one stored array holds, joined along their first axis."""

    variables: list[keras.Variable]
    shape: Shape


def lstm_prefix(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


def named_variables(bilm: BiLM) -> dict[str, Slot]:
    encoder = bilm.token_encoder
    variables = {"char_embed": [encoder.embeddings]}
    for index, (kernel, bias) in enumerate(zip(encoder.kernels, encoder.biases, strict=True)):
        variables |= {f"CNN/W_cnn_{index}": [kernel], f"CNN/b_cnn_{index}": [bias]}
    for index, highway in enumerate(encoder.highways):
        variables[f"CNN_high_{index}/W_carry"] = [highway.carry_kernel]
        variables[f"CNN_high_{index}/b_carry"] = [highway.carry_bias]
        variables[f"CNN_high_{index}/W_transform"] = [highway.transform_kernel]
        variables[f"CNN_high_{index}/b_transform"] = [highway.transform_bias]
    if encoder.projection is not None:
        variables["CNN_proj/W_proj"] = [encoder.projection]
        variables["CNN_proj/b_proj"] = [encoder.projection_bias]
    for direction, stack in enumerate(bilm.stacks):
        variables[f"start_state/RNN_{direction}/cell"] = [stack.start_cell]
        variables[f"start_state/RNN_{direction}/output"] = [stack.start_output]
        for index, lstm in enumerate(stack.lstms):
            prefix = lstm_prefix(direction, index)
            variables[f"{prefix}/W_0"] = [lstm.kernel, lstm.recurrent_kernel]
            variables[f"{prefix}/B"] = [lstm.bias]
            variables[f"{prefix}/W_P_0"] = [lstm.projection]
    architecture = architecture_of(bilm)
    shapes = dict(_required_shapes(architecture)) | dict(_start_state_shapes(architecture))
    return {name: Slot(variables[name], shape) for name, shape in shapes.items()}


def assign_arrays(slots: dict[str, Slot], arrays: Arrays) -> None:
    for name in slots.keys() & arrays.keys():
        variables = slots[name].variables
        for variable, part in zip(variables, np.split(arrays[name], len(variables)), strict=True):
            variable.assign(part.reshape(variable.shape))


def arrays_of(slots: dict[str, Slot]) -> Arrays:
    return {
        name: np.concatenate([v.numpy() for v in variables], dtype=np.float32).reshape(shape)
        for name, (variables, shape) in slots.items()
    }


def architecture_of(bilm: BiLM) -> Architecture:
    encoder = bilm.token_encoder
    forward, backward = (
        {
            "dim": stack.units,
            "projection_dim": stack.projection_dim,
            "n_layers": stack.num_layers,
            "cell_clip": stack.cell_clip,
            "proj_clip": stack.proj_clip,
            "use_skip_connections": stack.skip_connections,
        }
        for stack in bilm.stacks
    )
    if forward != backward:
        raise ModelError("A model file cannot hold a biLM whose two stacks differ in shape.")
    char_cnn = {
        "activation": encoder.activation,
        "embedding": {"dim": encoder.embedding_dim},
        "filters": encoder.filters,
        "max_characters_per_token": encoder.max_characters,
        "n_highway": encoder.num_highway,
    }
    return validated(Architecture, {"char_cnn": char_cnn, "lstm": forward}, "The biLM")


def _required_shapes(architecture: Architecture) -> Iterator[tuple[str, Shape]]:
    cnn, lstm = architecture.char_cnn, architecture.lstm
    features, size = cnn.features, lstm.projection_dim
    yield "char_embed", (261, cnn.embedding.dim)
    for index, (width, count) in enumerate(cnn.filters):
        yield f"CNN/W_cnn_{index}", (1, width, cnn.embedding.dim, count)
        yield f"CNN/b_cnn_{index}", (count,)
    for index in range(cnn.n_highway):
        for part in ("carry", "transform"):
            yield f"CNN_high_{index}/W_{part}", (features, features)
            yield f"CNN_high_{index}/b_{part}", (features,)
    if features != size:
        yield "CNN_proj/W_proj", (features, size)
        yield "CNN_proj/b_proj", (size,)
    for prefix in (lstm_prefix(d, layer) for d in (0, 1) for layer in range(lstm.n_layers)):
        yield f"{prefix}/W_0", (2 * size, 4 * lstm.dim)
        yield f"{prefix}/B", (4 * lstm.dim,)
        if lstm.dim != size:
            yield f"{prefix}/W_P_0", (lstm.dim, size)


def _start_state_shapes(architecture: Architecture) -> Iterator[tuple[str, Shape]]:
    lstm = architecture.lstm
    for direction in (0, 1):
        yield f"start_state/RNN_{direction}/cell", (lstm.n_layers, lstm.dim)
        yield f"start_state/RNN_{direction}/output", (lstm.n_layers, lstm.projection_dim)


def read_checked_arrays(
    architecture: Architecture,
    found: dict[str, Shape],
    read: Callable[[str], np.ndarray],
    source: object,
) -> Arrays:
    """Reads the arrays that the architecture calls for, once all their shapes have been checked."""
    expected = dict(_required_shapes(architecture))
    words = min((*found.get("softmax/W", ()), 0)[0], MAX_VOCABULARY)
    for optional in (
        dict(_start_state_shapes(architecture)),
        dict(zip(SOFTMAX, [(words, architecture.lstm.projection_dim), (words,)], strict=True)),
        dict(zip(MIX, [(architecture.lstm.n_layers + 1,), ()], strict=True)),
    ):
        if optional.keys() & found.keys():
            expected |= optional

    remedy = "The options and the weights belong to different models; use the pair made together."
    for name, shape in expected.items():
        if found.get(name) != shape:
            actual = f"has it as {list(found[name])}" if name in found else "lacks it"
            raise ModelError(
                f"The options call for {name} of shape {list(shape)}, but {source} {actual}. "
                + remedy
            )
    for name in sorted(found.keys() - expected.keys()):
        if name.startswith(("CNN", "RNN")):
            raise ModelError(
                f"{source} has {name} of shape {list(found[name])}, for which the options have "
                f"no place. {remedy}"
            )

    arrays = {name: np.asarray(read(name), np.float32) for name in expected}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ModelError(f"{name} in {source} is not finite. Use an earlier or a fresh copy.")
    return arrays
