"""The flags of `elmo-tf train`, and its files: sentences, or documents split into theirs."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_tf.errors import refuse_unused
from elmo_tf.files.streams import peek
from elmo_tf.readers.documents import RECORDS_TO_JUDGE, are_documents, documents_of
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Place, Source, tokenize
from elmo_tf.readers.text_files import TextFiles
from elmo_tf.text.sentences import split_sentences
from elmo_tf.text.tokenizers import Tokenizer
from elmo_training.recipe import Recipe, refuse_overrides


class CorpusFiles:
    """Iterating gives each sentence's tokens. Unless told, it splits each file of documents."""

    def __init__(
        self, paths: list[str], options: ReadOptions, split: bool | None, language: str
    ) -> None:
        self.paths, self._options, self._split, self._language = paths, options, split, language

    def __iter__(self) -> Iterator[list[str]]:
        for path in self.paths:
            if self._split is False:
                yield from TextFiles(path, self._options, single_pass=True)
            else:
                sentences = self._sentences_in(Source(path, self._options))
                yield from filter(None, tokenize(sentences, self._options))

    def _sentences_in(self, source: Source) -> Iterator[tuple[Place, str | list[str]]]:
        head, records = peek(documents_of(source), RECORDS_TO_JUDGE)
        texts = [text for _, _, text in head if isinstance(text, str)]
        split = self._split or are_documents(texts, self._language)
        for place, _, text in records:
            if not isinstance(text, str):
                refuse_unused({"--split-sentences": self._split}, f"on the tokens of {source.name}")
                yield place, text
            elif split:
                yield from ((place, span.text) for span in split_sentences(text, self._language))
            else:
                yield place, text

    def fingerprint(self) -> str | None:
        """Changes whenever the sentences may have."""
        of_files = TextFiles(self.paths, self._options, single_pass=True).fingerprint()
        if of_files is None or self._split is False:
            return of_files
        return f"{of_files} split={self._split} language={self._language}"


@dataclasses.dataclass(frozen=True)
class Job:
    """What `elmo-tf train` was asked to do."""

    files: list[str]
    output: Path
    config: str | None = None
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    parent: str | None = None
    vocab_file: str | None = None
    dev_file: str | None = None
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)  # But for its tokenizer.
    checkpoint_seconds: float = 600
    max_minutes: float = math.inf
    split_sentences: bool | None = None  # By default, in each file that clearly holds documents.
    language: str | None = None
    vectors: str | None = None  # A file of word vectors to start from.
    vectors_encoding: str = "utf-8"

    def text_of(self, paths: list[str], tokenizer: Tokenizer) -> CorpusFiles:
        reading = dataclasses.replace(self.reading, tokenizer=tokenizer)
        return CorpusFiles(paths, reading, self.split_sentences, self.language or "en")

    def refuse_unused_flags(self, recipe: Recipe) -> None:
        for holds, unused, circumstance in [
            (recipe.optimizer == "adagrad", ["warmup_steps", "weight_decay"], "with Adagrad"),
            (recipe.max_steps, ["n_epochs"], "with --max-steps"),
            (self.vocab_file, ["n_tokens_vocab"], "with --vocab-file"),
            (not recipe.sample_softmax, ["n_negative_samples_batch"], "without sample_softmax"),
            (not self.vectors, ["fit_steps"], "without --vectors"),
        ]:
            if holds:
                refuse_overrides(self.overrides, unused, circumstance)
        if self.parent:
            refuse_unused({"--vectors": self.vectors}, "with --from, which keeps a model's weights")
        if self.split_sentences is False:
            refuse_unused({"--language": self.language}, "with --no-split-sentences")
        refuse_unused({"--id-column": self.reading.id_column}, "on training")
        check_options_apply(self.reading, filter(None, [*self.files, self.dev_file]))
