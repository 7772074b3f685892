"""The files and flags of `elmo-tf train`."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from elmo_tf.errors import refuse_unused
from elmo_tf.readers.format_options import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.text.tokenizers import Tokenizer
from elmo_training.corpus_files import CorpusFiles
from elmo_training.recipe import Recipe, refuse_overrides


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

    def text_of(self, paths: list[str], tokenizer: Tokenizer) -> CorpusFiles:
        reading = dataclasses.replace(self.reading, tokenizer=tokenizer)
        return CorpusFiles(paths, reading, self.split_sentences, self.language or "en")

    def refuse_unused_flags(self, recipe: Recipe) -> None:
        for holds, unused, circumstance in [
            (recipe.optimizer == "adagrad", ["warmup_steps", "weight_decay"], "with Adagrad"),
            (recipe.max_steps, ["n_epochs"], "with --max-steps"),
            (self.vocab_file, ["n_tokens_vocab"], "with --vocab-file"),
            (not recipe.sample_softmax, ["n_negative_samples_batch"], "without sample_softmax"),
        ]:
            if holds:
                refuse_overrides(self.overrides, unused, circumstance)
        if self.split_sentences is False:
            refuse_unused({"--language": self.language}, "with --no-split-sentences")
        refuse_unused({"--id-column": self.reading.id_column}, "on training")
        check_options_apply(self.reading, filter(None, [*self.files, self.dev_file]))
