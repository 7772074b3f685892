"""How far each reduced precision moves the bundled model's vectors, its perplexity, and a tagger.

Usage: python -m benchmarks.reduced_precision TRAIN DEV, two files of CoNLL-U
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import elmo_tasks
import elmo_tf
from benchmarks.harness import print_table
from elmo_tf.engines.choice import PRECISIONS
from elmo_tf.readers.records import read_records
from elmo_tf.scoring import total_score


def main(train: str, dev: str, scratch: Path) -> None:
    # The tagger learns parts of speech from float32 vectors, and is then given each precision's.
    elmo_tasks.train("tagging", train, scratch / "tagger", epochs=2, train_fraction=0.25)
    sentences, exact, rows = [record.tokens for record in read_records(dev)], None, []
    for precision in PRECISIONS:
        elmo = elmo_tf.load(precision=precision)
        vectors = np.concatenate(elmo.embed(sentences, "all"), axis=1)
        vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
        exact = vectors if exact is None else exact
        perplexity = total_score(elmo.score_iter(sentences, closed_vocabulary=True)).perplexity
        score = elmo_tasks.load(scratch / "tagger", precision=precision).evaluate(dev)["score"]
        cosine = (vectors * exact).sum(-1).min()
        rows.append([precision, f"{cosine:.4f}", f"{perplexity:.2f}", f"{score:.2f}"])
    print_table("Reduced precision", ["", "Least cosine to float32", "Perplexity", "Tagger"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(*sys.argv[1:], Path(folder))
