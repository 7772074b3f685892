import signal
import threading
import time

import pytest

import elmo_tf
from elmo_tf.engines import threads
from tests.support import assert_close


def test_ctrl_c_stops_the_work_in_one_long_sentence(engine, monkeypatch):
    elmo, futures, wait = elmo_tf.load("mini", engine=engine), [], threads.wait
    expected = elmo.embed(["a b"])

    def interrupted(running, seconds):
        futures.extend(running)
        time.sleep(0.3)  # So that they are under way.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return wait(running, seconds)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "wait", interrupted)
        elmo.embed(["a b " * 50_000])
    signal.signal(signal.SIGINT, before)
    assert futures and all(future.exception(60) for future in futures)  # None ran to its end.
    assert_close(elmo.embed(["a b"]), expected, 0)
