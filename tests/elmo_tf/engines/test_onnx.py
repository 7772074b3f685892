"""The ONNX engine and file against TensorFlow's. test_parity.py has the recorded outputs."""

import pickle
import warnings

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elmo_serving
import elmo_tf
from elmo_tf.engines.onnx import engine as reader
from elmo_tf.engines.onnx import file
from elmo_tf.engines.prefix_tree import prefix_tree
from tests.onnx_files import character_ids, layers_from_onnx, run_onnx
from tests.support import ARCHITECTURES, DATA, STANDARD, assert_close, recorded

pytestmark = pytest.mark.filterwarnings("ignore:This machine runs")

SENTENCES = [["the", "bank", "rose", "."], [], ["the", "bank", "of", "the", "river"], ["é" * 40]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return {
        precision: elmo_serving.export(STANDARD, folder / f"{precision}.onnx", precision=precision)
        for precision in ("float32", "int8")
    }


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1), st.booleans())
def test_the_tree_has_one_node_for_each_beginning(sentences, share):
    tree = prefix_tree(sentences, share)
    read = [() if share else (row,) for row in range(len(sentences))]
    beginnings = []
    for start, stop in zip(tree.step_splits, tree.step_splits[1:], strict=False):
        read = [(*read[tree.parents[n]], tree.words[n]) for n in range(start, stop)]
        beginnings += read
    expected = [
        (*[row] * (not share), *words[: end + 1])
        for row, words in enumerate(sentences)
        for end in range(len(words))
    ]
    assert [beginnings[node] for node in tree.node_of_token] == expected
    assert len(beginnings) == len(set(expected))


def test_scores_substitutes_and_priming(scoring_model, tmp_path):
    elmos = [elmo_tf.load(scoring_model, engine=name) for name in ("tensorflow", "onnx")]
    for _ in ("unprimed", "primed"):
        assert_close(*(elmo.embed(SENTENCES, "all") for elmo in elmos))
        assert_close(*([score[:2] for score in elmo.score(SENTENCES)] for elmo in elmos), 1e-4)
        expected, actual = (dict(elmo.substitutes(SENTENCES[0], 1)) for elmo in elmos)
        assert actual == pytest.approx(expected, abs=1e-5)
        for elmo in elmos:
            elmo.prime(SENTENCES)
    expected = elmos[0].embed(SENTENCES, "all")
    elmos[1].save(tmp_path / "saved")
    assert_close(elmo_tf.load(tmp_path / "saved").embed(SENTENCES, "all"), expected)
    path = elmo_serving.export(elmos[1], tmp_path / "primed.onnx")
    assert_close(layers_from_onnx(path, SENTENCES), expected)


@pytest.mark.parametrize("precision, tolerance", [("float32", 2e-5), ("int8", 0.1)])
def test_carried_state_with_a_short_batch_and_a_pickle(precision, tolerance):
    expected = elmo_tf.load(STANDARD, stateful=True, batch_size=3, engine="tensorflow")
    actual = elmo_tf.load(STANDARD, precision, stateful=True, batch_size=3, engine="onnx")
    for _ in range(3):
        assert_close(actual.embed(SENTENCES), expected.embed(SENTENCES), tolerance)
        actual = pickle.loads(pickle.dumps(actual))


@pytest.mark.parametrize(
    "cores, is_wide, threads, lanes",
    [(1, True, [1, 1, 1], 1), (5, True, [3, 2, 5], 1), (6, False, [1, 1, 6], 3)],
)
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_sentence_depends_on_neither_its_batch_nor_the_cores(
    precision, cores, is_wide, threads, lanes, monkeypatch
):
    batch = [[f"w{n * k % 300}" for k in range(n % 17)] for n in range(200)]
    expected = elmo_tf.load(STANDARD, precision).embed(batch, "all")
    monkeypatch.setattr(reader, "usable_cores", lambda: cores)
    monkeypatch.setattr(reader, "WIDE_MATRIX", 0 if is_wide else np.inf)
    elmo, calls, run_all = elmo_tf.load(STANDARD, precision), [], reader.run_all
    assert_close([elmo.embed([tokens], "all")[0] for tokens in batch], expected)
    monkeypatch.setattr(reader, "run_all", lambda *own: calls.append(own[0]) or run_all(*own))
    assert_close(elmo.embed(batch, "all"), expected)
    assert len(calls[-1]) == min(cores, 2 * lanes)  # At once.
    sessions = elmo._engine._stack(0), elmo._engine._stack(1), elmo._engine._encoder()
    assert [s.get_session_options().intra_op_num_threads for s in sessions] == threads


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=9), st.integers(1, 8))
def test_lanes_hold_each_sentence_once(lengths, most):
    text = [[row] * length for row, length in enumerate(lengths)]
    lanes = [text[lane] for lane in reader._divided(text, most)]
    assert all(lanes) and len(lanes) <= most
    assert [words for lane in lanes for words in lane] == text


def test_a_manylangs_token_is_cut_by_characters(engine):
    elmo = elmo_tf.load(DATA / "manylangs" / "characters-only" / "model", engine=engine)
    room = elmo._stored().architecture.encoder.max_characters_per_token - 2
    with warnings.catch_warnings(action="error", category=elmo_tf.ElmoWarning):
        expected = elmo.embed([["河" * room]])
    with pytest.warns(elmo_tf.ElmoWarning, match=f"of {room + 1} characters .* model's {room}"):
        assert_close(elmo.embed([["河" * (room + 1)]]), expected)


@pytest.mark.parametrize(
    "engine, precision, message",
    [
        ("onnx", "bfloat16", "onnx runs in float32 or int8, not in bfloat16.*choose tensorflow"),
        ("tensorflow", "int8", "runs in float32 or bfloat16, not in int8.*choose onnx"),
        ("torch", "float32", "engine must be auto, tensorflow or onnx, not 'torch'"),
    ],
)
def test_a_pair_that_does_not_exist(engine, precision, message):
    with pytest.raises(elmo_tf.InputError, match=message):
        elmo_tf.load(STANDARD, precision, engine=engine)


@pytest.mark.parametrize("folder", ARCHITECTURES, ids=lambda path: path.name)
def test_the_file_alone_gives_the_recorded_layers(folder, cli, tmp_path):
    assert cli("export", tmp_path / "a.onnx", "--model", folder).out == f"{tmp_path / 'a.onnx'}\n"
    assert [path.name for path in tmp_path.iterdir()] == ["a.onnx"]
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    assert [opset.domain for opset in onnx.load(tmp_path / "a.onnx").opset_import] == [""]
    sentences, expected = recorded(folder)
    assert_close(layers_from_onnx(tmp_path / "a.onnx", sentences), expected)


def test_nodes_have_names_of_their_own_as_onnx_runtime_1_20_needs(files):
    def names(graph):
        for node in graph.node:
            yield from [node.name] * (node.op_type != "Identity")
            yield from (name for attribute in node.attribute for name in names(attribute.g))

    found = list(names(onnx.load(files["float32"]).graph))
    assert len(found) == len(set(found)) > 100


@pytest.mark.parametrize("value", [262, 1000])
def test_an_id_past_the_table_is_an_error(files, value):
    ids = character_ids([["bank"]], 50)
    ids[0, 0, 2] = value
    with pytest.raises(Exception, match="out of data bounds"):
        reader.Session(files["float32"]).run(None, {"character_ids": ids})


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_each_matrix_ends_up_near_enough_to_its_product_to_be_packed(files, precision, tmp_path):
    def are_near(graph, *around):
        constants = {tensor.name for own in (graph, *around[:1]) for tensor in own.initializer}
        for node in graph.node:
            if node.op_type == "Loop":
                yield from are_near(node.attribute[0].g, graph, *around)
            elif "Gemm" in node.op_type or "MatMul" in node.op_type:
                yield node.input[1] in constants

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(files[precision], options, providers=["CPUExecutionProvider"])
    found = list(are_near(onnx.load(tmp_path / "optimised.onnx").graph))
    assert len(found) > 36 and all(found)


def test_the_int8_file_is_the_int8_engine(files):
    onnx.checker.check_model(files["int8"], full_check=True)
    expected = elmo_tf.load(STANDARD, "int8").embed(SENTENCES, "all")
    assert_close(layers_from_onnx(files["int8"], SENTENCES), expected)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_padding_anywhere_and_empty_batches(files, precision):
    plain = run_onnx(files[precision], [["a", "b", "c"]])
    holed = run_onnx(files[precision], [[None, "a", None, "b", "c"], []], tokens=7)
    assert list(plain) == ["word_emb", "lstm_outputs1", "lstm_outputs2", "elmo", "default"]
    assert_close(holed.pop("default"), np.pad(plain["default"], [(0, 1), (0, 0)]))
    for name, values in holed.items():
        expected = np.zeros_like(values)
        expected[0, [1, 3, 4]] = plain[name][0]
        assert_close(values, expected)
    for rows, tokens in [(0, 0), (0, 3), (2, 0), (2, 3)]:
        empty = run_onnx(files[precision], [[]] * rows, tokens)
        assert_close(empty["elmo"], np.zeros((rows, tokens, 16)), 0)
        assert_close(empty["default"], np.zeros((rows, 16)), 0)


@pytest.mark.parametrize("layer_norm", [False, True])
def test_the_file_holds_a_trained_mix(layer_norm, cli, tmp_path):
    layer = elmo_tf.Elmo.from_preset(STANDARD, layer_norm=layer_norm)
    text = keras.Input((), dtype="string")
    keras.Model(text, keras.layers.Dense(1)(layer(text))).save(tmp_path / "untrained.keras")
    layer.mixes[0].set_weights([np.array([0.5, -1, 2]), np.array(1.7)])
    keras.Model(text, layer(text)).save(tmp_path / "mix.keras")
    assert not cli("export", tmp_path / "mix.onnx", "--model", tmp_path / "mix.keras").err
    expected = np.asarray(layer(keras.ops.convert_to_tensor(list(map(" ".join, SENTENCES)))))
    outputs = run_onnx(tmp_path / "mix.onnx", SENTENCES)
    assert_close(outputs["elmo"], expected)
    assert_close(outputs["default"], expected.sum(1) / [[4], [1], [5], [1]])
    with_head = cli("export", tmp_path / "head.onnx", "--model", tmp_path / "untrained.keras")
    assert "only the Elmo layer" in with_head.err


def test_a_stored_file_1():
    sentences, expected = recorded(STANDARD)
    path = DATA / "released" / "standard-1.onnx"  # Never regenerate it.
    assert onnx.load(path).model_version == 1
    assert_close(layers_from_onnx(path, sentences), expected)


def test_what_cannot_be_exported(files, cli, tmp_path, monkeypatch):
    path = tmp_path / "a.onnx"
    for flags, message in [
        (["--precision", "bfloat16"], "float32 or int8"),
        (["--raw-text"], "raw_text has no effect"),
        (["--max-tokens", 9], "max_tokens has no effect"),
        (["--tokenizer", "words"], "tokenizer has no effect"),
        (["--archive"], "archive has no effect"),
        (["--model", DATA / "bilm-tf-words"], "word_table does not read those"),
        (["--model", DATA / "manylangs" / "characters-only"], "manylangs_cnn does not read those"),
        (["--model", files["int8"]], "is for ONNX Runtime alone"),
    ]:
        assert message in cli.fails("export", path, *flags)
    assert "never overwritten" in cli.fails("export", files["int8"])
    assert "name an ONNX file" in cli.fails("export", tmp_path / "a", "--precision", "int8")
    monkeypatch.setattr(file, "MAX_BYTES", 100)
    assert "one ONNX file holds at most" in cli.fails("export", path, "--model", STANDARD)
    assert not list(tmp_path.iterdir())
