"""The text that an analysis reads, and the place that it writes to."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from elmo_tf.errors import InputError
from elmo_tf.formats.handles import Handle
from elmo_tf.formats.hdf5 import holds_weights
from elmo_tf.formats.paths import local_path
from elmo_tf.text.lines import display_name
from elmo_tf.text.records import read_records
from elmo_tf.text.tokenizers import Tokenizer


@dataclasses.dataclass
class TextFiles:
    """Each sentence's tokens, streamed anew on every pass. Blank lines are skipped."""

    paths: Sequence[Handle]
    tokenizer: Tokenizer = "whitespace"
    text_format: str = "auto"
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if isinstance(self.paths, Handle):
            self.paths = [self.paths]
        self.paths = list(self.paths)
        for path in self.paths:
            if path != "-" and not os.path.exists(path):
                raise InputError(f"Cannot read {path}: No such file or directory.")
            if not os.path.isfile(path):
                raise InputError(
                    f"The text may be read more than once, so name plain or compressed files. "
                    f"That rules out {display_name(path)}."
                )

    def __iter__(self) -> Iterator[list[str]]:
        for path in self.paths:
            records = read_records(path, self.tokenizer, self.text_format, self.encoding, False)
            yield from (record.tokens for record in records if record.tokens)


def checked_output(path: Handle, inputs: Iterable[Handle | None]) -> Path:
    """Refuses a bad place for a file before the work is done, not after."""
    target = local_path(path)
    for source in filter(None, inputs):
        with contextlib.suppress(OSError):
            if os.path.samefile(os.path.expanduser(source), target):
                raise InputError(f"The output would overwrite {source}. Choose another name.")
    if path == "-" or (os.path.exists(target) and not target.is_file()):
        raise InputError(f"{path} is not a plain file. Name one for the output.")
    if holds_weights(target):
        raise InputError(f"{path} holds a model's weights. Choose another name for the output.")
    folder = next(parent for parent in target.resolve().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    return target
