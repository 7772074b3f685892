"""The tokens of raw strings, and of treebanks that escape some characters."""

from collections.abc import Iterable, Iterator

from elmo_tasks.readers.source import Line
from elmo_tf.errors import InputError
from elmo_tf.text.read_options import ReadOptions
from elmo_tf.text.sentences import MAX_SENTENCE_TOKENS, chunks
from elmo_tf.text.tokenizers import split

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def tokenize(
    lines: Iterable[Line], options: ReadOptions, allow_empty: bool = True
) -> Iterator[list[str]]:
    """Splits many lines in each call, because a call of the tokenizer costs more than a line."""
    for chunk in chunks(lines, 256, lambda line: len(line.text), 100_000):
        texts = [line.text for line in chunk]
        for line, tokens in zip(chunk, split(texts, options.tokenizer), strict=True):
            if not tokens and not allow_empty:
                raise InputError(f"{line.place}: a text is empty. Fill it in, or remove it.")
            check_length(len(tokens), line.place)
            yield tokens


def check_length(tokens: int, place: str) -> None:
    if tokens > MAX_SENTENCE_TOKENS:
        raise InputError(
            f"{place}: a text may have at most {MAX_SENTENCE_TOKENS:,} tokens. Split it."
        )


def unescape(word: str) -> str:
    """Undoes the Penn Treebank's escapes, which the language model has never seen."""
    for escape, bracket in _BRACKETS.items():
        word = word.replace(escape, bracket)
    return word.replace("\\/", "/").replace("\\*", "*")
