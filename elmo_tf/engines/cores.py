"""How many threads or workers can run at once. More would only wait for each other."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_OF_TENSORFLOW = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"


def usable_cores() -> int:
    """The least of the affinity mask, a container's CPU quota, and OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    wishes = [int(asked)] if asked.isdecimal() and int(asked) else []
    return min([_cores_in_mask(), *_quotas(), *wishes])


def fit_tensorflow_to_cores() -> None:
    """It would count the mask alone. This has no effect once it has started."""
    if (cores := usable_cores()) < _cores_in_mask():
        for name in _OF_TENSORFLOW:
            os.environ.setdefault(name, str(cores))


def share_cores(workers: int) -> None:
    """Leaves this process its part of them. Call it before an engine starts."""
    if workers > 1:
        share = str(max(1, usable_cores() // workers))
        os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", *_OF_TENSORFLOW], share))


def _cores_in_mask() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quotas() -> Iterator[int]:
    """Those of this process's control groups and of all above them, in either version."""
    for line in _OWN_CGROUPS.read_text("latin-1").splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = PurePosixPath(path.lstrip("/"))
        for group in (_CGROUPS / controllers / part for part in [own, *own.parents]):
            with contextlib.suppress(OSError, ValueError):  # No file, or the quota "max".
                words = " ".join((group / name).read_text("ascii") for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield math.ceil(quota / period)
