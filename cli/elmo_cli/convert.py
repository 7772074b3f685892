"""Write any model as a folder with options.json and weights.hdf5."""

import sys

from elmo_cli.flags import MODEL_FILES, Flags, Parser, open_stored_model


def add_flags(parser: Parser) -> None:
    parser.add_argument("model", metavar="source", nargs="?", help="anything that --model takes")
    parser.add_argument("folder", help="a new or empty folder")
    parser.add_shared(*MODEL_FILES, "--tokenizer")
    parser.add_argument(
        "--half-softmax", action="store_true", help="round the softmax to float16, to save space"
    )


def run(flags: Flags) -> None:
    from elmo_tf.errors import InputError, refuse_unused
    from elmo_tf.outputs.model_folder import write_model_folder
    from elmo_tf.spec.arrays import SOFTMAX, softmax_names

    if not (flags.model or flags.options_file or flags.weight_file):
        raise InputError("Name a source and a folder, such as: elmo-tf convert model.zip model")
    model = open_stored_model(flags)
    _ = model.table_words  # A word table without its words would be written, but never load.
    if not model.has(SOFTMAX):
        refuse_unused({"--half-softmax": flags.half_softmax}, "on a model without a softmax")
    if flags.half_softmax:
        for weights, _ in softmax_names(model.architecture):
            model.arrays[weights] = model.arrays[weights].astype("float16")
    write_model_folder(model, flags.folder)
    print(f"Wrote {flags.folder}", file=sys.stderr)
