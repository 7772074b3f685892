"""One direction's stack, run through a tree. Its layers have a row for each token read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elmo_tf.engines.onnx.graph import Value, Values
from elmo_tf.engines.onnx.products import Products, float32_products
from elmo_tf.engines.prefix_tree import PrefixTree
from elmo_tf.spec.architecture import START_STATE
from elmo_tf.spec.parts import LSTMStackOptions, TransformerStackOptions, lstm_prefix
from elmo_tf.spec.stored_model import StoredModel

# Enough for the products to run at full speed, few enough to bound their memory.
NODES_PER_CHUNK = 256
# In the first layer a longer chunk repeats more of its words. int8 is also chosen to save memory.
WORD_NODES_PER_CHUNK, INT8_WORD_NODES_PER_CHUNK = 1024, 512
# A projection this narrow stays float32: rounding its many inputs would cost what it saves.
NARROW_PROJECTION = 128


def start_names(direction: int) -> list[str]:
    return [f"{START_STATE}RNN_{direction}/{kind}" for kind in ("cell", "output")]


def start_state(model: StoredModel, direction: int) -> list[np.ndarray]:
    """Each LSTM's cell and output in turn, with one row. A transformer has no state."""
    options = model.architecture.stack
    if not options.is_recurrent:
        return []
    stored = [
        model.arrays.get(name, np.zeros((options.n_layers, size), np.float32))
        for name, size in zip(
            start_names(direction), [options.dim, options.projection_dim], strict=True
        )
    ]
    return [part[k : k + 1] for k in range(options.n_layers) for part in stored]


def run_stack(model: StoredModel, *arguments: Any) -> tuple[Values, Values]:
    """The layers, and the state in which sentences end, in the order of `tree.is_last`."""
    return STACKS[model.architecture.stack_key](model, model.architecture.stack, *arguments)


def _lstms(
    model: StoredModel,
    options: LSTMStackOptions,
    direction: int,
    tree: PrefixTree[Value],
    word_vectors: Value,
    state: Values,
    products: Products,
) -> tuple[Values, Values]:
    inputs, layers, final = word_vectors, [], []
    for k in range(options.n_layers):
        start = state[2 * k : 2 * k + 2]
        outputs, cells = _lstm(model, options, direction, k, tree, inputs, start, products)
        final += [cells, inputs.graph.Compress(outputs, tree.is_last, axis=0)]
        inputs = outputs + inputs if options.use_skip_connections and k > 0 else outputs
        layers.append(inputs[tree.node_of_token])
    return layers, final


def _lstm(
    model: StoredModel,
    options: LSTMStackOptions,
    direction: int,
    layer: int,
    tree: PrefixTree[Value],
    inputs: Value,
    start: Values,
    products: Products,
) -> Values:
    """Each node's output, and the cells of the last nodes. Layer 0's `inputs` are the words'."""
    g, prefix = inputs.graph, lstm_prefix(direction, layer)
    # A matrix for each gate spares a step the copies that splitting one product would make.
    w_x, w_h = (np.split(half, 4, 1) for half in np.split(model.arrays[f"{prefix}/W_0"], 2))
    b_i, b_j, b_f, b_o = np.split(model.arrays[f"{prefix}/B"], 4)
    input_terms = list(zip(w_x, [b_i, b_j, b_f + 1, b_o], strict=True))
    project = products if options.projection_dim > NARROW_PROJECTION else float32_products

    bound = options.proj_clip if options.dim != options.projection_dim else 1.0  # Of its outputs.
    # Word vectors have none, and nor have the sums that skip connections make.
    input_bound = bound if layer == 1 or (layer and not options.use_skip_connections) else None

    def clipped(x: Value, limit: float | None) -> Value:
        return g.Clip(x, -limit, limit) if limit else x

    def run_chunk(steps: slice, state: Values) -> tuple[Values, Values]:
        splits = tree.step_splits[steps.start : steps.stop + 1]
        nodes = slice(splits[:1], splits[-1:])
        parents, is_last = tree.parents[nodes], tree.is_last[nodes]
        if layer == 0:  # The input product depends on the word alone: once for each is enough.
            words, _, word_of_node = g.Unique(tree.words[nodes], outputs=3)
        from_x = products(inputs[words if layer == 0 else nodes], input_terms, input_bound)

        def step(own: slice, state: Values) -> tuple[Values, Values]:
            cell, output = (part[parents[own]] for part in state)
            rows = word_of_node[own] if layer == 0 else own
            terms = [(w, x[rows]) for w, x in zip(w_h, from_x, strict=True)]
            i, j, f, o = products(output, terms, bound)
            cell = clipped(g.Sigmoid(f) * cell + g.Sigmoid(i) * g.Tanh(j), options.cell_clip)
            output = g.Sigmoid(o) * g.Tanh(cell)
            if options.dim != options.projection_dim:
                (output,) = project(output, [(model.arrays[f"{prefix}/W_P_0"], None)])
                output = clipped(output, options.proj_clip)
            return [output, g.Compress(cell, is_last[own], axis=0)], [cell, output]

        return g.loop(splits - nodes.start, step, state)

    firsts = tree.step_splits[:-1]
    of_words = WORD_NODES_PER_CHUNK if products is float32_products else INT8_WORD_NODES_PER_CHUNK
    chunks = firsts // (of_words if layer == 0 else NODES_PER_CHUNK)
    chunk_splits = g.Concat(g.Unique(chunks, outputs=2)[1], firsts.length(), axis=0)
    return g.loop(chunk_splits, run_chunk, start)[0]


def _transformer(
    model: StoredModel,
    options: TransformerStackOptions,
    direction: int,
    tree: PrefixTree[Value],
    word_vectors: Value,
    state: Values,
    products: Products,
) -> tuple[Values, Values]:
    """`TransformerBlock` has the equations."""
    x = word_vectors[tree.words[tree.node_of_token]]
    g, size, heads, window = x.graph, options.projection_dim, options.n_heads, options.window

    def array(name: str) -> np.ndarray:
        return model.arrays[f"Transformer_{direction}/{name}"]

    def norm(x: Value, name: str) -> Value:
        return g.LayerNormalization(x, array(f"{name}/gain"), array(f"{name}/bias"), epsilon=1e-5)

    def affine(x: Value, block: str, name: str) -> Value:
        return products(x, [(array(f"{block}/W_{name}"), array(f"{block}/b_{name}"))])[0]

    # Queries go in spans of at most a window, counted from the start of their own sentence.
    tokens, is_late = g.arange(0, x.length()), tree.steps > 0
    is_first = g.Equal(g.Mod(tree.steps, window), 0)
    spans = g.Concat(g.Compress(tokens, is_first, axis=0), x.length(), axis=0)
    first_key = g.Where(is_late, tokens - (window - 1), tokens)

    def attend(qkv: Value, distance_bias: np.ndarray) -> Value:
        by_head = g.Reshape(qkv, [-1, 3, heads, size // heads])
        queries, keys, values = (g.Gather(by_head, part, axis=1) for part in range(3))
        hidden = np.full((heads, 1), -1e30)  # For distances outside the window.
        biases = np.concatenate([hidden, distance_bias.T, hidden], axis=1)

        def attend_span(own: slice, _: Values) -> tuple[Values, Values]:
            seen = slice(first_key[own.start], own.stop)
            distances = g.Unsqueeze(tokens[own], [1]) - tokens[seen]
            asking = g.Transpose(queries[own] * (size // heads) ** -0.5, perm=[1, 0, 2])
            logits = asking @ g.Transpose(keys[seen], perm=[1, 2, 0])  # [H, Q, K]
            logits += g.Gather(biases, g.Clip(distances, -1, window) + 1, axis=1)
            attended = g.Softmax(logits) @ g.Transpose(values[seen], perm=[1, 0, 2])
            return [g.Flatten(g.Transpose(attended, perm=[1, 0, 2]))], []

        return g.loop(spans, attend_span)[0][0]

    def feed_forward(x: Value, block: str) -> Value:
        def run_chunk(own: slice, _: Values) -> tuple[Values, Values]:
            hidden = g.Relu(affine(norm(x[own], f"{block}/feed_forward_norm"), block, "widen"))
            return [affine(hidden, block, "narrow")], []

        return g.loop(g.even_splits(x.length(), NODES_PER_CHUNK), run_chunk)[0][0]

    layers = []
    for block in (f"Block{k}" for k in range(options.n_layers)):
        qkv = affine(norm(x, f"{block}/attention_norm"), block, "qkv")
        x += affine(attend(qkv, array(f"{block}/distance_bias")), block, "attended") * size**-0.5
        x += feed_forward(x, block) * options.dim**-0.5
        layers.append(x)
    return [*layers[:-1], norm(x, "top_norm")], []


STACKS: dict[str, Callable[..., Any]] = {"lstm": _lstms, "transformer": _transformer}
