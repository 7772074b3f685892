"""Worker processes on this machine, to which Beam's in-process runner hands its tasks.

Beam's own local processes talk over unauthenticated ports on every network interface, and its
default runner downloads a program first. These use pipes, and download nothing.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from elmo_tf.engines.cores import share_cores, usable_cores
from elmo_tf.errors import ElmoError

MAX_DEFAULT_WORKERS = 8  # Each holds a model in memory.

Returned = TypeVar("Returned")


def default_count() -> int:
    return min(usable_cores(), MAX_DEFAULT_WORKERS)


class LocalWorkers:
    """Once a task has failed, all stop, and `failure` is the cause."""

    def __init__(self, count: int, preparations: Sequence[Callable[[], None]]) -> None:
        context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork.
        watched, self._lifeline = context.Pipe(duplex=False)
        arguments = watched, count, preparations
        self._pool = ProcessPoolExecutor(count, context, _start_worker, arguments)
        self._stopping = threading.Lock()
        self.failure: Exception | None = None

    def run(self, task: Callable[..., Returned], *arguments: Any) -> Returned:
        try:
            return self._pool.submit(task, *arguments).result()
        except BrokenProcessPool:
            message = "A worker was killed, perhaps for lack of memory. Run the same command again"
            self.stop(ElmoError(f"{message} to go on from the finished shards."))
            raise
        except Exception as error:
            self.stop(error)
            raise

    def stop(self, failure: Exception | None = None) -> None:
        with self._stopping:
            self.failure = self.failure or failure
            self._lifeline.close()

    def close(self) -> None:
        self.stop()
        self._pool.shutdown(cancel_futures=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """Beam pickles its steps even to run them in this process. They get this very object."""
        _in_this_process[id(self)] = self
        return _unpickle, (id(self),)


_in_this_process: weakref.WeakValueDictionary[int, LocalWorkers] = weakref.WeakValueDictionary()


def _unpickle(key: int) -> LocalWorkers:
    return _in_this_process[key]


def _start_worker(
    lifeline: Connection, workers: int, preparations: Sequence[Callable[[], None]]
) -> None:
    def exit_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()  # The system closes the other end even if the parent is killed.
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    share_cores(workers)
    for prepare in preparations:
        prepare()
