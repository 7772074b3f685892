"""Python answers Ctrl-C only between native calls, so the caller waits and other threads work."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")


def in_threads(
    jobs: Sequence[Callable[[], Result]], cancel: Callable[[], None], are_quick: bool = False
) -> list[Result]:
    """Runs them all at once. `cancel` must make them end soon.

    Of quick jobs the caller takes the first, as waking a thread would be a good part of its time.
    """
    try:
        futures = [_started(job) for job in jobs[are_quick:]]
        results = [job() for job in jobs[:are_quick]]
        while wait(futures, 0.2).not_done:  # A signal does not always end a wait.
            pass
    except BaseException:
        cancel()
        raise
    return results + [future.result() for future in futures]


def _started(job: Callable[[], Result]) -> Future[Result]:
    try:
        return _pool_of(os.getpid()).submit(job)
    except RuntimeError:  # Once the program is ending, a pool refuses work.
        done = Future[Result]()
        done.set_result(job())
        return done


@functools.cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    """A fork needs its own. It starts a thread only when none is idle."""
    return ThreadPoolExecutor(1024, "elmo")
