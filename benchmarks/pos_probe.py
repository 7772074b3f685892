"""How well each layer tells universal parts of speech apart, by logistic regression.

Usage: python -m benchmarks.pos_probe TRAIN.conllu TEST.conllu [MODEL]
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmo_tf
from elmo_tf.formats.lines import read_lines
from elmo_tf.formats.text import read_records


def features_and_tags(elmo: elmo_tf.Embedder, path: str) -> tuple[np.ndarray, list[str]]:
    vectors = elmo.embed((record.tokens for record in read_records(path)), "all")
    rows = (line.split("\t") for _, line in read_lines(path))
    return np.concatenate(vectors, axis=1), [row[3] for row in rows if row[0].isdigit()]


def main(train_path: str, test_path: str, model: str | None = None) -> None:
    elmo = elmo_tf.load(model)
    train, train_tags = features_and_tags(elmo, train_path)
    test, test_tags = features_and_tags(elmo, test_path)
    for layer in range(elmo.num_layers):
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
        accuracy = probe.fit(train[layer], train_tags).score(test[layer], test_tags)
        print(f"Layer {layer}: {100 * accuracy:.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
