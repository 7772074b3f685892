"""A whole ELMo as one .onnx file: from `[B, T, max_characters]` ids to the SavedModel's outputs."""

from pathlib import Path

import numpy as np

from elmo_tf.engines.onnx import check_known
from elmo_tf.engines.onnx.encoders import encode
from elmo_tf.engines.onnx.graph import FLOAT, INT32, INT64, Graph, Shape, Value, Values
from elmo_tf.engines.onnx.products import PRODUCTS
from elmo_tf.engines.onnx.stacks import run_stack, start_state
from elmo_tf.engines.prefix_tree import PrefixTree
from elmo_tf.errors import ModelError
from elmo_tf.files.atomic import replacing
from elmo_tf.scoring import softmax
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.spelling import spell
from elmo_tf.text.vocabulary import MARKERS

FORMAT_VERSION = 1
MAX_BYTES = 2**31 - 2**24  # A protocol buffer's limit, less room for the graph.


def write_onnx(model: StoredModel, path: Path, precision: str) -> None:
    architecture = model.architecture
    check_known(architecture)
    if not (width := architecture.encoder.max_characters):
        raise ModelError(
            f"An ONNX file takes bilm-tf's character ids, and this model's "
            f"{architecture.encoder_key} does not read those. Run it with --engine onnx, or export "
            "it as a SavedModel."
        )
    g = Graph()
    ids = g.input("character_ids", INT32, ["batch", "tokens", width])
    is_token = g.ReduceMax(ids, axes=[2], keepdims=0) > np.int32(0)  # [B, T]
    mask = g.Unsqueeze(g.Cast(is_token, to=FLOAT), [2])
    layers = [layer * mask for layer in _layers(model, ids, is_token, precision)]
    elmo = _mixed(model, layers, mask)

    dim = 2 * architecture.stack.projection_dim
    word_dim = dim if architecture.separate_directions else dim // 2
    outputs: dict[str, tuple[Value, Shape]] = {
        "word_emb": (g.Slice(layers[0], [0], [word_dim], [2]), ["batch", "tokens", word_dim])
    }
    for k, layer in enumerate(layers[1:], 1):
        outputs[f"lstm_outputs{k}"] = layer, ["batch", "tokens", dim]
    outputs["elmo"] = elmo, ["batch", "tokens", dim]
    count = g.Max(g.ReduceSum(mask, [1], keepdims=0), 1.0)
    outputs["default"] = g.ReduceSum(elmo, [1], keepdims=0) / count, ["batch", dim]

    if (size := sum(array.nbytes for array in g.constants.values())) > MAX_BYTES:
        raise ModelError(
            f"This model takes {size / 1e9:.1f} GB in {precision}, and one ONNX file holds at most "
            "2.1. In int8 it takes about a quarter of what it does in float32."
        )
    file = g.model(outputs)
    file.model_version = FORMAT_VERSION
    file.metadata_props.add(key="tokenizer", value=model.tokenizer)
    with replacing(path) as partial:
        partial.write_bytes(file.SerializeToString())


def _layers(model: StoredModel, ids: Value, is_token: Value, precision: str) -> Values:
    """Each `[B, T, 2P]`. What they hold at padding has no meaning."""
    g, products, width = (
        ids.graph,
        PRODUCTS[precision],
        model.architecture.encoder.max_characters or 0,
    )
    present = g.Cast(is_token, to=INT64)
    # A last sentence with no tokens gives the loops a turn to take, even in an empty batch.
    lengths = g.Concat(g.ReduceSum(present, [1], keepdims=0), [0], axis=0)
    tokens = g.Compress(g.Flatten(ids, axis=2), g.Reshape(is_token, [-1]), axis=0)
    spellings = g.Concat(spell(MARKERS, width), tokens, axis=0)
    words, _, word_of = g.Unique(g.Cast(spellings, to=INT64), axis=0, outputs=3)
    vectors = encode(model, g.Cast(words, to=INT32), products)  # Each distinct word once.

    def column(values: Value) -> Value:
        return g.Unsqueeze(values, [1])

    # One step is the opening marker's or, in a model that reads none, a spare one at the end.
    steps = g.arange(0, g.ReduceMax(lengths) + 1)
    spare = int(not model.architecture.sentence_markers)
    is_word = steps < column(lengths) if spare else steps > 0
    firsts = column(g.splits(lengths)[:-1]) + len(MARKERS)  # In `spellings`.
    places = g.CumSum(present, 1) * present  # [B, T], from 1.
    halves = []
    for direction, own in enumerate([vectors[0], vectors[-1]]):

        def reading_order(at: Value, lengths: Value, reverse: int = direction) -> Value:
            return (column(lengths) + 1 - at) if reverse else at

        read = g.Where(is_word, firsts + reading_order(steps + spare, lengths) - 1, direction)
        tree = _schedule(word_of, read, steps < column(lengths + 1))
        state = list(map(g.constant, start_state(model, direction)))
        layers, _ = run_stack(model, direction, tree, own, state, products)
        starts = column(g.splits(lengths + 1)[:-2]) - spare
        rows = (starts + reading_order(places, lengths[:-1])) * present
        halves.append([own[word_of[firsts[:-1] + places - 1]], *(layer[rows] for layer in layers)])
    return [g.Concat(*pair, axis=2) for pair in zip(*halves, strict=True)]


def _schedule(word_of: Value, read: Value, is_running: Value) -> PrefixTree[Value]:
    """A node for each token. At step t, sentence b reads `word_of[read[b, t]]` if it is running."""
    g = read.graph
    is_running_at = g.Transpose(is_running)  # [T, B]
    running = g.Cast(is_running_at, to=INT64)
    rows = g.CumSum(running, 1) - 1  # Of each sentence, within a step.
    step_splits = g.splits(g.ReduceSum(running, [1], keepdims=0))

    def where(is_wanted: Value, values: Value) -> Value:
        return g.Compress(values, g.Reshape(is_wanted, [-1]))

    words = word_of[where(is_running_at, g.Transpose(read))]
    return PrefixTree(
        words=words,
        parents=where(is_running_at, g.Concat(rows[:1] * 0, rows[:-1], axis=0)),
        is_last=words < 0,
        step_splits=step_splits,
        node_of_token=where(is_running, g.Transpose(rows) + step_splits[:-1]),
        steps=where(is_running, g.Transpose(g.CumSum(running, 0) - 1)),
    )


def _mixed(model: StoredModel, layers: Values, mask: Value) -> Value:
    """As `ScalarMix`, of layers that are zero at padding."""
    g, dim = mask.graph, 2 * model.architecture.stack.projection_dim

    def mean(x: Value) -> Value:  # In two steps, as one long sum in float32 would drift.
        return g.ReduceSum(g.ReduceSum(x, [2]), [1]) / (
            g.Max(g.ReduceSum(mask, [1]), 1.0) * float(dim)
        )

    scalars, gamma = model.arrays.get(MIX[0], np.zeros(len(layers))), model.arrays.get(MIX[1], 1.0)
    terms = []
    for layer, weight in zip(layers, gamma * softmax(scalars), strict=True):
        if model.mix_layer_norm:
            layer = (layer - mean(layer)) * mask
            layer /= g.Sqrt(mean(layer * layer) + 1e-12)
        terms.append(layer * weight)
    return g.Sum(*terms)
