"""On a GPU, no arithmetic falls back to the CPU, and no step of an LSTM adds a wait."""

import pytest
import tensorflow as tf

from elmo_tf.engines.tensorflow.engine import tensorflow_engine
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_training.batches import batches
from elmo_training.plan import Job, make_plan
from elmo_training.trainer import Trainer
from tests import placement
from tests.support import DATA, STANDARD

pytestmark = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="this TensorFlow registers no GPU kernels"
)
RELEASED = DATA / "released"
TAGLM, TRANSFORMER = RELEASED / "run-2-char-lstm-taglm", RELEASED / "run-2-words-transformer"


def traced(function, *inputs):
    return tf.function(function, autograph=False).get_concrete_function(*inputs).graph


def waits_of_steps(graph, time_loops):
    """Also checks for kernels. Only strings and integers may lack them, and only outside loops."""
    loops = list(placement.loops(graph))
    in_loops = [op for loop in loops for op in placement.ops_of(*placement.inner_graphs(loop))]
    with_floats = [
        op for op in placement.ops_of(graph) if any(t.dtype.is_floating for t in op.outputs)
    ]
    assert placement.without_gpu_kernel([*in_loops, *with_floats]) == []
    assert not {op.type for op in placement.ops_of(graph)} & placement.NEVER_DETERMINISTIC

    steps = [loop for loop in loops if is_over_time(loop)]
    assert len(steps) == time_loops
    return [wait for loop in steps for wait in placement.waits(loop)]


def is_over_time(loop):
    """An LSTM's step or its gradient: the innermost loop with gates."""
    ops = [op for graph in placement.inner_graphs(loop) for op in graph.get_operations()]
    has_gates = any(op.type == "Sigmoid" or placement.is_compiled(op) for op in ops)
    return has_gates and not any("While" in op.type for op in ops)


@pytest.mark.parametrize(
    ("model", "dtype", "stateful", "time_loops"),
    [
        (STANDARD, "float32", False, 4),
        (STANDARD, "mixed_bfloat16", True, 4),
        (TAGLM, "float32", False, 8),
        (TRANSFORMER, "float32", False, 0),
    ],
    ids=["paper", "paper-bfloat16-stateful", "character-lstm", "transformer"],
)
def test_embedding(model, dtype, stateful, time_loops, monkeypatch):
    monkeypatch.setattr("elmo_tf.kernels.staggered.LEAST_WIDTH", 1)
    bilm = build_bilm(open_model(model), dtype)
    state = bilm.start_state(2) if stateful else None
    sentences = tf.RaggedTensorSpec([None, None], tf.string)
    graph = traced(lambda tokens: bilm.run(tokens, state), sentences)
    assert waits_of_steps(graph, time_loops) == []


def test_the_embedders_own_graphs():
    """Its schedule comes from NumPy."""
    engine = tensorflow_engine(open_model(STANDARD), "float32")
    assert waits_of_steps(engine._encoder.graph, time_loops=0) == []
    assert waits_of_steps(engine._graph(False).graph, time_loops=4) == []


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer": "adagrad", "n_negative_samples_batch": 3, "reset_state": False},
        {"optimizer": "adam", "precision": "bfloat16", "reset_state": True},
    ],
    ids=["paper", "adam-bfloat16"],
)
def test_training(overrides, tmp_path):
    overrides = overrides | {"lstm.n_layers": 1, "batch_size": 2}
    job = Job([str(RELEASED / "run-1.txt")], tmp_path, str(STANDARD / "options.json"), overrides)
    plan, strategy = make_plan(job, 1), tf.distribute.get_strategy()
    trainer = Trainer(strategy, plan.model, plan.recipe, 1)
    width = plan.model.architecture.encoder.max_characters
    data = batches(plan.corpus, plan.vocabulary, plan.recipe, width, trainer.positions())
    batch = strategy.distribute_datasets_from_function(data).element_spec
    step, rate, flags = tf.constant(0, tf.int64), tf.constant(0.1), tf.zeros([3])
    graph = traced(trainer._replica_step, batch, trainer._state, step, rate, flags)
    # TensorFlow's gradient of any loop keeps its counter in a list on the GPU. We add no wait.
    for wait in waits_of_steps(graph, time_loops=4):
        assert "TensorListPushBack(variant, int32)" in wait or wait.startswith("TensorListPopBack")


def test_the_check_finds_each_kind_of_fault():
    def faulty(rows, ids):
        def step(t, rows):
            chosen = tf.reverse_sequence(tf.unique(ids).y[None], [1], seq_axis=1)[0]
            return t + 1, rows + tf.gather(rows, chosen[t])

        return tf.while_loop(lambda t, rows: rows[0] < 9, step, (0, rows))

    graph = traced(faulty, tf.TensorSpec([3]), tf.TensorSpec([3], tf.int32))
    (loop,) = placement.loops(graph)
    assert placement.without_gpu_kernel(placement.ops_of(graph)) == [
        "ReverseSequence(int32, int32)"
    ]
    assert {
        "the condition",
        "Unique(int32)",
        "StridedSlice(int32, int32, int32, int32) -> GatherV2(float32, int32, int32)",
    } <= set(placement.waits(loop))
