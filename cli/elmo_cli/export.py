"""Write a model as the next version of a SavedModel, for TF-Serving and TF Hub paths."""

from elmo_cli.flags import (
    Flags,
    Parser,
    add_model_flags,
    add_precision_flag,
    add_tokenizer_flag,
    number,
    open_stored_model,
)
from elmo_serving.limits import DEFAULT_MAX_TOKENS


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("base_dir", help="the folder of numbered versions")
    add_model_flags(parser)
    add_tokenizer_flag(parser)
    add_precision_flag(parser)
    add("--raw-text", action="store_true", help="add a signature that tokenises prose")
    add(
        "--max-tokens",
        type=number(int, 1),
        default=DEFAULT_MAX_TOKENS,
        metavar="N",
        help="of a row (default: %(default)s)",
    )
    add(
        "--archive",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="also write the tar that a Hub server hands out (default: BASE_DIR/VERSION.tar.gz)",
    )


def run(flags: Flags) -> None:
    from elmo_serving import export

    version = export(
        open_stored_model(flags),
        flags.base_dir,
        precision=flags.precision,
        raw_text=flags.raw_text,
        max_tokens=flags.max_tokens,
        archive=flags.archive,
    )
    print(version)
