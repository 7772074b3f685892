"""Bracketed trees with a label on each node, one tree a line, as in the Sentiment Treebank."""

import re
from collections.abc import Iterable, Iterator

from elmo_tasks.examples import Labelled
from elmo_tf.errors import InputError
from elmo_tf.readers.conll.conll2012 import unescape
from elmo_tf.readers.source import Line, check_length

MAX_TREE_DEPTH = 200  # Each token is copied into every phrase above it.
MIN_PHRASE_TOKENS = 3

_PIECE = re.compile(r"\(\s*(?P<label>[^\s()]*)|\)|(?P<word>[^\s()]+)")


def starts_a_tree(text: str) -> bool:
    return bool(re.match(r"\(\s*[^\s()]+\s*\(|\(\s*\d+\s+[^\s()]+\s*\)$", text))


def read_trees(lines: Iterable[Line], phrases: bool) -> Iterator[Labelled]:
    """Every sentence and then, if asked for, each phrase that has not yet appeared."""
    trees = [_parse(line) for line in lines if line.text.strip()]
    yield from (Labelled(tokens, nodes[-1][0]) for tokens, nodes in trees)
    seen = {tuple(tokens) for tokens, _ in trees}
    for tokens, nodes in trees if phrases else []:
        for label, start, end in nodes:
            if end - start >= MIN_PHRASE_TOKENS and tuple(tokens[start:end]) not in seen:
                seen.add(tuple(tokens[start:end]))
                yield Labelled(tokens[start:end], label)


def _parse(line: Line) -> tuple[list[str], list[tuple[str, int, int]]]:
    """The tokens, and each node's label, start and end. The root comes last."""
    tokens: list[str] = []
    nodes: list[tuple[str, int, int]] = []
    unclosed: list[tuple[str, int]] = []
    for piece in _PIECE.finditer(line.text):
        if piece["label"] and (unclosed or not nodes):
            unclosed.append((piece["label"], len(tokens)))
            if len(unclosed) > MAX_TREE_DEPTH:
                raise InputError(f"{line.place}: a tree may be at most {MAX_TREE_DEPTH} deep.")
        elif piece["word"] and unclosed:
            tokens.append(unescape(piece["word"]))
            check_length(len(tokens), line.place)
        elif piece[0] == ")" and unclosed and unclosed[-1][1] < len(tokens):
            nodes.append((*unclosed.pop(), len(tokens)))
        else:
            raise InputError(
                f"{line.place}: unexpected {piece[0][:40]!r} at character {piece.start() + 1}. "
                "A line holds one tree, such as (3 (2 It) (4 shines))."
            )
    if unclosed:
        raise InputError(f"{line.place}: the tree lacks a ')'. Put each whole tree on one line.")
    return tokens, nodes
