import os

import pytest

from elmo_tf.engines import cores

VARIABLES = "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """One with 64 cores, whose control groups are files in `tmp_path`."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def version_1(quota):
    """Docker mounts a container's group as the root, but lists it by the host's path."""
    return {
        "own": "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n0::/",
        "cpu,cpuacct/cpu.cfs_quota_us": quota,
        "cpu,cpuacct/cpu.cfs_period_us": 100_000,
    }


@pytest.mark.parametrize(
    "files, expected",
    [
        ({}, 64),
        ({"own": "0::/", "cpu.max": "max 100000"}, 64),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"own": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "9900000 100000"}, 64),
        ({"own": "0::/a/b:c", "a/cpu.max": "200000 100000", "a/b:c/cpu.max": "max 100000"}, 2),
        (version_1(400_000), 4),
        (version_1(-1), 64),
    ],
)
def test_a_quota_limits_both_engines(machine, files, expected):
    machine(files)
    assert cores.usable_cores() == expected
    cores.fit_tensorflow_to_cores()
    limit = str(expected) if expected < 64 else None
    assert list(map(os.environ.get, VARIABLES)) == [None, limit, limit]


@pytest.mark.parametrize("asked, expected", [("3", 3), ("99", 64), ("0", 64), ("", 64), ("x", 64)])
def test_a_user_can_ask_for_fewer(asked, expected):
    os.environ["OMP_NUM_THREADS"] = asked
    assert cores.usable_cores() == expected


@pytest.mark.parametrize("workers, share", [(2, 2), (9, 1)])
def test_workers_share_the_quota(machine, workers, share):
    machine({"own": "0::/", "cpu.max": "500000 100000"})
    cores.fit_tensorflow_to_cores()  # As their parent has.
    cores.share_cores(workers)
    assert list(map(os.environ.get, VARIABLES)) == [str(share)] * 3
    assert cores.usable_cores() == share
