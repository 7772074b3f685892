"""Which model a run's folder holds, and what runs of each release keep when they resume."""

import re
import shutil

import pytest

import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.scoring import total_score
from tests.support import DATA, assert_close, read_arrays

# Never regenerate these samples.
RELEASED = DATA / "released"
RAW = RELEASED / "run-1-raw.txt"


def dev_perplexities(printed):
    found = re.findall(r"Step (\d+): dev perplexity ([\d.]+)", printed.out)
    return {int(step): float(perplexity) for step, perplexity in found}


def perplexity_of(model, text):
    elmo = elmo_tf.load(model, engine="onnx")  # Which has nothing to trace.
    scores = elmo.score(text.read_text().splitlines(), closed_vocabulary=True)
    return total_score(scores).perplexity


def assert_same_weights(actual, expected):
    actual, expected = read_arrays(actual), read_arrays(expected)
    assert actual.keys() == expected.keys()
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-5)


def test_the_model_is_the_best_checkpoint_and_the_last_resumes(cli, job, tmp_path):
    # Two lines have their words in other places than in training. Learning helps, then harms.
    dev, run = tmp_path / "dev.txt", tmp_path / "run"
    dev.write_text("the a is l\nthe m is b\nthe n is c\n")
    command = *job, "--output", run, "--dev", dev
    scores = dev_perplexities(cli(*command, "--max-steps", 90))
    printed = cli(*command)
    scores |= dev_perplexities(printed)
    best = min(scores, key=scores.get)
    assert list(scores) == list(range(0, 121, 10)) and 0 < best < 90
    assert f"The model is that of step {best}," in printed.err
    assert perplexity_of(run, dev) == pytest.approx(scores[best], abs=0.01)
    assert read_arrays(run / "checkpoint.h5")["progress/step"] == 120

    flags = "--from", run, "--output", tmp_path / "tuned", "--dev", dev, "--max-steps", 10
    printed = cli(*job, *flags, "--learning-rate", 3)
    assert dev_perplexities(printed)[0] == scores[best]
    assert "Training has not helped" in printed.err
    assert_same_weights(tmp_path / "tuned" / "weights.hdf5", run / "weights.hdf5")

    assert f"The best is in {run / f'step-{best}'}" in cli(*job, "--output", run).err
    assert perplexity_of(run, dev) == pytest.approx(scores[120], abs=0.01)
    assert_same_weights(run / f"step-{best}" / "weights.hdf5", tmp_path / "tuned" / "weights.hdf5")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("run-1-raw", ["--config", RELEASED / "run-1.json", "--weight-decay", 0.1, "--epochs", 2]),
        ("run-1-tuned", ["--from", "run-1"]),
    ],
)
def test_an_earlier_run_keeps_its_tokens_words_batch_and_zero_state(cli, tmp_path, name, flags):
    run = shutil.copytree(RELEASED / name, tmp_path / "run")
    command = "train", RAW, *flags, "--output", run, "--max-steps", 3
    assert "Resuming at step 1" in cli(*command, "--max-minutes", 0).err
    shutil.rmtree(run / "corpus")
    printed = cli(*command).err
    assert "Resuming at step 2" in printed and "warning" not in printed
    assert_same_weights(run / "weights.hdf5", RELEASED / f"{name}-at-step-3.hdf5")
    assert open_model(run).tokenizer == "whitespace"


def test_a_stored_run_3_resumes_with_its_best_model(cli, tmp_path):
    run = shutil.copytree(RELEASED / "run-3", tmp_path / "run")
    flags = "--config", RELEASED / "run-1.json", "--dev", RAW, "--max-steps", 3
    assert "Resuming at step 1" in cli("train", RAW, *flags, "--output", run).err
    assert_same_weights(run / "weights.hdf5", RELEASED / "run-3-at-step-3.hdf5")
    assert open_model(run).tokenizer == "auto"
