"""Refuses text in scripts that put no spaces between words, where a tokenizer needs them."""

import re
from collections.abc import Sequence

from elmo_tf.errors import InputError
from elmo_tf.text.splitting_rules import CHINESE, KANA, SOUTHEAST_ASIAN
from elmo_tf.text.tokenizers import Tokenizer

# A few such lines among others are split as well as can be, and stop no job.
MAX_SHARE_OF_TEXTS = 0.1
# Between spaces, on average. Text that has been split into words has under two.
MAX_SYLLABLES = 4

# Each script's letters, and about how much of a syllable one is.
_SOUTHEAST_ASIAN = {re.compile(f"[{SOUTHEAST_ASIAN}]"): 0.35}
_EAST_ASIAN = {re.compile(f"[{CHINESE}]"): 1.0, re.compile(f"[{KANA}]"): 0.5}
_SEQUENCE = re.compile("[A-Z]{49,}[*]?|[acgtun]{49,}")  # A protein or a gene, past what is read.


class UnspacedTextCheck:
    """Counts over one file or call."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        splits_chinese = tokenizer.startswith(("words", "prose"))
        self._scripts = _SOUTHEAST_ASIAN | ({} if splits_chinese else _EAST_ASIAN)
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
        if text.isascii():
            return bool(_SEQUENCE.fullmatch(text.strip()))
        syllables = sum(share * len(s.findall(text)) for s, share in self._scripts.items())
        return syllables > MAX_SYLLABLES * len(text.split())
