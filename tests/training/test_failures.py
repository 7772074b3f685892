"""A run loses nothing to a full disk, a hang-up, or a second run in its folder."""

import resource
import shutil
import signal

import pytest

import elmo_tf
from elmo_cli.main import main
from elmo_training import run
from tests.support import DATA, assert_close, read_arrays

RELEASED = DATA / "released"


@pytest.fixture
def resume(tmp_path):
    """The command that takes a stored run from step 3 to step 6, saving after each."""
    shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    flags = "--config", RELEASED / "run-1.json", "--max-steps", 6, "--checkpoint-seconds", 0
    return "train", RELEASED / "run-1.txt", "--output", tmp_path / "run", *flags


def before_each_save(monkeypatch, action):
    write = run.write_checkpoint

    def watched(folder, model, progress, settings):
        action(int(progress["step"]))
        write(folder, model, progress, settings)

    monkeypatch.setattr(run, "write_checkpoint", watched)


def test_a_run_survives_a_rival_a_hang_up_and_a_full_disk(cli, resume, tmp_path, monkeypatch):
    folder, rivals, limit = tmp_path / "run", [], resource.getrlimit(resource.RLIMIT_FSIZE)
    (folder / ".checkpoint.h5.0123abcd.partial").write_text("from a killed, earlier release")
    (folder / ".corpus.old.partial").mkdir()

    def start_a_rival_and_hang_up(step):
        if step == 3:
            rivals.append(main(list(map(str, resume))))
            signal.raise_signal(signal.SIGHUP)

    with monkeypatch.context() as patch:
        before_each_save(patch, start_a_rival_and_hang_up)
        before = signal.signal(signal.SIGHUP, lambda *_: None)  # The tests may run under nohup.
        printed = cli(*resume).err
        signal.signal(signal.SIGHUP, before)
    assert rivals == [1]
    assert "Another process is writing" in printed and "Paused at step 4" in printed

    def fill_the_disk(step):
        if step == 6:
            half = (folder / "checkpoint.h5").stat().st_size // 2
            resource.setrlimit(resource.RLIMIT_FSIZE, (half, limit[1]))

    with monkeypatch.context() as patch:
        before_each_save(patch, fill_the_disk)
        try:
            last_line = cli(*resume, status=1).err.splitlines()[-1]
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert last_line == f"elmo-tf: Cannot write {folder / 'checkpoint.h5'}: File too large."
    assert {path.name for path in folder.glob(".*")} <= {".lock"}
    assert elmo_tf.load(folder).dim

    assert "Resuming at step 5" in cli(*resume).err
    actual = read_arrays(folder / "weights.hdf5")
    expected = read_arrays(RELEASED / "run-1-at-step-6.hdf5")
    assert_close([actual[name] for name in expected], list(expected.values()), 1e-5)


@pytest.mark.parametrize("name", ["corpus", "corpus/mine.txt", "logs/mine.txt", "vocab.txt"])
def test_a_users_files_in_the_output_are_left_alone(cli, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "is not a run" in cli.fails("train", RELEASED / "run-1.txt", "--output", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_corpus_is_not_rebuilt_over_a_users_file(cli, resume, tmp_path):
    corpus = tmp_path / "run" / "corpus"
    (corpus / "text").rename(corpus / "mine.txt")
    assert "did not write" in cli.fails(*resume)
    assert (corpus / "mine.txt").exists()


def test_logs_that_cannot_be_written_are_one_line(cli, resume, tmp_path):
    (tmp_path / "run" / "logs").write_text("in the way")
    last_line = cli(*resume, status=1).err.splitlines()[-1]
    assert last_line.startswith("elmo-tf: Cannot write TensorBoard's logs")
