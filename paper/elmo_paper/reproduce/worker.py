"""Sets up a process that runs experiments. It must run before TensorFlow is imported."""

import multiprocessing
import os
import threading
from pathlib import Path

from elmo_tf.engines.cores import share_cores


def start_worker(workers: int, log: Path) -> None:
    share_cores(workers)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 2)  # For TensorFlow's native libraries, which write there directly.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The parent holds the folder's lock. If it is killed, a new run may take the folder over."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
