"""ELMo written the slow, obvious way: a word at a time, a step at a time, in float64."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def clip(x, limit):
    return x if limit is None else np.clip(x, -limit, limit)


def spell(token, width):
    body = {"<S>": [256], "</S>": [257]}.get(token) or list(token.encode()[: width - 2])
    return [258, *body, 259] + [260] * (width - 2 - len(body))


def encode_token(options, weights, token):
    cnn = options["char_cnn"]
    embedded = weights["char_embed"][spell(token, cnn["max_characters_per_token"])].astype(float)
    features = []
    for index, (width, _) in enumerate(cnn["filters"]):
        kernel, bias = weights[f"CNN/W_cnn_{index}"][0], weights[f"CNN/b_cnn_{index}"]
        windows = [embedded[at : at + width] for at in range(len(embedded) - width + 1)]
        features.extend(np.einsum("pwe,wec->pc", windows, kernel).max(axis=0) + bias)
    x = np.tanh(features) if cnn["activation"] == "tanh" else np.maximum(features, 0)
    for index in range(cnn.get("n_highway", 0)):
        carry, transform = (
            x @ weights[f"CNN_high_{index}/W_{part}"] + weights[f"CNN_high_{index}/b_{part}"]
            for part in ("carry", "transform")
        )
        x = sigmoid(carry) * np.maximum(transform, 0) + (1 - sigmoid(carry)) * x
    if "CNN_proj/W_proj" in weights:
        x = x @ weights["CNN_proj/W_proj"] + weights["CNN_proj/b_proj"]
    return x


def run_direction(options, weights, direction, inputs, state=None):
    """`state` gives each layer's `(c, h)` to start from, and is left with those at the end."""
    lstm, layers, state = options["lstm"], [], {} if state is None else state
    for layer in range(lstm.get("n_layers", 1)):
        prefix = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
        c, h = state.get(layer, (np.zeros(lstm["dim"]), np.zeros(lstm["projection_dim"])))
        outputs = []
        for x in inputs:
            gates = np.concatenate([x, h]) @ weights[f"{prefix}/W_0"] + weights[f"{prefix}/B"]
            i, j, f, o = np.split(gates, 4)
            c = clip(sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j), lstm.get("cell_clip"))
            h = sigmoid(o) * np.tanh(c)
            if f"{prefix}/W_P_0" in weights:
                h = clip(h @ weights[f"{prefix}/W_P_0"], lstm.get("proj_clip"))
            outputs.append(h + x if layer and lstm.get("use_skip_connections") else h)
        state[layer] = c, h
        layers.append(inputs := np.array(outputs))
    return layers


def layers(options, weights, tokens, markers=True):
    """`[layers, tokens, dim]` of one sentence."""
    tokens = ["<S>", *tokens, "</S>"] if markers else tokens
    x = np.array([encode_token(options, weights, token) for token in tokens])
    forward = [x, *run_direction(options, weights, 0, x)]
    backward = [x, *(layer[::-1] for layer in run_direction(options, weights, 1, x[::-1]))]
    return np.concatenate([forward, backward], axis=-1)[:, slice(1, -1) if markers else slice(None)]


def random_weights(options, seed=0, words=0):
    """Large enough that the clips bind. With `words`, a softmax as well."""
    cnn, lstm = options["char_cnn"], options["lstm"]
    embedding, cells, size = cnn["embedding"]["dim"], lstm["dim"], lstm["projection_dim"]
    features = sum(count for _, count in cnn["filters"])
    shapes = {"char_embed": (261, embedding)}
    for i, (width, count) in enumerate(cnn["filters"]):
        shapes |= {f"CNN/W_cnn_{i}": (1, width, embedding, count), f"CNN/b_cnn_{i}": (count,)}
    for i in range(cnn.get("n_highway", 0)):
        for part in ("carry", "transform"):
            shapes[f"CNN_high_{i}/W_{part}"] = (features, features)
            shapes[f"CNN_high_{i}/b_{part}"] = (features,)
    if features != size:
        shapes |= {"CNN_proj/W_proj": (features, size), "CNN_proj/b_proj": (size,)}
    for direction in (0, 1):
        for layer in range(lstm.get("n_layers", 1)):
            prefix = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
            shapes |= {f"{prefix}/W_0": (2 * size, 4 * cells), f"{prefix}/B": (4 * cells,)}
            if cells != size:
                shapes[f"{prefix}/W_P_0"] = (cells, size)
    if words:
        shapes |= {"softmax/W": (words, size), "softmax/b": (words,)}
    random = np.random.default_rng(seed)
    return {name: random.normal(0, 0.4, shape).astype("float32") for name, shape in shapes.items()}
