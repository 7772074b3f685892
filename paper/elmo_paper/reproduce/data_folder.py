"""Finds the data sets in a folder, and makes the splits and excerpts that experiments need."""

import dataclasses
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pooch

from elmo_tasks.readers.qa import split_by_article
from elmo_tf.errors import InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.json_files import read_json, write_json
from elmo_tf.readers.records import read_records

# A folder may have the name of its use, or of the data set that the manual reports on.
DATA_SETS = {
    "tagging": "uner-ewt",
    "classification": "sst",
    "entailment": "snli",
    "qa": "squad",
    "srl": "srl",
    "coref": "litbank-coref",
    "pos": "ud-english-ewt",
    "senses": "wsd",
    "corpus": "lm1b",
}
SPLITS = {"train": "train|semcor", "dev": "dev|development|valid|testa", "test": "test|testb|all"}
HELD_OUT_TOKENS = 50_000
DIGESTS = "digests.json"

SplitFiles = dict[str, Path]


@dataclasses.dataclass(frozen=True)
class Data:
    labelled: dict[str, SplitFiles]  # By task or probe.
    corpus: list[Path]
    short_corpus: SplitFiles  # For the language models that are trained here.


def find_data(folder: Path, scratch: Path, short_tokens: int) -> Data:
    if not (scratch / DIGESTS).exists():  # First, as it marks the folder as a reproduction's.
        with replacing(scratch / DIGESTS) as partial:
            write_json({}, partial)
    found = {}
    for use, name in DATA_SETS.items():
        if own := next((folder / n for n in (use, name) if (folder / n).is_dir()), None):
            found[use] = _splits(own, use, scratch)
    if not found:
        raise InputError(f"{folder} has none of the folders {', '.join(DATA_SETS)}.")
    _check_unchanged(found, scratch / DIGESTS)
    text = found.pop("corpus", None)
    if text is None:
        return Data(found, [], {})
    corpus = _visible(text["train"]) if text["train"].is_dir() else [text["train"]]
    short = {
        "train": _first_tokens(corpus, short_tokens, scratch / f"train-{short_tokens}.txt"),
        "test": _first_tokens([text["test"]], HELD_OUT_TOKENS, scratch / "test.txt"),
    }
    return Data(found, corpus, short)


def _splits(folder: Path, use: str, scratch: Path) -> SplitFiles:
    paths = [path for path in _visible(folder) if use != "senses" or ".xml" in path.name.lower()]
    splits = {}
    for split, names in SPLITS.items():
        matches = [p for p in paths if re.search(rf"(?i)(?<![a-z])({names})(?![a-z])", p.name)]
        if len(matches) > 1:
            raise InputError(
                f"Both {matches[0]} and {matches[1]} could be {split}. Keep one there."
            )
        if matches:
            splits[split] = matches[0]
    if use == "qa" and set(splits) == {"dev"}:
        return split_by_article(splits["dev"], scratch / "qa")
    if use == "qa" and set(splits) == {"train", "dev"}:  # SQuAD's test set is hidden.
        parts = split_by_article(splits["train"], scratch / "qa", with_test=False)
        return parts | {"test": splits["dev"]}
    needed = ["train", "test"] if use in ("pos", "senses", "corpus") else SPLITS
    if missing := [split for split in needed if split not in splits]:
        raise InputError(f"{folder} has no file with {missing[0]!r} in its name.")
    return splits


def _check_unchanged(found: dict[str, SplitFiles], record: Path) -> None:
    """Results from different data must not end up in one report."""
    digests = read_json(record)
    for path in (path for splits in found.values() for path in splits.values()):
        files = filter(Path.is_file, [path, *sorted(path.rglob("*"))])
        digest = hashlib.sha256("".join(map(pooch.file_hash, map(str, files))).encode()).hexdigest()
        if digests.setdefault(str(path), digest) != digest:
            raise InputError(
                f"{path} has changed since these experiments began. Choose another --output."
            )
    with replacing(record) as partial:
        write_json(digests, partial)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _first_tokens(files: Iterable[Path], tokens: int, target: Path) -> Path:
    def lines() -> Iterator[str]:
        left = tokens
        for record in (record for file in files for record in read_records(file)):
            if left <= 0:
                return
            left -= len(record.tokens)
            yield " ".join(record.tokens) + "\n"

    with replacing(target) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(lines())
    return target
