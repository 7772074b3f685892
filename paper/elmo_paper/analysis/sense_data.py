"""Sense-tagged text in the format of Raganato et al. (2017), and WordNet's first senses."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from elmo_tf.errors import InputError
from elmo_tf.files.lines import read_lines
from elmo_tf.files.paths import Handle

WORDNET_FOLDER = "/usr/share/wordnet"

Lemma = tuple[str, str]  # With its part of speech: ("bank", "NOUN").

_POS_OF_TYPE = {"1": "NOUN", "2": "VERB", "3": "ADJ", "4": "ADV", "5": "ADJ"}
_SENSE_KEY = re.compile(r"[^%\s]+%[1-5]:\d\d:\d\d:[^:\s]*:\d*")
_REMEDY = "Save it as UTF-8."


class Instance(NamedTuple):
    lemma: Lemma
    words: slice  # Of the sentence's tokens: "primary election" is one instance.
    senses: list[str]  # Each of them is right.


class SenseTagged(NamedTuple):
    tokens: list[str]
    instances: list[Instance]


def lemma_of(sense: str) -> Lemma:
    lemma, _, rest = sense.partition("%")
    return lemma, _POS_OF_TYPE[rest[0]]


def read_first_senses(wordnet: Handle | None = None) -> dict[Lemma, str]:
    """Reads `index.sense`, given the file or its folder. WordNet's own variable is the default."""
    path = Path(wordnet or os.environ.get("WNSEARCHDIR") or WORDNET_FOLDER).expanduser()
    path = path / "index.sense" if path.is_dir() or path == Path(WORDNET_FOLDER) else path
    if not path.exists():
        raise InputError(
            f"There is no {path}. Install WordNet 3.0's sense index (on Debian and Ubuntu, "
            "apt-get install wordnet-sense-index), or name its index.sense with --wordnet."
        )
    first = {}
    for number, line, fields in _rows(path):
        if len(fields) != 4 or not _SENSE_KEY.fullmatch(fields[0]) or not fields[2].isdecimal():
            raise InputError(
                f"{path}, line {number}: expected a sense key, an offset, a sense number and a "
                f"count, as in WordNet's index.sense, not {line[:60]!r}."
            )
        if int(fields[2]) == 1:
            first[lemma_of(fields[0].lower())] = fields[0].lower()
    if not first:
        raise InputError(f"{path} holds no first senses. Name WordNet's index.sense.")
    return first


def read_sense_tagged(path: Handle) -> Iterator[SenseTagged]:
    """Streams the sentences of `NAME.data.xml`, with the senses in `NAME.gold.key.txt`."""
    key_path = _key_file_beside(Path(path))
    senses_of = _read_keys(key_path)
    for line, sentence in _sentence_elements(path):
        tokens: list[str] = []
        instances = []
        for element in sentence:
            words = (element.text or "").split()
            if element.tag.lower() == "instance":
                name, lemma, pos = (element.get(key, "").strip() for key in ("id", "lemma", "pos"))
                place = f"{path}, in the sentence that ends on line {line}: instance {name!r}"
                if not words or not lemma or pos.upper() not in _POS_OF_TYPE.values():
                    raise InputError(
                        f"{place} needs a word, a lemma, and a pos of NOUN, VERB, ADJ or ADV."
                    )
                if name not in senses_of:
                    raise InputError(f"{place} has no sense in {key_path}.")
                span = slice(len(tokens), len(tokens) + len(words))
                lemma = lemma.lower().replace(" ", "_")
                instances.append(Instance((lemma, pos.upper()), span, senses_of[name]))
            tokens += words
        yield SenseTagged(tokens, instances)


def _key_file_beside(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    stem = re.sub(r"(?i)(\.data)?\.xml(\.gz|\.bz2|\.xz)?$", "", path.name)
    name = re.compile(rf"(?i){re.escape(stem)}\.gold\.key\.txt(\.gz|\.bz2|\.xz)?")
    for beside in sorted(path.parent.iterdir()):
        if name.fullmatch(beside.name):
            return beside
    raise InputError(f"The senses of {path} must lie beside it, in {stem}.gold.key.txt.")


def _read_keys(path: Path) -> dict[str, list[str]]:
    senses_of: dict[str, list[str]] = {}
    for number, line, (name, *senses) in _rows(path):
        if not senses or not all(map(_SENSE_KEY.fullmatch, senses)):
            raise InputError(
                f"{path}, line {number}: expected an instance's id, then sense keys such as "
                f"bank%1:17:01::, not {line[:60]!r}."
            )
        senses_of[name] = list(dict.fromkeys([*senses_of.get(name, []), *map(str.lower, senses)]))
    return senses_of


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    lines = read_lines(path, remedy=_REMEDY)
    return ((number, line, fields) for number, line in lines if (fields := line.split()))


def _sentence_elements(path: Handle) -> Iterator[tuple[int, ElementTree.Element]]:
    """Each `<sentence>`, and the line that it ends on."""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser()
    lines = itertools.dropwhile(lambda pair: not pair[1].strip(), read_lines(path, remedy=_REMEDY))
    number = 1
    try:
        for number, line in lines:
            parser.feed(line.lstrip() + "\n")
            for *_, element in parser.read_events():
                if isinstance(element, ElementTree.Element) and element.tag.lower() == "sentence":
                    yield number, element
                    element.clear()
        parser.close()
    except ElementTree.ParseError as error:
        reason = str(error).partition(":")[0]
        raise InputError(f"{path}, line {number} is not valid XML: {reason}.") from None
