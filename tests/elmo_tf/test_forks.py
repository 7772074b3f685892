"""A forked worker works, or raises at once."""

import inspect
import multiprocessing
import os
import threading
import time

import numpy as np
import pytest

import elmo_tf
from elmo_tf import embedder
from elmo_tf.engines import choice
from elmo_tf.engines.onnx import engine as onnx_engine
from elmo_tf.text import spelling_model
from tests.support import DATA, STANDARD, assert_close, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:This machine runs")

TEXT = ["the bank rose", "it fell " * 40]


def in_a_fork(job):
    """Its result, or the message of its error."""
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def run():
        try:
            results.put(job())
        except elmo_tf.ElmoError as error:
            results.put(str(error))

    child = context.Process(target=run, daemon=True)
    child.start()
    try:
        return results.get(timeout=60)
    finally:
        child.kill()


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_default_works_inherited_pickled_and_loaded_anew(precision, monkeypatch):
    elmo = elmo_tf.load(STANDARD, precision)
    expected = elmo.embed(TEXT)
    monkeypatch.setattr(choice, "_may_have_a_gpu", lambda: True)
    monkeypatch.setattr(choice, "_visible_gpus", lambda: ["GPU:0"])
    elmo_tf.Elmo.from_preset(STANDARD)  # TensorFlow has started.
    assert_close(in_a_fork(lambda: elmo.embed(TEXT)), expected)
    assert_close(in_a_fork(lambda: elmo_tf.load(STANDARD, precision).embed(TEXT)), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_close(pool.apply_async(elmo.embed, [TEXT]).get(timeout=60), expected)


def test_what_needs_tensorflow_names_spawn():
    elmo, layer = elmo_tf.load(STANDARD, engine="tensorflow"), elmo_tf.Elmo.from_preset(STANDARD)
    for job in [
        lambda: elmo.embed(TEXT),
        lambda: elmo_tf.load(STANDARD, "bfloat16"),
        lambda: elmo_tf.load(layer),
        lambda: elmo_tf.load(DATA / "released" / "layer-3.keras"),
        lambda: elmo_tf.Elmo.from_preset(STANDARD),
        lambda: layer(np.array(TEXT, object)),
    ]:
        assert "'spawn'" in in_a_fork(job)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(elmo_tf.ElmoError, match="spawn"),
    ):
        pool.apply_async(elmo.embed, [TEXT]).get(timeout=60)


def test_a_fork_waits_for_another_threads_start(standard, monkeypatch):
    elmo, has_begun, start = (
        embedder.open_embedder(STANDARD),
        threading.Event(),
        choice.start_engine,
    )

    def slow_start(*arguments):
        has_begun.set()
        time.sleep(0.5)
        return start(*arguments)

    monkeypatch.setattr(embedder, "start_engine", slow_start)
    (thread := threading.Thread(target=elmo.embed, args=[TEXT])).start()
    has_begun.wait()
    assert_close(in_a_fork(lambda: elmo.embed(TEXT)), standard.embed(TEXT))
    thread.join()


def test_a_fork_scores_while_another_thread_counts_spellings(monkeypatch):
    elmo, has_begun, has_forked = elmo_tf.load("mini"), threading.Event(), threading.Event()
    ngrams, parent = spelling_model._ngrams, os.getpid()

    def held_up(word):
        if os.getpid() == parent and inspect.currentframe().f_back.f_code.co_name == "<genexpr>":
            has_begun.set()
            has_forked.wait()
        return ngrams(word)

    monkeypatch.setattr(spelling_model, "_ngrams", held_up)
    (thread := threading.Thread(target=elmo.score, args=[["zqzq"]])).start()
    has_begun.wait()
    try:
        forward = in_a_fork(lambda: elmo.score(["zqzq"])[0].forward)
    finally:
        has_forked.set()
        thread.join()
    assert forward == pytest.approx(elmo.score(["zqzq"])[0].forward)


def test_a_fork_counts_its_own_cores(monkeypatch):
    monkeypatch.setattr(onnx_engine, "usable_cores", lambda: 8)
    engine = elmo_tf.load(STANDARD)._start()
    monkeypatch.setattr(onnx_engine, "usable_cores", lambda: 1)
    assert in_a_fork(lambda: (engine._cores, engine._lanes)) == (1, 1)
    assert (engine._cores, engine._lanes) == (8, 4)


def test_a_parent_that_has_only_tensorflow_code_of_its_own():
    code = """
import os, signal, sys
import keras, tensorflow as tf

def in_a_fork(*engines):
    if not os.fork():
        signal.alarm(100)
        tf.constant(1.0)
        import elmo_tf
        for engine in engines:
            try:
                print(len(elmo_tf.load(sys.argv[1], engine=engine).embed(["a"])), flush=True)
            except elmo_tf.ElmoError as error:
                print("spawn" in str(error), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0

in_a_fork("tensorflow")  # It is imported, but has not started.
tf.constant(1.0)
in_a_fork("tensorflow", "auto")
"""
    assert run_python(code, STANDARD).split() == ["1", "True", "1"]


def test_a_forked_process_can_drop_the_model_and_it_runs_at_exit():
    code = """
import atexit, os, signal, sys, threading, elmo_tf
from elmo_tf.engines.onnx import engine

engine.usable_cores = lambda: 4
elmo = elmo_tf.load(sys.argv[1], "int8")
elmo.embed(["a b"])
for job in ["pass", "elmo.embed(['a'])", "del elmo"]:
    if not os.fork():
        signal.alarm(30)
        exec(job)
        sys.exit()
    print(os.wait()[1], flush=True)
threading.Thread(target=lambda: [elmo.embed(["a b"]) for _ in range(200)] and print(2)).start()
atexit.register(lambda: print(len(elmo.embed(["a"]))))
"""
    assert run_python(code, STANDARD).split() == ["0", "0", "0", "2", "1"]
