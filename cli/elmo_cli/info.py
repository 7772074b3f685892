"""Describe a model."""

from typing import Any

from elmo_cli.flags import Flags, Parser, add_model_flags, open_stored_model


def add_flags(parser: Parser) -> None:
    add_model_flags(parser)


def run(flags: Flags) -> None:
    from elmo_tf.formats.arrays import MIX, SOFTMAX, WORD_TABLE

    model = open_stored_model(flags)
    architecture, stack = model.architecture, model.architecture.stack

    def words(name: str) -> str:
        hint = "" if model.vocabulary else " (name them with --vocab_file)"
        return f"{len(model.arrays[name]):,} words{hint}"

    facts = {
        "vectors": f"{stack.n_layers + 1} layers of {2 * stack.projection_dim}",
        "parameters": f"{model.parameters:,}",
        "tokenizer": model.tokenizer,
    }
    if architecture.reads_words:
        facts["word table"] = words(WORD_TABLE)
    facts |= _character_facts(architecture) | _stack_facts(architecture)
    if architecture.separate_directions:
        facts["directions"] = "share no weights"
    facts["softmax"] = words(SOFTMAX[0]) if model.has(SOFTMAX) else "none, so it cannot score"
    if architecture.lstm:
        start = (array for name, array in model.arrays.items() if name.startswith("start_state/"))
        facts["start state"] = "primed" if any(array.any() for array in start) else "zero"
    facts["learned mix"] = "yes" if model.has(MIX) else "no"
    for name, value in facts.items():
        print(f"{name + ':':23}{value}")


def _character_facts(architecture: Any) -> dict[str, Any]:
    if not (characters := architecture.characters):
        return {}
    facts = {"bytes read of a token": characters.max_characters_per_token - 2}
    if cnn := architecture.char_cnn:
        filters = ", ".join(f"{count} of width {width}" for width, count in cnn.filters)
        facts["filters"] = f"{filters}; {cnn.activation}"
    else:
        facts["character BiLSTM"] = f"2 x {characters.dim} cells"
    return facts | {"highway layers": characters.n_highway}


def _stack_facts(architecture: Any) -> dict[str, Any]:
    stack = architecture.stack
    if architecture.transformer:
        return {
            "transformer": f"{stack.n_layers} x {stack.dim} units, output {stack.projection_dim}",
            "attention": f"{stack.n_heads} heads over {stack.window} tokens",
        }
    return {
        "LSTM": f"{stack.n_layers} x {stack.dim} cells, output {stack.projection_dim}",
        "clips": f"cell {stack.cell_clip or 'none'}, projection {stack.proj_clip or 'none'}",
        "skip connections": "yes" if stack.use_skip_connections else "no",
    }
