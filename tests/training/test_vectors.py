"""Runs that start from word vectors."""

import shutil

import numpy as np
import pytest

import elmo_tf
from elmo_tf.loaders.word_vectors import WordVectors
from elmo_training.word_targets import WordTargets
from tests.support import DATA, STANDARD, assert_close, read_arrays

RELEASED = DATA / "released"
WORDS = ["the", "is", *"abcdefghijklmnopqrstuv", "unseen"]


def write_vectors(path, words=WORDS):
    rows = np.random.default_rng(0).normal(size=(len(words), 30)).round(3)
    path.write_text(
        "".join(f"{w} {' '.join(map(str, r))}\n" for w, r in zip(words, rows, strict=True))
    )
    return path


@pytest.mark.parametrize("width", [3, 50])
def test_targets_keep_neighbours_and_capitals_at_any_width(width):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40, width)).repeat(2, axis=0) + 10  # Twins, far off centre.
    words = [f"w{n}" for n in range(80)]
    counts = {"w0": 9, "W0": 3, "lacking": 2, "w5": 1}
    targets = WordTargets.of(WordVectors(words, matrix), counts, 8, "vectors")
    vectors = dict(zip(targets.words, targets.vectors, strict=True))
    assert vectors.keys() == {"W0", *words}
    assert_close(np.linalg.norm(targets.vectors, axis=1), np.ones(81))
    assert_close(vectors["w4"], vectors["w5"])
    assert np.linalg.norm(targets.vectors.mean(axis=0)) < 0.3
    assert 0.85 < vectors["w0"] @ vectors["W0"] < 0.99


def test_a_run_fits_the_encoder_and_resumes_exactly_without_the_file(cli, job, tmp_path):
    vectors = write_vectors(tmp_path / "vectors.txt")
    job = *job, "--vectors", vectors, "--fit-steps", 150, "--max-steps", 3, "--output"
    frozen = "--encoder-rate-share", 0, "--softmax-rate-share", 0
    printed = cli(*job, tmp_path / "unbroken", *frozen).err
    assert "The vectors cover 100.0% of the tokens" in printed and "of 25 words" in printed
    assert "Paused while fitting" in cli(*job, tmp_path / "run", *frozen, "--max-minutes", 0).err
    targets = WordTargets.from_arrays(
        {n[len("progress/") :]: a for n, a in read_arrays(tmp_path / "run/checkpoint.h5").items()}
    )
    vectors.unlink()
    assert "has another --vectors" in cli.fails(*job[:4], "--output", tmp_path / "run")
    cli(*job, tmp_path / "run", *frozen)
    resumed, unbroken = (read_arrays(tmp_path / f"{n}/checkpoint.h5") for n in ("run", "unbroken"))
    assert resumed.keys() == unbroken.keys() and "progress/fit/vectors" not in resumed
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in resumed)

    elmo, size = elmo_tf.load(tmp_path / "run", engine="onnx"), targets.vectors.shape[1]
    (encoded,) = elmo.embed([targets.words], layers=0)
    nearest = (encoded[:, :size] @ targets.vectors.T).argmax(axis=1)
    assert np.mean(nearest == np.arange(len(nearest))) > 0.8
    row = (tmp_path / "run/vocab.txt").read_text().split().index("is")
    assert_close(resumed["weights/softmax/W"][row], targets.vectors[targets.words.index("is")])


def test_a_stored_run_4_resumes_within_its_fit(cli, tmp_path):
    """Never regenerate this sample."""
    run = shutil.copytree(RELEASED / "run-4", tmp_path / "run")
    flags = "--config", RELEASED / "run-1.json", "--vectors", "gone.txt", "--fit-steps", 3
    cli("train", RELEASED / "run-1.txt", *flags, "--max-steps", 2, "--output", run)
    actual, expected = map(read_arrays, [run / "weights.hdf5", RELEASED / "run-4-at-step-2.hdf5"])
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-5)


@pytest.mark.parametrize("variant", ["words-transformer", "char-lstm-taglm"])
def test_other_encoders_are_fitted_too(variant, cli, job, tmp_path):
    flags = "--config", RELEASED / f"run-2-{variant}.json", "--max-minutes", 0
    vectors = write_vectors(tmp_path / "vectors.txt")
    cli(*job[:2], *flags, "--vectors", vectors, "--output", tmp_path / "run")
    arrays = read_arrays(tmp_path / "run/checkpoint.h5")
    gradients = [array for name, array in arrays.items() if name.startswith("progress/fit/mean/")]
    assert gradients and all(gradient.any() for gradient in gradients)


def test_mistakes(cli, job, tmp_path):
    other_language = write_vectors(tmp_path / "de.txt", ["der", "ist", "a"])
    for flags, message in [
        (
            ["--vectors", other_language],
            "vectors for only 2% of the corpus's tokens. It lacks ['the'",
        ),
        (["--vectors", tmp_path / "none.txt"], "none.txt"),
        (["--vectors", job[1]], "is no word vector"),
        (["--vectors", other_language, "--from", STANDARD], "--vectors has no effect with --from"),
        (["--fit-steps", 5], "--fit-steps has no effect without --vectors"),
        (["--vectors-encoding", "latin-1"], "--vectors-encoding has no effect"),
    ]:
        assert message in cli.fails(*job, "--output", tmp_path / "run", *flags)
