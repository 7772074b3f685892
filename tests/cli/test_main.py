"""What every command shares: signals, failures of the system, and --version."""

import errno
import os
import signal
import subprocess
import tomllib

import pytest

from elmo_cli import info
from elmo_tf.files.atomic import replacing
from tests.support import COMMAND, ROOT, run_python


@pytest.mark.parametrize("nohup", [False, True])
def test_a_hang_up_removes_partial_files_unless_it_is_ignored(cli, tmp_path, monkeypatch, nohup):
    def write(_):
        with replacing(tmp_path / "out") as partial:
            partial.write_text("whole")
            signal.raise_signal(signal.SIGHUP)

    monkeypatch.setattr(info, "run", write)
    inherited = signal.SIG_IGN if nohup else lambda *_: None
    before = signal.signal(signal.SIGHUP, inherited)
    try:
        printed = cli("info", status=0 if nohup else 130)
    finally:
        assert signal.signal(signal.SIGHUP, before) == inherited
    assert printed.err == ("" if nohup else "elmo-tf: interrupted\n")
    assert [path.name for path in tmp_path.iterdir()] == (["out"] if nohup else [])


def test_any_failure_of_the_system_is_one_line(cli, monkeypatch):
    def fail(_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), "some/folder")

    monkeypatch.setattr(info, "run", fail)
    assert cli.fails("info") == "elmo-tf: some/folder: Read-only file system."


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_one_line():
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE, text=True, env=buffered
        )
    assert (done.returncode, done.stderr) == (
        1,
        "elmo-tf: standard output: No space left on device.\n",
    )


def test_the_version_needs_no_tensorflow():
    code = """
import atexit, sys, elmo_cli.main
atexit.register(lambda: print("tensorflow" in sys.modules))
elmo_cli.main.main(["--version"])
"""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_python(code).split() == ["elmo-tf", version, "False"]
