import json
import re
import shutil
import signal
import subprocess
import time

import filelock
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import elmo_tf
from elmo_cli.main import main
from elmo_tf.scoring import total_score
from elmo_tf.spec.architecture import Architecture
from elmo_training.plan import Job, make_plan
from elmo_training.recipe import NAMED_CONFIGS, Recipe, overridden, read_config
from tests.support import (
    COMMAND,
    STANDARD,
    TRAINED,
    assert_close,
    needs_reference,
    read_arrays,
    read_json,
)
from tests.training import cluster


@pytest.fixture(scope="module")
def unbroken(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert main([*map(str, job), "--output", str(folder), "--dev", str(job[1])]) == 0
    return folder


def weights(folder):
    arrays = read_arrays(folder / "checkpoint.h5")
    return [array for name, array in arrays.items() if name.startswith("weights/")]


def step_of(folder):
    return int(read_arrays(folder / "checkpoint.h5")["progress/step"])


def test_a_run_learns_and_plots_its_curves(job, unbroken):
    lines = job[1].read_text().splitlines()
    scores = elmo_tf.load(unbroken, engine="onnx").score(lines, closed_vocabulary=True)
    # Word frequencies alone give 13, and a perfect model 11 ** (1 / 5) = 1.6.
    as_trained = elmo_tf.load(unbroken, stateful=True, batch_size=1, engine="onnx")
    assert total_score(as_trained.score(lines)).perplexity < 4
    curves = EventAccumulator(str(unbroken / "logs")).Reload()
    assert {"train/sampled_loss", "train/tokens_per_second"} < set(curves.Tags()["tensors"])
    points = curves.Tensors("dev/perplexity")
    assert [point.step for point in points] == [0, 25, 50, 75, 100, 120]
    plotted = [np.frombuffer(point.tensor_proto.tensor_content, "float32") for point in points]
    assert_close(min(plotted), [total_score(scores).perplexity], 1e-4)


def test_a_run_that_carried_state_starts_from_a_primed_one(job, unbroken):
    elmo, lines = elmo_tf.load(unbroken, engine="onnx"), job[1].read_text().splitlines()
    primed = total_score(elmo.score(lines)).perplexity
    elmo.prime([])
    assert primed < 0.8 * total_score(elmo.score(lines)).perplexity
    as_trained = elmo_tf.load(unbroken, stateful=True, batch_size=1, engine="onnx")
    assert primed == pytest.approx(total_score(as_trained.score(lines)).perplexity, rel=0.03)


def test_killed_and_stopped_runs_end_as_an_unbroken_one(cli, job, unbroken, tmp_path):
    command = [*COMMAND, *job, "--output", tmp_path, "--checkpoint-seconds", "0"]
    steps = []
    for moment in ("in a save", "later", "SIGTERM"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            cluster.wait_for_saves(tmp_path / "checkpoint.h5", 5, process)
            while moment == "in a save" and process.poll() is None:
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.01)
                if list(tmp_path.glob(".*.partial/*/checkpoint.h5")):
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(0.003)
            time.sleep(0.137 * (moment == "later"))
            process.send_signal(signal.SIGTERM if moment == "SIGTERM" else signal.SIGKILL)
            errors = process.communicate(timeout=120)[1]
        steps.append(step_of(tmp_path))
        assert elmo_tf.load(tmp_path, engine="onnx").dim == 16
    assert process.returncode == 0
    assert f"Paused at step {steps[-1]}" in errors
    assert 0 < steps[0] < steps[1] < steps[2] < 120

    shutil.rmtree(tmp_path / "corpus")  # It is only a cache.
    assert f"Resuming at step {steps[-1]}" in cli(*job, "--output", tmp_path).err
    assert_close(weights(tmp_path), weights(unbroken), 1e-5)
    assert not list(tmp_path.glob(".*.partial"))


@pytest.mark.skipif(not cluster.is_available(), reason="needs a network namespace")
def test_two_workers_that_lose_one_end_as_two_devices_do(job, tmp_path):
    options = read_json(job[3])  # Five processes trace a step, in time that grows with its arrays.
    options["char_cnn"] |= {"filters": [[2, 12]], "n_highway": 0}
    (tmp_path / "options.json").write_text(json.dumps(options))
    job = [*job[:3], tmp_path / "options.json", "--max-steps", "40"]
    subprocess.run([*COMMAND, *job, "--output", tmp_path / "devices", "--devices", "2"], check=True)
    command = [*COMMAND, *job, "--output", tmp_path / "workers", "--checkpoint-seconds", "0"]
    (status, errors), _ = cluster.run_workers(command, tmp_path / "workers" / "checkpoint.h5")
    assert status == 1
    assert "A worker was lost" in errors
    assert 0 < step_of(tmp_path / "workers") < 40
    for status, errors in cluster.run_workers(command):
        assert status == 0, errors
    assert_close(weights(tmp_path / "workers"), weights(tmp_path / "devices"), 1e-5)


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(cli, job, tmp_path):
    flags = "--output", tmp_path, "--learning-rate", 1e38, "--weight-decay", 0.9
    assert "not finite" in cli(*job, *flags, status=1).err
    assert step_of(tmp_path) == 0
    assert all(np.isfinite(array).all() for array in weights(tmp_path))


def test_another_run_is_refused_and_nothing_changes(cli, job, unbroken, tmp_path):
    before = {
        path: path.stat().st_mtime_ns for path in unbroken.rglob("*.*") if path.name != ".lock"
    }
    (tmp_path / "vocab.txt").write_text("<S>\n</S>\n<UNK>\nthe\n")
    (tmp_path / "more.txt").write_text(job[1].read_text())
    for flags, message in [
        (["--lstm-dim", 32], "architecture.lstm.dim: 24, not 32"),
        (["--vocab_file", tmp_path / "vocab.txt"], "vocabulary: 27 words"),
        (["--vocab-size", 9], "vocabulary: 27 words"),
        (["--batch_size", 4], "batch size times devices: 8, not 4"),
        (["--train_prefix", tmp_path / "more*"], "corpus: 1,200 tokens"),
    ]:
        assert f"another {message}" in cli.fails(*job, "--save_dir", unbroken, *flags)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert "did not begin from mini" in cli.fails(*job, "--output", unbroken, "--from", "mini")
    with filelock.FileLock(unbroken / ".lock"):
        assert "Another process" in cli.fails(*job, "--output", unbroken)


def test_mistakes(cli, job, tmp_path):
    (tmp_path / "blank.txt").write_text("\n\n")
    output = "--output", tmp_path / "run"
    for arguments, message in [
        ([*job, "--output", tmp_path], "is not a run"),
        ([*job, *output, "--dropout", 1], "dropout"),
        ([*job, *output, "--config", "huge"], "mini, compact, small"),
        ([*job, *output, "--dev", tmp_path / "none"], "Cannot read"),
        (["train", tmp_path / "blank.txt", *output], "no text"),
        ([*job[:2], tmp_path / "typo", *output], "typo: it is missing"),
        ([*job, "--output", "gs://bucket/run"], "local path"),
        (["train", *output], "Name the files"),
        ([*job, *output, "--from", STANDARD, "--n-layers", 3], "no flag can change it"),
        ([*job, *output, "--optimizer", "adagrad", "--weight-decay", 0], "no effect with Adagrad"),
        ([*job[:2], *output, "--config", "small", "--warmup-steps", 5], "--warmup-steps has no"),
        ([*job, *output, "--epochs", 2, "--max-steps", 3], "--epochs has no effect"),
        ([*job, *output, "--vocab-size", 9, "--vocab-file", "v"], "--vocab-size has no effect"),
        ([*job[:2], *output, "--config", "mini-words", "--n-highway", 0], "--n-highway has no"),
        ([*job, *output, "--no-split-sentences", "--language", "de"], "--language has no"),
        ([*job, *output, "--id-column", "id"], "--id-column has no effect"),
        ([*job, *output, "--sheet", 1], "--sheet has no effect"),
    ]:
        assert message in cli.fails(*arguments)


def test_proteins_with_the_full_softmax_in_bfloat16(cli, job, tmp_path):
    (tmp_path / "p.fasta").write_text(">a\nMKVLA\n>b\nMKA\n")
    flags = "--precision", "bfloat16", "--reset-state", "--optimizer", "adagrad", "--max-minutes", 0
    errors = cli("train", tmp_path / "p.fasta", *job[2:], "--output", tmp_path / "run", *flags).err
    assert re.search("(?s)8 tokens, 8 words.*full softmax.*Paused at step 1\\.", errors)
    assert len(elmo_tf.load(tmp_path / "run", engine="onnx").embed(["MKV"])[0]) == 3


def test_reset_state_trains_on_what_score_measures(cli, job, scoring_model, tmp_path):
    (tmp_path / "text").write_text("the bank rose\n")
    flags = [
        "--reset-state",
        "--dropout",
        "0",
        "--max-steps",
        "1",
        "--unroll-steps",
        "12",
        "--negatives",
        "99",
    ]
    arguments = "train", tmp_path / "text", "--from", scoring_model, "--output", tmp_path / "run"
    (loss,) = set(re.findall(r" loss=([\d.]+)", cli(*arguments, *flags).err))
    (score,) = elmo_tf.load(scoring_model).score(["the bank rose"])
    assert float(loss) == pytest.approx(np.log(score.perplexity), abs=1e-3)


def test_fine_tuning_weights_that_have_no_softmax(cli, job, standard, tmp_path):
    parent = shutil.copytree(STANDARD, tmp_path / "parent")
    command = *job[:2], "--from", parent, "--output", tmp_path / "run", "--batch-size", 4
    cli(*command, "--max-steps", 10)
    shutil.rmtree(parent)  # A resumed run no longer needs it.
    warned = re.findall("warning: (.*)", cli(*command, "--max-steps", 9).err)
    assert warned == ["The run's max_steps changes from 10 to 9."]
    tuned = elmo_tf.load(tmp_path / "run", engine="onnx")
    assert 0 < np.abs(tuned.embed(["the a"])[0] - standard.embed(["the a"])[0]).max() < 0.3
    assert tuned.score(["the a is l"])[0].perplexity < 27


@needs_reference
def test_fine_tuning_a_bilm_tf_checkpoint_takes_its_recipe(cli, job, tmp_path):
    flags = "--from", TRAINED / "checkpoint", "--output", tmp_path, "--max-steps", 1
    assert "--vocab_file" in cli.fails(*job[:2], *flags)
    assert "500 words" in cli(*job[:2], *flags, "--vocab_file", TRAINED / "vocab.txt").err
    assert read_arrays(tmp_path / "checkpoint.h5")["progress/accumulator/softmax/W"].min() > 1


def test_epochs_override_a_configs_steps(job, tmp_path):
    plan = make_plan(Job([str(job[1])], tmp_path, str(job[3]), {"n_epochs": 0.32}), 1)
    assert plan.total_steps == 10


def test_named_configs():
    millions = [
        round(Architecture.from_options(read_config(name)).parameters / 1e6, 1)
        for name in NAMED_CONFIGS
    ]
    assert millions[2:] == [13.6, 28.0, 93.6]
    assert Recipe(**read_config("original")) == Recipe(learning_rate=0.2)
    assert (
        Recipe(**overridden(read_config("small"), {"optimizer": "adam"})).peak_learning_rate < 0.01
    )
