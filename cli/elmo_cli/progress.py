"""The progress bar of the commands that read a file of sentences."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from elmo_cli.flags import Flags

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], flags: Flags) -> Iterable[Item]:
    # The delay keeps a quick run, and a quick error, free of any bar.
    seconds = 0.2 if sys.stderr.isatty() and not flags.file_friendly_logging else 10
    return tqdm(items, unit=" sentences", mininterval=seconds, delay=seconds, smoothing=0)
