"""The bundled models beside two transformers: what their frozen features know, and their speed.

Usage: python -m benchmarks.features DATA [MODEL ...]

DATA holds ud-english-ewt/, sst/, wic/, blimp/ and lm1b/, with the files that the model card names.
"""

import argparse
import contextlib
import gzip
import statistics
import sys
from pathlib import Path

import elmo_tf
from benchmarks.harness import Worker, in_turns, print_table
from elmo_paper.analysis.pair_probe import probe_pairs
from elmo_tasks.readers import classification, tagging
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records
from elmo_tf.scoring import total_score

TRANSFORMERS = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
COLUMNS = "Tags", "SST-5", "WiC", "BLiMP", "Perplexity, news", "Perplexity, EWT", "Tokens/s"


def lines_of(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def labelled(read, pattern: Path, label: str, names: list[str], share_of_train: int) -> list:
    """Each split's sentences and their labels."""
    train, *others = (read(str(pattern).format(name), ReadOptions()) for name in names)
    return [
        ([one.tokens for one in split], [getattr(one, label) for one in split])
        for split in (train[::share_of_train], *others)
    ]


def sense_pairs(folder: Path) -> dict:
    rows = [line.split("\t") for line in lines_of(folder / "dev.data.txt.gz")]
    return {
        "sentences": [sentence.split() for row in rows for sentence in row[3:]],
        "positions": [int(position) for row in rows for position in row[2].split("-")],
        "same": [label == "T" for label in lines_of(folder / "dev.gold.txt.gz")],
    }


def perplexity(model: elmo_tf.Embedder, path: Path) -> str:
    return f"{total_score(model.score([one.tokens for one in read_records(path)])).perplexity:.0f}"


def main(data: Path, models: list[str], python: Path, only_dev: bool, rounds: int) -> None:
    names = ["train", "dev"] + ["test"] * (not only_dev)
    tags = labelled(tagging.read, data / "ud-english-ewt/{}.conllu.gz", "tags", names, 6)
    classes = labelled(classification.read, data / "sst/{}.txt.gz", "label", names, 3)
    texts = data / f"lm1b/{names[-1]}.txt.gz", data / f"ud-english-ewt/{names[-1]}.conllu.gz"
    workers, rows = {}, {}
    with contextlib.ExitStack() as stack:
        for name in models:
            own_python = python if name in TRANSFORMERS else sys.executable
            worker = stack.enter_context(Worker("frozen_features", own_python, name=name))
            scores = [worker.ask("tags", splits=tags), worker.ask("classes", splits=classes)]
            if not only_dev:  # These two have no development data.
                scores.append(worker.ask("senses", **sense_pairs(data / "wic")))
            workers[name], rows[name] = worker, [*(f"{s:.1f}" for s in scores), *[""] * 4][:6]
            if name not in TRANSFORMERS:
                elmo = elmo_tf.load(name)
                if not only_dev:
                    rows[name][3] = (
                        f"{probe_pairs(elmo, data / 'blimp/pairs.jsonl.gz')['accuracy']:.1f}"
                    )
                rows[name][4:] = [perplexity(elmo, path) for path in texts]
            print(name, *rows[name], file=sys.stderr)
        sentences = tags[1][0]
        for name, times in in_turns(workers, rounds, "embed", sentences=sentences).items():
            rows[name].append(f"{sum(map(len, sentences)) / statistics.median(times):,.0f}")
    print_table(f"On {names[-1]} data", ["Model", *COLUMNS], [[n, *r] for n, r in rows.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    add = parser.add_argument
    add("data", type=Path)
    add("models", nargs="*", default=["compact", "mini", *TRANSFORMERS])
    add("--python", default=".peers/transformers/bin/python", help="from `make peers`")
    add("--only-dev", action="store_true", help="for choices that test data must not guide")
    add("--rounds", type=int, default=3, help="timed runs of each model")
    main(**vars(parser.parse_args()))
