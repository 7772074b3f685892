"""A corpus as its users keep it: files or folders, of sentences or of whole documents."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from elmo_tf.errors import InputError
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.documents import RECORDS_TO_JUDGE, are_documents, documents_of, read_passages
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import Record
from elmo_tf.readers.source import Source
from elmo_tf.readers.text_files import TextFiles


class Corpus(TextFiles):
    """Files of documents or wrapped lines are split into sentences. With a `language`, all are."""

    def __init__(
        self,
        paths: FilePath | Sequence[FilePath],
        options: ReadOptions | None = None,
        language: str | None = None,
    ) -> None:
        named = [paths] if isinstance(paths, FilePath) else paths
        super().__init__([file for path in named for file in _files_in(path)], options)
        self.name, self._language = ", ".join(map(str, named)), language

    def records(self) -> Iterator[tuple[FilePath, Record]]:
        for path in self.paths:
            for passage in read_passages(Source(path, self.options), self._language_of(path)):
                if passage.record.tokens:
                    yield path, passage.record

    def _language_of(self, path: FilePath) -> str | None:
        """`None` if each record is a sentence."""
        if self._language:
            return self._language
        head = itertools.islice(documents_of(Source(path, self.options)), RECORDS_TO_JUDGE)
        texts = [text for _, _, text in head if isinstance(text, str)]
        return "en" if are_documents(texts, "en") else None


def _files_in(path: FilePath) -> Sequence[FilePath]:
    """The file itself, or all that a folder holds at any depth, but for what is hidden."""
    if not Path(path).is_dir():
        return [path]
    files = [
        file
        for file in sorted(Path(path).rglob("*"))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"The folder {path} holds no files. Name a file of text, or its folder.")
    return files
