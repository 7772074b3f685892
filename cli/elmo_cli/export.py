"""Write a biLM, or a .keras model around one, as a SavedModel to serve, or as an ONNX file."""

from elmo_cli.flags import (
    MODEL_FILES,
    Flags,
    Parser,
    model_files,
    number,
    open_stored_model,
    values_of,
)
from elmo_serving.limits import DEFAULT_MAX_TOKENS, MAX_POSITIONS


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("base_dir", help="the folder of a SavedModel's numbered versions, or a new .onnx file")
    parser.add_shared("--model", *MODEL_FILES, "--tokenizer")
    parser.add_precision_flag("int8")
    add("--raw-text", action="store_true", help="add a signature that tokenises prose")
    add(
        "--max-tokens",
        type=number(int, 1),
        metavar="N",
        help=f"of a row (default: {DEFAULT_MAX_TOKENS}; for a .keras model, {MAX_POSITIONS})",
    )
    add(
        "--truncate", action="store_true", help="cut a longer row, in place of refusing its request"
    )
    add(
        "--archive",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="also write the tar that a Hub server hands out (default: BASE_DIR/VERSION.tar.gz)",
    )
    parser.add_shared("--overwrite")


def run(flags: Flags) -> None:
    from elmo_serving import export
    from elmo_serving.exports.exporting import check_new_files

    inputs = flags.model, *model_files(flags).values()
    check_new_files(flags.base_dir, flags.archive, inputs, flags.overwrite)
    model = open_stored_model(flags) if any(model_files(flags).values()) else flags.model
    names = "tokenizer", "precision", "raw_text", "max_tokens", "truncate", "archive", "overwrite"
    print(export(model, flags.base_dir, **values_of(flags, *names)))
