"""A corpus: several files that are read in one way."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath, display_name
from elmo_tf.readers.formats import format_of
from elmo_tf.readers.read_options import FLAG_NAMES, ReadOptions
from elmo_tf.readers.records import Record, read_records


class TextFiles:
    """Iterating gives each sentence's tokens, streamed anew on every pass, without empty ones.

    Pipes and standard input are refused, unless the caller needs only a `single_pass`.
    """

    def __init__(
        self,
        paths: FilePath | Sequence[FilePath],
        options: ReadOptions | None = None,
        single_pass: bool = False,
    ) -> None:
        self.paths = [paths] if isinstance(paths, FilePath) else list(paths)
        self.options = options or ReadOptions()
        for path in [] if single_pass else self.paths:
            if path != "-" and not os.path.exists(path):
                raise InputError(f"Cannot read {path}: No such file or directory.")
            if not os.path.isfile(path):
                raise InputError(
                    f"The text may be read more than once, so name plain or compressed files. "
                    f"That rules out {display_name(path)}."
                )

    def __iter__(self) -> Iterator[list[str]]:
        return (record.tokens for _, record in self.records())

    def records(self) -> Iterator[tuple[FilePath, Record]]:
        """The same sentences, each with its file."""
        for path in self.paths:
            for record in read_records(path, self.options):
                if record.tokens:
                    yield path, record

    def check_all_are_there(self) -> None:
        for path in self.paths:  # Not after hours spent on the files before it.
            if path != "-" and (not os.access(path, os.R_OK) or Path(path).is_dir()):
                raise InputError(
                    f"Cannot read {path}: it is missing, a folder, or not yours to read."
                )

    def fingerprint(self) -> str | None:
        """Changes whenever the sentences may have. A pipe has none, as it can be read only once."""
        self.check_all_are_there()
        # Options left at their defaults add nothing, so a new one does not outdate stored corpora.
        options = self.options
        chosen = [
            f"{name}={getattr(options, name)}"
            for name in FLAG_NAMES
            if name not in ("tokenizer", "encoding", "input_format")
            and getattr(options, name) != getattr(ReadOptions, name)
        ]
        digest = hashlib.sha256(" ".join([options.tokenizer, options.encoding, *chosen]).encode())
        for path in self.paths:
            if path == "-" or not Path(path).is_file():
                return None
            with open(path, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
            digest.update(format_of(path, options.input_format).encode())
        return digest.hexdigest()
