"""The flag of every command that writes a file."""

from elmo_cli.flags import Parser


def add_overwrite_flag(parser: Parser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that is not an earlier output"
    )
