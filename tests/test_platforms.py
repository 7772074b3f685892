"""What Windows lacks is taken away here, since no test runs there."""

from packaging.requirements import Requirement

from tests.support import ROOT, STANDARD, run_python

WITHOUT = """
import os, signal, sys
import tensorflow  # Other libraries look after themselves.
import filelock, xopen
sys.modules.update(dict.fromkeys(["tensorflow_text", "fcntl", "resource", "pwd", "termios"]))
del signal.SIGHUP, signal.SIGKILL, os.fork, os.sched_getaffinity
import elmo_serving, elmo_tasks, elmo_training.run
from elmo_cli.main import main
sys.stderr = sys.stdout
print(main([*sys.argv[1:], "prose"]), main([*sys.argv[1:], "whitespace"]))
"""


def test_tensorflow_text_is_required_only_where_it_exists():
    requirements = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    (marker,) = (one.marker for one in requirements if one.name == "tensorflow-text")
    platforms = "linux", "darwin", "win32"
    assert [marker.evaluate({"sys_platform": name}) for name in platforms] == [True, True, False]


def test_without_it_raw_text_is_still_split(tmp_path):
    files = ROOT / "examples" / "bank.txt", tmp_path / "out.npz"
    printed = run_python(WITHOUT, "embed", *files, "--model", STANDARD, "--tokenizer")
    *written, statuses = printed.splitlines()
    assert ([line[:17] for line in written], statuses) == (["Wrote 4 sentences"] * 2, "0 0")
