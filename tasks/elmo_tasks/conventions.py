"""Works out from a task's tokens how raw text must be split to look like them."""

import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from elmo_tf.text.tokenizers import Tokenizer, split

SAMPLED_TOKENS, SAMPLED_WORDS, MAX_SPLIT_SHARE = 1_000_000, 2000, 0.2

# For each convention: how tokens look with it, and how they look without.
_SIGNS = {
    "negation": (r"(?i) n['’]t ", r"(?i)n ['’]t |\wn['’]t "),
    "whole_negation": (r"(?i)\wn['’]t ", r"(?i)n ['’]t | n['’]t "),
    "whole_clitics": (r"(?i)\w['’](s|d|m|re|ve|ll) ", r"(?i) ['’](s|d|m|re|ve|ll) "),
    "whole_names": (r" ([ODL]['’][A-Z]|o['’]clock)", r" ([ODL] ['’][A-Z]|o ['’]clock)"),
    # A dash between words looks the same, so only what begins many compounds is counted.
    "hyphens": (
        r"(?i) (well|long|short|high|low|full|self|half|two|three|year|so) - \w",
        r"(?i) (well|long|short|high|low|full|self|half|two|three|year|so)-\w",
    ),
    "quotes": (" `` ", ' ["“] '),
    "brackets": (" -LRB- ", r" \( "),
    "curly_apostrophes": (r"’\w", r"'\w"),
}
_MARKS_TOUCH_WORDS = r"[a-z]{4}[,.!?] ", " [,.!?] "


def tokenizer_like(rows: Iterable[Sequence[str]], tokenizer: Tokenizer) -> Tokenizer:
    """`tokenizer`, with the conventions of these rows of tokens."""
    if tokenizer == "characters":
        return tokenizer
    tokens = list(itertools.islice(itertools.chain.from_iterable(rows), SAMPLED_TOKENS))
    text = f" {' '.join(tokens)} "
    conventions = [name for name, signs in _SIGNS.items() if _is_commoner(*signs, text)]
    sample = Counter(tokens[:SAMPLED_WORDS])
    parts = split(list(sample), "+".join(["prose", *conventions]))
    cut = sum(count for count, own in zip(sample.values(), parts, strict=True) if len(own) > 1)
    # As in segmented Chinese, or in text that was split only at spaces.
    if cut > MAX_SPLIT_SHARE * sample.total() or _is_commoner(*_MARKS_TOUCH_WORDS, text):
        print("The data has tokens of its own, so raw text is split at spaces.", file=sys.stderr)
        return "whitespace"
    return "+".join([tokenizer.partition("+")[0], *conventions])


def _is_commoner(sign: str, opposite: str, text: str) -> bool:
    return len(re.findall(sign, text)) > len(re.findall(opposite, text))
