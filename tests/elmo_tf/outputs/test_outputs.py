"""No output replaces an input or a model, and no partial file stays for ever."""

import errno
import shutil
import subprocess
import sys
import tarfile

import pytest

import elmo_tf
from elmo_tf import InputError
from elmo_tf.files import atomic
from elmo_tf.files.atomic import replacing, scratch_folder, sole_writer
from elmo_tf.outputs.checks import checked_output
from tests.support import DATA, STANDARD

RELEASED = DATA / "released"


@pytest.fixture
def models(tmp_path):
    """A folder with a model of every kind, and nothing else."""
    for folder in (RELEASED / "model-1", RELEASED / "run-1", DATA / "bilm-tf-words" / "checkpoint"):
        shutil.copytree(folder, tmp_path / folder.name)
    for name in ("export-1.tar.gz", "tasks-1.tar.gz", "layer-1.keras"):
        shutil.copy(RELEASED / name, tmp_path)
    shutil.copy(STANDARD / "weights.hdf5", tmp_path / "alone.bin")
    shutil.make_archive(tmp_path / "model", "zip", RELEASED / "model-1")
    with tarfile.open(RELEASED / "tasks-1.tar.gz") as tar:
        members = [m for m in tar if {"tagging", "export"} & set(m.name.split("/"))]
        tar.extractall(tmp_path, members, filter="data")
    (tmp_path / "tagging" / "results.json").write_text("{}")
    (tmp_path / "published").mkdir()
    shutil.copy(STANDARD / "options.json", tmp_path / "published" / "elmo_options.json")
    shutil.copy(STANDARD / "weights.hdf5", tmp_path / "published" / "elmo.hdf5")
    return tmp_path


def test_every_file_of_every_kind_of_model_is_refused(models, tmp_path_factory):
    files = [path for path in models.rglob("*") if path.is_file()]
    assert {"task-weights.hdf5", "checkpoint.h5", "saved_model.pb"} < {path.name for path in files}
    links = tmp_path_factory.mktemp("links")
    for number, path in enumerate(files):
        (links / f"{number}.csv").symlink_to(path)
        for name in (path, links / f"{number}.csv"):
            with pytest.raises(InputError, match="holds a model"):
                checked_output(name)


def test_a_models_file_that_is_a_link_is_refused(models):
    options = models / "model-1" / "options.json"
    options.symlink_to(options.rename(models / "blob"))
    with pytest.raises(InputError, match="holds a model"):
        checked_output(options)


@pytest.mark.parametrize(
    "name",
    [
        "checkpoint/vectors.hdf5",
        "published/vectors.hdf5",
        "published/more_options.json",
        "model-1/Weights.HDF5",
        "model-1/saved_model.pb",
        "export/options.json",
        "export/2/predictions.csv",
    ],
)
def test_a_new_name_that_would_stop_a_model_loading_is_refused(models, name):
    with pytest.raises(InputError, match="a name that a model needs"):
        checked_output(models / name)


def test_other_files_can_be_written_beside_a_model_again_and_again(models):
    folders = "model-1", "run-1", "tagging", "export", "export/1"
    names = [f"{f}/{n}" for f in folders for n in ("predictions.csv", "vectors.hdf5", "out.json")]
    for name in 2 * [*names, "checkpoint/out.npz", "published/out.csv", "new/options.json"]:
        with replacing(checked_output(models / name)) as partial:
            partial.write_text("results")
    for name in ("model-1", "run-1", "published"):
        assert elmo_tf.load(models / name).embed(["Yes"])[0].any()


def test_an_input_is_refused_by_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (text := tmp_path / "in.txt").write_text("a")
    (tmp_path / "soft").symlink_to(text)
    (tmp_path / "hard").hardlink_to(text)
    with text.open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        for output in (text, "~/in.txt", "~/soft", "~/hard", "~/none/../in.txt"):
            for source in (text, "~/in.txt", tmp_path / "soft", "-"):
                with pytest.raises(InputError, match="would overwrite"):
                    checked_output(output, [None, "mini", source])
        assert checked_output("~/out.txt", ["-", text]) == tmp_path / "out.txt"


def test_the_next_writer_clears_up_after_a_killed_one_but_not_a_living_one(tmp_path):
    # The module alone, because importing its package would import TensorFlow.
    code = f"""
import pathlib, runpy, sys, unittest.mock
sys.modules["elmo_tf.errors"] = unittest.mock.Mock()
with runpy.run_path({atomic.__file__!r})["replacing"](pathlib.Path("out.txt")) as partial:
    partial.write_text("half")
    print(partial, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    (tmp_path / ".notes.partial").write_text("not ours")
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as writer:
        half = tmp_path / writer.stdout.readline().strip()
        with scratch_folder(tmp_path) as own, replacing(tmp_path / "out.txt") as partial:
            partial.write_text("whole")
            assert own.is_dir()
        assert half.read_text() == "half"
        writer.kill()
    with replacing(tmp_path / "other.txt") as partial:
        partial.write_text("whole")
    assert {path.name for path in tmp_path.iterdir()} == {".notes.partial", "other.txt", "out.txt"}


def test_a_failure_inside_a_partial_folder_names_the_file_that_was_meant(tmp_path):
    with (
        pytest.raises(InputError) as failure,
        replacing(tmp_path / "model") as folder,
        replacing(folder / "weights.hdf5"),
    ):
        raise OSError(errno.ENOSPC, "")
    assert str(failure.value).startswith(f"Cannot write {tmp_path / 'model' / 'weights.hdf5'}: No")
    assert not any(tmp_path.iterdir())


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with sole_writer(tmp_path / "run"), pytest.raises(InputError, match="Another process"):
        sole_writer(tmp_path / "run").__enter__()
    with sole_writer(tmp_path / "run"):
        pass
