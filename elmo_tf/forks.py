"""Only the thread that forks lives on in the child, which would wait for the others for ever."""

# These two take locks before a fork. Imported first, they do so after `_wait_for_starts`.
import concurrent.futures.thread  # noqa: F401
import contextlib
import ctypes
import functools
import logging  # noqa: F401
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from elmo_tf.errors import ElmoError

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC.
Value = TypeVar("Value", covariant=True)

# Freeing an ONNX session joins its threads, so a child must keep these, even as it exits.
kept_by_forks: weakref.WeakSet = weakref.WeakSet()
_starting_threads: list[int] = []
_change = threading.Condition()


@contextlib.contextmanager
def forks_wait() -> Iterator[None]:
    """For what imports or holds a lock: a child would inherit it half done."""
    with _change:
        _starting_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _change:
            _starting_threads.remove(threading.get_ident())
            _change.notify_all()


class cached_property(functools.cached_property[Value]):
    """Without Python 3.11's lock, which a child would inherit held."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


def tensorflow_can_run() -> bool:
    return not _has_lost_tensorflow


def check_tensorflow_can_run() -> None:
    if _has_lost_tensorflow:
        raise ElmoError(
            "TensorFlow cannot run in a process that was forked after it started. Start workers "
            "with 'spawn', as in multiprocessing.get_context('spawn'), or use one process."
        )


def _tensorflow_has_started() -> bool:
    """Its threads start with its first operation. No public name tells without starting them."""
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    return getattr(context, "_initialized", False)


def _started_before_a_fork() -> bool:
    """For a child whose parent never imported this: Linux lists a process's threads by name."""
    if sys.platform != "linux" or not _tensorflow_has_started():
        return False
    with contextlib.suppress(OSError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        if flags & _FORKED_WITHOUT_EXEC:
            time.sleep(0.1)  # New threads name themselves.
            names = (path.read_bytes() for path in Path("/proc/self/task").glob("*/comm"))
            return b"tf_Compute\n" not in names
    return False


def _wait_for_starts() -> None:
    _change.acquire()
    _change.wait_for(lambda: set(_starting_threads) <= {threading.get_ident()})


def _in_child() -> None:
    global _change, _has_lost_tensorflow
    _change, _has_lost_tensorflow = threading.Condition(), _tensorflow_has_started()
    for owner in kept_by_forks:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


_has_lost_tensorflow = _started_before_a_fork()
if hasattr(os, "register_at_fork"):  # Windows has no forks.
    os.register_at_fork(
        before=_wait_for_starts, after_in_parent=lambda: _change.release(), after_in_child=_in_child
    )
