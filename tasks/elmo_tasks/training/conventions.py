"""Works out from a task's tokens how raw text must be split to look like them."""

import itertools
import re
import sys
from collections.abc import Iterable, Sequence

from elmo_tf.text.splitting_rules import CHINESE
from elmo_tf.text.tokenizers import Tokenizer

SAMPLED_TOKENS, MAX_SHARE_OF_CHINESE_WORDS = 1_000_000, 0.2

_SPLIT_BEFORE_N, _SPLIT_AFTER_N, _WHOLE = " [nN]['’][tT] ", "[nN] ['’][tT] ", r"\w[nN]['’][tT] "

# For each convention: how tokens look with it, and how they look without.
_SIGNS = {
    "negation": (_SPLIT_BEFORE_N, _SPLIT_AFTER_N),
    "whole_negation": (_WHOLE, f"{_SPLIT_BEFORE_N}|{_SPLIT_AFTER_N}"),
    "whole_s": (r"(?i)\w['’]s ", r"(?i) ['’]s "),
    "whole_clitics": (r"(?i)\w['’](d|m|re|ve|ll) ", r"(?i) ['’](d|m|re|ve|ll) "),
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
    chinese_words = len(re.findall(f" [{CHINESE}]{{2}}", text))
    is_segmented = chinese_words > MAX_SHARE_OF_CHINESE_WORDS * len(tokens)
    if is_segmented or _is_commoner(*_MARKS_TOUCH_WORDS, text):
        print("The data has tokens of its own, so raw text is split at spaces.", file=sys.stderr)
        return "whitespace"
    conventions = [name for name, signs in _SIGNS.items() if _is_commoner(*signs, text)]
    if "whole_negation" in conventions and "negation" in conventions:
        conventions.remove("negation")
    return "+".join([tokenizer.partition("+")[0], *conventions])


def _is_commoner(sign: str, opposite: str, text: str) -> bool:
    return len(re.findall(sign, text)) > len(re.findall(opposite, text))
