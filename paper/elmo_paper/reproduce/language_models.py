"""Trains small biLMs, and compares their perplexity and speed with those of an n-gram model.

As a program, it prints the comparison as JSON:
    python -m elmo_paper.reproduce.language_models TRAIN TEST MODEL...
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import elmo_tf
from elmo_paper.analysis.ngram import ngram_perplexity
from elmo_tf.files.paths import Handle
from elmo_tf.loaders.handles import open_model
from elmo_tf.readers.text_files import TextFiles
from elmo_tf.scoring import total_score
from elmo_training import launch
from elmo_training.job import Job

ROUNDS = 5


def train_bilm(
    text: Path, config: str, epochs: float, batch_size: int, seed: int, output: Path
) -> None:
    overrides = {"n_epochs": epochs, "batch_size": batch_size, "seed": seed}
    launch.train(Job([str(text)], output, config, overrides))


def compare(train_file: Handle, test_file: Handle, *folders: Handle) -> dict[str, Any]:
    train, test = (list(TextFiles(file)) for file in (train_file, test_file))
    stored = {Path(folder).name: open_model(folder) for folder in folders}
    models = {name: elmo_tf.Embedder(model) for name, model in stored.items()}
    results: dict[str, Any] = {}
    for name, model in models.items():
        model.embed(train[:1])  # Traces its graphs.
        parameters = stored[name].parameters
        results[name] = {"parameters": parameters, "embedded_per_second": []}
    # Models take turns, since a machine's speed drifts. Each round has text that no cache has seen.
    for part in filter(None, (test[start::ROUNDS] for start in range(ROUNDS))):
        for name, model in models.items():
            start = time.perf_counter()
            model.embed(part)
            seconds = time.perf_counter() - start
            results[name]["embedded_per_second"].append(sum(map(len, part)) / seconds)
    for name, model in models.items():
        start = time.perf_counter()
        scores = model.score_iter(test, closed_vocabulary=True)  # The paper's convention.
        results[name]["perplexity"] = total_score(scores).perplexity
        results[name]["tokens_per_second"] = sum(map(len, test)) / (time.perf_counter() - start)
    vocabulary = next(iter(stored.values())).vocabulary
    assert vocabulary is not None
    return {
        "train_tokens": sum(map(len, train)),
        "test_tokens": sum(map(len, test)),
        "words": len(vocabulary),
        "ngram": ngram_perplexity(train, test, vocabulary.words, closed_vocabulary=True),
        "bilms": results,
    }


if __name__ == "__main__":
    print(json.dumps(compare(*sys.argv[1:])))
