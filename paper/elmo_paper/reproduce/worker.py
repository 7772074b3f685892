"""Sets up a process that runs experiments. It must run before TensorFlow is imported."""

import multiprocessing
import os
import threading
from pathlib import Path

from elmo_tf.engines.cores import usable_cores


def start_worker(workers: int, log: Path) -> None:
    if workers > 1:  # They share the machine.
        threads = str(max(1, usable_cores() // workers))
        for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
            os.environ.setdefault(name, threads)
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with log.open("ab") as file:
        os.dup2(file.fileno(), 2)  # For TensorFlow's native libraries, which write there directly.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The parent holds the folder's lock. If it is killed, a new run may take the folder over."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
