"""Refuses text in scripts that put no spaces between words, where a tokenizer needs them."""

from collections.abc import Sequence

import re2

from elmo_tf.errors import InputError
from elmo_tf.text.splitting_rules import CHINESE_AND_JAPANESE, SOUTHEAST_ASIAN
from elmo_tf.text.tokenizers import Tokenizer

# A few such lines among others are split as well as can be, and stop no job.
MAX_SHARE_OF_TEXTS = 0.1

# Runs that are too long to be a word. Katakana words are long, so those count only with a mark.
_SOUTHEAST_ASIAN_RUN = f"[{SOUTHEAST_ASIAN}]{{17}}"
_ANY_RUN = (
    rf"{_SOUTHEAST_ASIAN_RUN}|[\p{{Han}}\p{{Hiragana}}][{CHINESE_AND_JAPANESE}]{{5}}"
    rf"|[{CHINESE_AND_JAPANESE}][。、，！？]"
)
_SEQUENCE = re2.compile("[A-Z]{49,}[*]?|[acgtun]{49,}")  # A protein or a gene, past what is read.


class UnspacedTextCheck:
    """Counts over one file or call."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        splits_chinese = tokenizer.startswith(("words", "prose"))
        self._run = re2.compile(_SOUTHEAST_ASIAN_RUN if splits_chinese else _ANY_RUN)
        self._texts = self._unspaced = 0

    def __call__(self, texts: Sequence[tuple[object, str]]) -> None:
        """Takes each text with its place."""
        if self._tokenizer == "characters":
            return
        found = [(place, text) for place, text in texts if self._is_unspaced(text)]
        self._texts += sum(bool(text) for _, text in texts)
        self._unspaced += len(found)
        if found and self._unspaced > MAX_SHARE_OF_TEXTS * self._texts:
            place, text = found[0]
            raise InputError(
                f"{place} has no spaces between its tokens ({text.strip()[:12]!r}...). Choose the "
                "tokenizer 'characters' (--tokenizer characters), or put spaces between them first."
            )

    def _is_unspaced(self, text: str) -> bool:
        """Whether such runs are most of it, as a name or a quotation in English is not."""
        if " " not in text and _SEQUENCE.fullmatch(text.strip()):
            return True
        if text.isascii() or not self._run.search(text):
            return False
        return 2 * sum(len(run) for run in text.split() if self._run.search(run)) > len(text)
