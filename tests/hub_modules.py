"""Writes small TensorFlow 1 Hub modules, with other names and other ops than DeepPavlov's."""

import contextlib
import tarfile

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.numpy_elmo import spell
from tests.support import DATA

v1 = tf.compat.v1
RECORDED = DATA / "hub-module"  # DeepPavlov's exporter wrote it, and TensorFlow 1.15 ran it.
ARCHIVE = RECORDED / "module.tar.gz"


def unpacked(folder):
    with tarfile.open(ARCHIVE) as tar:
        tar.extractall(folder, filter="data")
    return folder


@contextlib.contextmanager
def edited_graph(folder):
    """Yields the module's MetaGraphDef and its nodes by name, then writes it back."""
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    yield saved.meta_graphs[0], {node.name: node for node in saved.meta_graphs[0].graph_def.node}
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())


def rewrite_variables(module, change):
    prefix = str(module / "variables" / "variables")
    reader = tf.train.load_checkpoint(prefix)
    names = list(reader.get_variable_to_shape_map())
    arrays = [tf.constant(change(name, reader.get_tensor(name))) for name in names]
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=arrays
    )


def like_googles(module):
    """Changes the recorded module to read no <S> and </S>, with a table of 261 characters."""
    wrapping = "map_fn2get_sen_ids/while/sentence_tagging_and_padding_preprocessor"
    bypassed = {f"{wrapping}/concat2bos_sen_eos": 1, f"{wrapping}/add": 0}  # It adds 1 to the ids.
    # These take the markers off the outputs and their lengths.
    bypassed |= {f"strided_slice_{k}": 0 for k in range(2, 10)}
    bypassed |= dict.fromkeys(("sub", "sub_1", "sub_2", "sub_3", "sub_4"), 0)
    with edited_graph(module) as (_, nodes):
        for name, operand in bypassed.items():
            node, dtype = nodes[name], nodes[name].attr["T"].type
            node.op, node.input[:] = "Identity", [node.input[operand]]
            node.attr.clear()
            node.attr["T"].type = dtype
        nodes["bilm/char_embed"].attr["shape"].shape.dim[0].size = 261
    rewrite_variables(module, lambda name, array: array[1:] if "char_embed" in name else array)
    return module


def write_module(folder, options, weights, scalars, gamma):
    """Its variables' names say nothing, its table has no row for padding, and it has no state."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            arrays = weights | {"w": np.float32(scalars), "gamma": np.float32(gamma)}
            variables = {name: tf.Variable(arrays[name], name="v") for name in sorted(arrays)}
            tokens, lengths = (
                v1.placeholder("string", [None, None]),
                v1.placeholder("int32", [None]),
            )
            layers = _layers(options, variables, tokens, lengths)
            shares = tf.unstack(tf.nn.softmax(variables["w"]))
            mixed = variables["gamma"] * sum(s * h for s, h in zip(shares, layers, strict=True))
            signature = v1.saved_model.predict_signature_def(
                {"tokens": tokens, "sequence_len": lengths}, {"elmo": mixed}
            )
            session.run(v1.global_variables_initializer())
            builder = v1.saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(session, [], {"tokens": signature})
            builder.save()
    finally:
        v1.enable_control_flow_v2()
    (folder / "tfhub_module.pb").write_bytes(b"\x08\x03")
    return folder


def _layers(options, variables, tokens, lengths):
    cnn, lstm = options["char_cnn"], options["lstm"]
    width = cnn["max_characters_per_token"]

    def token_ids(token):
        body = tf.cast(tf.io.decode_raw(token, tf.uint8), tf.int32)[: width - 2]
        return tf.concat([[258], body, [259], tf.fill([width], 260)], 0)[:width]

    def after(marker, ids):
        return tf.concat([tf.tile([[spell(marker, width)]], [tf.shape(ids)[0], 1, 1]), ids], 1)

    ids = tf.map_fn(token_ids, tf.reshape(tokens, [-1]), fn_output_signature=tf.int32)
    ids = tf.reshape(ids, [tf.shape(tokens)[0], -1, width])
    ids = after("</S>", tf.reverse_sequence(ids, lengths, 1))
    ids = after("<S>", tf.reverse_sequence(ids, lengths + 1, 1))
    x = _encode(cnn, variables, ids)
    x = tf.reshape(x, [tf.shape(ids)[0], -1, lstm["projection_dim"]])

    forward, backward = [x], [tf.reverse_sequence(x, lengths + 2, 1)]
    for direction, stack in reversed(list(enumerate([forward, backward]))):
        for k in range(lstm.get("n_layers", 1)):
            prefix = f"RNN_{direction}/RNN/MultiRNNCell/Cell{k}/LSTMCell/"
            own = {n.removeprefix(prefix): v for n, v in variables.items() if prefix in n}
            stack.append(_lstm(lstm, own, stack[-1], k and lstm.get("use_skip_connections")))
    return [
        tf.concat([f, tf.reverse_sequence(b, lengths + 2, 1)], -1)[:, 1:-1]
        for f, b in zip(forward, backward, strict=True)
    ]


def _encode(cnn, variables, ids):
    def affine(x, name):
        return tf.matmul(x, variables[name.format("W")]) + variables[name.format("b")]

    embedded, features = tf.gather(variables["char_embed"], ids), []
    for k, (width, count) in enumerate(cnn["filters"]):
        x = tf.nn.conv2d(embedded, variables[f"CNN/W_cnn_{k}"], 1, "VALID")
        x = getattr(tf.nn, cnn["activation"])(tf.nn.bias_add(x, variables[f"CNN/b_cnn_{k}"]))
        x = tf.nn.max_pool2d(x, [1, cnn["max_characters_per_token"] - width + 1], 1, "VALID")
        features.append(tf.reshape(x, [-1, count]))
    x = tf.concat(features, 1)
    for k in range(cnn.get("n_highway", 0)):
        transformed = tf.nn.relu(affine(x, f"CNN_high_{k}/{{}}_transform"))
        carry = tf.sigmoid(affine(x, f"CNN_high_{k}/{{}}_carry"))
        x = carry * transformed + (1 - carry) * x
    return affine(x, "CNN_proj/{}_proj") if "CNN_proj/W_proj" in variables else x


def _lstm(lstm, variables, inputs, skips):
    def clip(x, limit):
        return tf.raw_ops.ClipByValue(t=x, clip_value_min=-limit, clip_value_max=limit)

    def step(previous, x):
        c, h, _ = previous
        gates = tf.matmul(tf.concat([x, h], 1), variables["W_0"]) + variables["B"]
        i, j, f, o = tf.split(gates, 4, 1)
        c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
        c = clip(c, lstm["cell_clip"]) if lstm.get("cell_clip") else c
        h = tf.sigmoid(o) * tf.tanh(c)
        if "W_P_0" in variables:
            h = tf.matmul(h, variables["W_P_0"])
            h = clip(h, lstm["proj_clip"]) if lstm.get("proj_clip") else h
        return c, h, h + x if skips else h

    sizes = lstm["dim"], lstm["projection_dim"], lstm["projection_dim"]
    start = tuple(tf.zeros([tf.shape(inputs)[0], size]) for size in sizes)
    return tf.transpose(tf.scan(step, tf.transpose(inputs, [1, 0, 2]), start)[2], [1, 0, 2])
