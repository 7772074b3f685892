"""The arrays of a whole model: those of the biLM's parts, a softmax and a mix."""

from collections.abc import Callable

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import BACKWARD, START_STATE, Architecture
from elmo_tf.spec.parts import WORD_TABLE

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]

SOFTMAX = "softmax/W", "softmax/b"
BACKWARD_SOFTMAX = "softmax/backward/W", "softmax/backward/b"
MIX = "mix/scalars", "mix/gamma"
MAX_VOCABULARY = 20_000_000
_REMEDY = "The options and the weights belong to different models; use the pair made together."


def softmax_names(architecture: Architecture) -> list[tuple[str, str]]:
    """The weights and biases of the one softmax, or of each direction's."""
    return [SOFTMAX, BACKWARD_SOFTMAX] if architecture.separate_directions else [SOFTMAX]


def read_checked_arrays(
    architecture: Architecture,
    found: dict[str, Shape],
    read: Callable[[str], np.ndarray],
    source: object,
    shapes_only: bool = False,
) -> Arrays:
    """Reads the arrays that the architecture calls for, once all their shapes have been checked.

    With `shapes_only`, it reads only the start state. The rest are zeros that take no memory.
    """
    if architecture.encoder.reads_words and WORD_TABLE not in found:
        raise ModelError(
            f"The options have no char_cnn, so they call for a table of words, {WORD_TABLE}, but "
            f"{source} lacks it. {_REMEDY}"
        )
    stack, with_words = (
        architecture.stack,
        WORD_TABLE if architecture.encoder.reads_words else SOFTMAX[0],
    )
    words = min((*found.get(with_words, ()), 0)[0], MAX_VOCABULARY)
    expected = {array.name: array.shape for array in architecture.arrays(words)}
    start_state = {n: expected.pop(n) for n in list(expected) if n.startswith(START_STATE)}
    groups = {f"{name.partition('/')[0]}/" for name in expected}
    softmaxes: dict[str, Shape] = {}
    for weights, biases in softmax_names(architecture):
        softmaxes |= {weights: (words, stack.projection_dim), biases: (words,)}
    for optional in (
        start_state,
        softmaxes,
        dict(zip(MIX, [(stack.n_layers + 1,), ()], strict=True)),
    ):
        if optional.keys() & found.keys():
            expected |= optional

    for name, shape in expected.items():
        if found.get(name) != shape:
            actual = f"has it as {list(found[name])}" if name in found else "lacks it"
            raise ModelError(
                f"The options call for {name} of shape {list(shape)}, but {source} {actual}. "
                + _REMEDY
            )
    for name in sorted(found.keys() - expected.keys()):
        if name.startswith(("CNN", "RNN", "Transformer_", BACKWARD, *groups)):
            raise ModelError(
                f"{source} has {name} of shape {list(found[name])}, for which the options have "
                f"no place. {_REMEDY}"
            )

    arrays = {}
    for name, shape in expected.items():
        if shapes_only and name not in start_state:
            arrays[name] = np.broadcast_to(np.float32(0), shape)
            continue
        arrays[name] = np.asarray(read(name), np.float32)
        if not np.isfinite(arrays[name]).all():
            raise ModelError(f"{name} in {source} is not finite. Use an earlier or a fresh copy.")
    return arrays
