"""An engine's threads do not survive a fork, so a child would wait for them for ever."""

import ctypes
import os
import weakref

from elmo_tf.errors import ElmoError

_first_process: int | None = None

# Freeing an ONNX session joins its threads, so a child must keep these, even as it exits.
kept_by_forks: weakref.WeakSet = weakref.WeakSet()


def _keep_for_ever() -> None:
    for owner in kept_by_forks:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):  # Windows has no forks.
    os.register_at_fork(after_in_child=_keep_for_ever)


def is_forked() -> bool:
    """Whether this is a fork of the process that first asked, as it does before any model runs."""
    global _first_process
    _first_process = _first_process or os.getpid()
    return _first_process != os.getpid()


def check_not_forked() -> None:
    if is_forked():
        raise ElmoError(
            "TensorFlow cannot run in a process that was forked after it started. Start workers "
            "with 'spawn', as in multiprocessing.get_context('spawn'), or use one process."
        )
