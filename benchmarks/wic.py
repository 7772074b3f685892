"""The bundled model's accuracy on WiC: is a word used in one sense in two sentences?

A pair counts as one sense if the cosine of the word's two top-layer vectors is over a threshold.
Each tenth of the pairs is scored with the threshold that is best on the other nine.

Usage: python -m benchmarks.wic FOLDER, which holds dev.data.txt and dev.gold.txt, plain or gzipped
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

import elmo_tf

FOLDS = 10


def lines_of(path: Path) -> list[str]:
    if path.exists():
        return path.read_text("utf-8").splitlines()
    return gzip.decompress(Path(f"{path}.gz").read_bytes()).decode().splitlines()


def cosines_of(lines: list[str]) -> np.ndarray:
    elmo, cosines = elmo_tf.load(engine="onnx"), []
    for line in lines:
        _, _, positions, *sentences = line.split("\t")
        vectors = elmo.embed([sentence.split() for sentence in sentences], layers="top")
        a, b = (rows[int(n)] for rows, n in zip(vectors, positions.split("-"), strict=True))
        cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    return np.array(cosines)


def best_threshold(cosines: np.ndarray, same: np.ndarray) -> float:
    return max(cosines, key=lambda threshold: np.mean((cosines > threshold) == same))


def cross_validated_accuracy(cosines: np.ndarray, same: np.ndarray) -> float:
    folds, right = np.arange(len(same)) % FOLDS, 0
    for fold in range(FOLDS):
        held_out = folds == fold
        threshold = best_threshold(cosines[~held_out], same[~held_out])
        right += np.sum((cosines[held_out] > threshold) == same[held_out])
    return right / len(same)


def main(folder: Path) -> None:
    same = np.array(lines_of(folder / "dev.gold.txt")) == "T"
    accuracy = cross_validated_accuracy(cosines_of(lines_of(folder / "dev.data.txt")), same)
    error = np.sqrt(accuracy * (1 - accuracy) / len(same))
    chance = max(same.mean(), 1 - same.mean())
    print(f"{len(same)} pairs: {accuracy:.1%}, standard error {error:.1%}, chance {chance:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
