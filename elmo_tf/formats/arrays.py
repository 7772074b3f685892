"""The arrays that an architecture calls for, under bilm-tf's names where it has them."""

from collections.abc import Callable, Iterator

import numpy as np

from elmo_tf.config import Architecture, LSTMOptions, TransformerOptions
from elmo_tf.errors import ModelError
from elmo_tf.variants.transformer_block import kernel_shapes

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]
Shapes = Iterator[tuple[str, Shape]]

WORD_TABLE = "embedding"
BACKWARD = "backward/"  # Before the names of a backward direction's own token encoder.
SOFTMAX = "softmax/W", "softmax/b"
BACKWARD_SOFTMAX = "softmax/backward/W", "softmax/backward/b"
MIX = "mix/scalars", "mix/gamma"
MAX_VOCABULARY = 20_000_000
_REMEDY = "The options and the weights belong to different models; use the pair made together."


def lstm_prefix(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


def softmax_names(architecture: Architecture) -> list[tuple[str, str]]:
    """The weights and biases of the one softmax, or of each direction's."""
    return [SOFTMAX, BACKWARD_SOFTMAX] if architecture.separate_directions else [SOFTMAX]


def bilm_shapes(architecture: Architecture, words: int) -> Shapes:
    """`words` is the length of the word table, if there is one."""
    for prefix in ("", BACKWARD) if architecture.separate_directions else ("",):
        yield from ((prefix + name, shape) for name, shape in _encoder(architecture, words))
    stack = architecture.stack
    for direction in (0, 1):
        if isinstance(stack, TransformerOptions):
            yield from _transformer(stack, direction)
        else:
            yield from _lstms(stack, direction)


def start_state_shapes(architecture: Architecture) -> Shapes:
    if lstm := architecture.lstm:
        for direction in (0, 1):
            yield f"start_state/RNN_{direction}/cell", (lstm.n_layers, lstm.dim)
            yield f"start_state/RNN_{direction}/output", (lstm.n_layers, lstm.projection_dim)


def _encoder(architecture: Architecture, words: int) -> Shapes:
    characters, size = architecture.characters, architecture.stack.projection_dim
    if characters is None:
        yield WORD_TABLE, (words, size)
        return
    embedding, features = characters.embedding.dim, characters.features
    yield "char_embed", (261, embedding)
    if cnn := architecture.char_cnn:
        for index, (width, count) in enumerate(cnn.filters):
            yield f"CNN/W_cnn_{index}", (1, width, embedding, count)
            yield f"CNN/b_cnn_{index}", (count,)
    if lstm := architecture.char_lstm:
        for direction in (0, 1):
            yield f"char_lstm_{direction}/W_x", (embedding, 4 * lstm.dim)
            yield f"char_lstm_{direction}/W_h", (lstm.dim, 4 * lstm.dim)
            yield f"char_lstm_{direction}/B", (4 * lstm.dim,)
    for index in range(characters.n_highway):
        for part in ("carry", "transform"):
            yield f"CNN_high_{index}/W_{part}", (features, features)
            yield f"CNN_high_{index}/b_{part}", (features,)
    if features != size:
        yield "CNN_proj/W_proj", (features, size)
        yield "CNN_proj/b_proj", (size,)


def _lstms(lstm: LSTMOptions, direction: int) -> Shapes:
    size = lstm.projection_dim
    for prefix in (lstm_prefix(direction, layer) for layer in range(lstm.n_layers)):
        yield f"{prefix}/W_0", (2 * size, 4 * lstm.dim)
        yield f"{prefix}/B", (4 * lstm.dim,)
        if lstm.dim != size:
            yield f"{prefix}/W_P_0", (lstm.dim, size)


def _transformer(transformer: TransformerOptions, direction: int) -> Shapes:
    size, norms = transformer.projection_dim, [f"Transformer_{direction}/top_norm"]
    for prefix in (f"Transformer_{direction}/Block{k}" for k in range(transformer.n_layers)):
        norms += [f"{prefix}/attention_norm", f"{prefix}/feed_forward_norm"]
        yield f"{prefix}/distance_bias", (transformer.window, transformer.n_heads)
        for name, shape in kernel_shapes(size, transformer.dim).items():
            yield f"{prefix}/W_{name}", shape
            yield f"{prefix}/b_{name}", shape[1:]
    yield from ((f"{norm}/{part}", (size,)) for norm in norms for part in ("gain", "bias"))


def read_checked_arrays(
    architecture: Architecture,
    found: dict[str, Shape],
    read: Callable[[str], np.ndarray],
    source: object,
) -> Arrays:
    """Reads the arrays that the architecture calls for, once all their shapes have been checked."""
    if architecture.reads_words and WORD_TABLE not in found:
        raise ModelError(
            f"The options have no char_cnn, so they call for a table of words, {WORD_TABLE}, but "
            f"{source} lacks it. {_REMEDY}"
        )
    stack, with_words = architecture.stack, WORD_TABLE if architecture.reads_words else SOFTMAX[0]
    words = min((*found.get(with_words, ()), 0)[0], MAX_VOCABULARY)
    expected = dict(bilm_shapes(architecture, words))
    softmaxes: dict[str, Shape] = {}
    for weights, biases in softmax_names(architecture):
        softmaxes |= {weights: (words, stack.projection_dim), biases: (words,)}
    for optional in (
        dict(start_state_shapes(architecture)),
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
        if name.startswith(("CNN", "RNN", "Transformer_", BACKWARD)):
            raise ModelError(
                f"{source} has {name} of shape {list(found[name])}, for which the options have "
                f"no place. {_REMEDY}"
            )

    arrays = {name: np.asarray(read(name), np.float32) for name in expected}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ModelError(f"{name} in {source} is not finite. Use an earlier or a fresh copy.")
    return arrays
