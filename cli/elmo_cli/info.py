"""Describe a model."""

from elmo_cli.flags import Flags, Parser, add_model_flags, open_stored_model


def add_flags(parser: Parser) -> None:
    add_model_flags(parser)


def run(flags: Flags) -> None:
    from elmo_tf.formats.stored_model import MIX, SOFTMAX

    model = open_stored_model(flags)
    cnn, lstm = model.architecture.char_cnn, model.architecture.lstm
    softmax = "none, so it cannot score"
    if model.has(SOFTMAX):
        softmax = f"{len(model.arrays[SOFTMAX[0]]):,} words"
        softmax += "" if model.vocabulary else " (name them with --vocab_file)"
    primed = any(a.any() for name, a in model.arrays.items() if name.startswith("start_state/"))
    facts = {
        "vectors": f"{lstm.n_layers + 1} layers of {2 * lstm.projection_dim}",
        "parameters": f"{model.architecture.parameters:,}",
        "tokenizer": model.tokenizer,
        "bytes read of a token": cnn.max_characters_per_token - 2,
        "filters": f"{', '.join(f'{n} of width {w}' for w, n in cnn.filters)}; {cnn.activation}",
        "highway layers": cnn.n_highway,
        "LSTM": f"{lstm.n_layers} x {lstm.dim} cells, output {lstm.projection_dim}",
        "clips": f"cell {lstm.cell_clip or 'none'}, projection {lstm.proj_clip or 'none'}",
        "skip connections": "yes" if lstm.use_skip_connections else "no",
        "softmax": softmax,
        "start state": "primed" if primed else "zero",
        "learned mix": "yes" if model.has(MIX) else "no",
    }
    for name, value in facts.items():
        print(f"{name + ':':23}{value}")
