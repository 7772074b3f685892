import json
import random

import pytest

from tests.support import STANDARD, read_json


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """The arguments of a tiny run on a language of 24 words, with every kind of randomness."""
    folder, choose = tmp_path_factory.mktemp("job"), random.Random(0).randrange
    # A sentence's first word settles the others, so much of it can be learned.
    lines = [
        f"the {'abcdefghijk'[n]} is {'lmnopqrstuv'[n]}" for n in (choose(11) for _ in range(300))
    ]
    (folder / "train.txt").write_text("\n".join(lines))
    recipe = {"batch_size": 8, "unroll_steps": 6, "n_negative_samples_batch": 10, "dropout": 0.1}
    recipe |= {
        "optimizer": "adam",
        "learning_rate": 0.03,
        "max_steps": 120,
        "n_train_tokens": 10**9,
    }
    options = read_json(STANDARD / "options.json") | recipe
    options["lstm"]["n_layers"] = 1
    (folder / "options.json").write_text(json.dumps(options))
    return ["train", folder / "train.txt", "--config", folder / "options.json"]
