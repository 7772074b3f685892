"""Describe a model, and say what would run it here."""

from elmo_cli.flags import MODEL_FILES, Flags, Parser, model_files


def add_flags(parser: Parser) -> None:
    parser.add_shared("--model", *MODEL_FILES)
    parser.add_engine_flags()


def run(flags: Flags) -> None:
    from elmo_tf.engines.choice import checked_engine, choose_engine
    from elmo_tf.engines.cores import usable_cores
    from elmo_tf.loaders.handles import open_model
    from elmo_tf.spec.architecture import START_STATE
    from elmo_tf.spec.arrays import MIX, SOFTMAX
    from elmo_tf.spec.parts import WORD_TABLE

    model = open_model(flags.model, shapes_only=True, **model_files(flags))
    architecture = model.architecture
    encoder, stack = architecture.encoder, architecture.stack

    def words(name: str) -> str:
        hint = "" if model.vocabulary else " (name them with --vocab_file)"
        return f"{len(model.arrays[name]):,} words{hint}"

    facts = {
        "format": model.source_format,
        "vectors": f"{stack.n_layers + 1} layers of {2 * stack.projection_dim}",
        "parameters": f"{model.parameters:,}",
        "tokenizer": model.tokenizer,
    }
    if encoder.reads_words:
        facts["word table"] = words(WORD_TABLE)
    if encoder.max_characters:
        facts["bytes read of a token"] = str(encoder.max_characters - 2)
    facts |= {name: fact for name, fact in (encoder.facts() | stack.facts()).items() if fact != ""}
    if architecture.separate_directions:
        facts["directions"] = "share no weights"
    if not architecture.sentence_markers:
        facts["sentence markers"] = "not read"
    facts["softmax"] = words(SOFTMAX[0]) if model.has(SOFTMAX) else "none, so it cannot score"
    if any(array.name.startswith(START_STATE) for array in architecture.arrays()):
        start = (array for name, array in model.arrays.items() if name.startswith(START_STATE))
        facts["start state"] = "primed" if any(array.any() for array in start) else "zero"
    facts["learned mix"] = "yes" if model.has(MIX) else "no"
    engine, reason = choose_engine(
        model, checked_engine(flags.engine, flags.precision), flags.precision
    )
    facts |= {"engine": f"{engine}, as {reason}", "cores": str(usable_cores())}
    for name, value in facts.items():
        print(f"{name + ':':23}{value}")
