"""Write a biLM, or a .keras model around one, as a SavedModel to serve, or as an ONNX file."""

from elmo_cli.flags import (
    Flags,
    Parser,
    add_model_flags,
    add_precision_flag,
    add_tokenizer_flag,
    model_files,
    number,
    open_stored_model,
)
from elmo_cli.outputs import add_overwrite_flag
from elmo_serving.limits import DEFAULT_MAX_TOKENS


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("base_dir", help="the folder of a SavedModel's numbered versions, or a new .onnx file")
    add_model_flags(parser)
    add_tokenizer_flag(parser)
    add_precision_flag(parser, "int8")
    add("--raw-text", action="store_true", help="add a signature that tokenises prose")
    add(
        "--max-tokens",
        type=number(int, 1),
        metavar="N",
        help=f"longer rows are cut (default: {DEFAULT_MAX_TOKENS}; for a .keras model, none is)",
    )
    add(
        "--archive",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="also write the tar that a Hub server hands out (default: BASE_DIR/VERSION.tar.gz)",
    )
    add_overwrite_flag(parser)


def run(flags: Flags) -> None:
    from elmo_serving import export
    from elmo_serving.exporting import check_new_files

    inputs = flags.model, *model_files(flags).values()
    check_new_files(flags.base_dir, flags.archive, inputs, flags.overwrite)
    version = export(
        open_stored_model(flags) if any(model_files(flags).values()) else flags.model,
        flags.base_dir,
        tokenizer=flags.tokenizer,
        precision=flags.precision,
        raw_text=flags.raw_text,
        max_tokens=flags.max_tokens,
        archive=flags.archive,
        overwrite=flags.overwrite,
    )
    print(version)
