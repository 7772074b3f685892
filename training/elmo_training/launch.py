"""Starts or resumes a run. Its flags and files are read first, and TensorFlow starts after."""

import contextlib
import functools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from elmo_tf.files.atomic import sole_writer
from elmo_tf.files.lines import check_readable
from elmo_tf.files.paths import is_url
from elmo_tf.loaders.model_folder import OPTIONS
from elmo_tf.readers.text_files import TextFiles
from elmo_training.checkpoints import check_is_for_a_run
from elmo_training.plan import Job, make_plan

if TYPE_CHECKING:
    from elmo_training.devices import Devices


def train(job: Job, device_count: int | None = None) -> None:
    """Starts or resumes the run in `job.output`, and trains until it is done or paused."""
    deadline = time.monotonic() + 60 * job.max_minutes

    @functools.cache
    def devices() -> "Devices":
        from elmo_training.devices import choose_devices

        return choose_devices(device_count)

    # Only TensorFlow knows a cluster's chief. Other workers need none of the files.
    is_chief = not os.environ.get("TF_CONFIG") or devices().is_chief
    if is_chief:
        TextFiles(job.files, single_pass=True).check_all_are_there()
        check_readable(job.dev_file)
        check_is_for_a_run(job.output)
    with sole_writer(job.output) if is_chief else contextlib.nullcontext():
        if job.parent and _may_run_tensorflow(job.parent):
            devices()
        plan = make_plan(job, lambda: devices().replicas) if is_chief else None
        from elmo_training import run

        run.train(job, plan, devices(), deadline)


def _may_run_tensorflow(model: str) -> bool:
    """Opening a Hub module or a .keras file does, and after that no devices can be chosen."""
    path = Path(model).expanduser()
    return is_url(model) or (path.exists() and not (path / OPTIONS).exists())
