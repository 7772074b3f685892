"""Two tiny models have every variant's part between them, which halves the graphs to trace."""

import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_serving
import elmo_tf
from elmo_tf.kernels import ragged_driver
from elmo_tf.layers import CharacterIds, EncoderPair, TransformerStack, WordTable
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_tf.readers.text_files import TextFiles
from elmo_tf.spec.architecture import Architecture
from elmo_training.batches import batches
from elmo_training.corpus import Corpus
from elmo_training.objective import Objective
from elmo_training.plan import Job, make_plan
from elmo_training.recipe import VARIANT_CONFIGS, Recipe, overridden, read_config
from tests.onnx_files import layers_from_onnx
from tests.serving.test_export import run_in_cpp
from tests.support import DATA, assert_close, read_arrays, read_json, recorded, write_model

# Format version 2, stored as users would have. Never regenerate these samples.
RELEASED = DATA / "released"
TEXT = RELEASED / "run-1.txt"
TAGLM, TRANSFORMER = "char-lstm-taglm", "words-transformer"
# Trained, dumped and run by bilm-tf 0.1.post5, with `</S>` first and `!!!MAXTERMID` in vocab.txt.
BILM_TF_WORDS = DATA / "bilm-tf-words"

WORDS = ["<S>", "</S>", "<UNK>", "the", "bank", "rose", "river", ".", "café"]
SENTENCES = [
    ["the", "bank", "rose", "."],
    ["the", "bank", "café", "unseen", "river", "the", "river", "rose", "bank", ".", "the"],
    ["river"],
]


def config(name):
    return RELEASED / f"run-2-{name}.json"


@dataclasses.dataclass
class Variant:
    name: str
    folder: object
    elmo: elmo_tf.Embedder
    layers: list


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """Models with large random weights, traced so that tiny batches span several chunks."""
    made = {}
    for name in (TAGLM, TRANSFORMER):
        options, random = read_json(config(name)), np.random.default_rng(0)
        arrays = Architecture.from_options(options).arrays(len(WORDS))
        shapes = {a.name: a.shape for a in arrays if not a.name.startswith("start_state")}
        for prefix in ("softmax/", "softmax/backward/")[: 1 + (name == TAGLM)]:
            shapes |= {f"{prefix}W": (len(WORDS), 4), f"{prefix}b": (len(WORDS),)}
        weights = {key: random.normal(0, 0.5, shape) for key, shape in shapes.items()}
        folder = write_model(tmp_path_factory.mktemp(name), options, weights, WORDS)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ragged_driver, "NODES_PER_CHUNK", 7)
            elmo = elmo_tf.load(folder, engine="tensorflow")
            made[name] = Variant(name, folder, elmo, elmo.embed(SENTENCES, "all"))
    return made


@pytest.fixture(params=[TAGLM, TRANSFORMER])
def variant(request, variants):
    return variants[request.param]


def slow_transformer(weights, direction, x, window=3, heads=2):
    def norm(x, name):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return scaled * weights[f"{name}/gain"] + weights[f"{name}/bias"]

    def affine(x, block, name):
        return x @ weights[f"{block}/W_{name}"] + weights[f"{block}/b_{name}"]

    for block in (f"Transformer_{direction}/Block{k}" for k in range(2)):
        qkv = affine(norm(x, f"{block}/attention_norm"), block, "qkv")
        q, k, v = qkv.reshape(len(x), 3, heads, -1).swapaxes(0, 1)
        attended = np.zeros_like(q)
        for t, h in np.ndindex(len(x), heads):
            d = np.arange(min(t + 1, window))
            logits = k[t - d, h] @ q[t, h] / q.shape[-1] ** 0.5
            shares = np.exp(logits + weights[f"{block}/distance_bias"][d, h])
            attended[t, h] = shares / shares.sum() @ v[t - d, h]
        x = x + affine(attended.reshape(x.shape), block, "attended") / 4**0.5
        hidden = affine(norm(x, f"{block}/feed_forward_norm"), block, "widen")
        x = x + affine(np.maximum(hidden, 0), block, "narrow") / 6**0.5
    return norm(x, f"Transformer_{direction}/top_norm")


def slow_char_lstm(weights, prefix, word):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    ids, outputs = [258, *word.encode(), 259], []
    for direction, order in enumerate([ids, ids[::-1]]):
        w_x, w_h, b = (weights[f"{prefix}char_lstm_{direction}/{n}"] for n in ("W_x", "W_h", "B"))
        c = h = np.zeros(len(w_h))
        for x in weights[f"{prefix}char_embed"][order]:
            i, j, f, o = np.split(x @ w_x + h @ w_h + b, 4)
            c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
            h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    x = np.concatenate(outputs)
    carry, transform = (
        x @ weights[f"{prefix}CNN_high_0/W_{part}"] + weights[f"{prefix}CNN_high_0/b_{part}"]
        for part in ("carry", "transform")
    )
    x = sigmoid(carry) * np.maximum(transform, 0) + (1 - sigmoid(carry)) * x
    return x @ weights[f"{prefix}CNN_proj/W_proj"] + weights[f"{prefix}CNN_proj/b_proj"]


def test_the_transformer_is_the_slow_one(variants):
    variant = variants[TRANSFORMER]
    weights = read_arrays(variant.folder / "weights.hdf5")
    for tokens, layers in zip(SENTENCES, variant.layers, strict=True):
        x = weights["embedding"][[0, *(WORDS.index(t) if t in WORDS else 2 for t in tokens), 1]]
        assert_close(layers[0], np.tile(x[1:-1], 2))
        assert_close(layers[2, :, :4], slow_transformer(weights, 0, x)[1:-1])
        assert_close(layers[2, ::-1, 4:], slow_transformer(weights, 1, x[::-1])[1:-1])


def test_each_direction_has_its_own_character_lstm(variants):
    variant = variants[TAGLM]
    weights = read_arrays(variant.folder / "weights.hdf5")
    for word, vector in zip(SENTENCES[1], variant.layers[1][0], strict=True):
        halves = [slow_char_lstm(weights, prefix, word) for prefix in ("", "backward/")]
        assert_close(vector, np.concatenate(halves))


def test_the_onnx_engine_and_file(variant, tmp_path):
    elmo, batch = elmo_tf.load(variant.folder, engine="onnx"), [[], WORDS * 70, *SENTENCES]
    assert_close(elmo.embed(batch, "all"), variant.elmo.embed(batch, "all"))
    scores = ([score[:2] for score in model.score(SENTENCES)] for model in (elmo, variant.elmo))
    assert_close(*scores, 1e-4)
    if variant.name == TAGLM:
        path = elmo_serving.export(elmo, tmp_path / "a.onnx")
        assert_close(layers_from_onnx(path, SENTENCES), variant.layers)


def test_a_sentence_does_not_depend_on_its_batch(variant):
    assert_close([variant.elmo.embed([s], "all")[0] for s in SENTENCES], variant.layers)
    crowded = variant.elmo.embed([[], ["bank"] * 150, *SENTENCES[::-1]], "all")
    assert_close(crowded[:1:-1], variant.layers)


def test_neither_direction_sees_the_word_it_predicts(variant):
    tokens, before = SENTENCES[1], variant.layers[1]
    for place in range(len(tokens)):
        changed = [
            *tokens[:place],
            "rose" if tokens[place] != "rose" else ".",
            *tokens[place + 1 :],
        ]
        (after,) = variant.elmo.embed([changed], "all")
        assert_close(after[:, :place, :4], before[:, :place, :4], 1e-6)
        assert_close(after[:, place + 1 :, 4:], before[:, place + 1 :, 4:], 1e-6)
        assert np.abs(after - before)[-1, place].reshape(2, 4).max(1).min() > 1e-4
    expected, actual = (dict(variant.elmo.substitutes(["the", w, "."], 1)) for w in WORDS[4:6])
    assert actual == pytest.approx(expected)


def test_no_gradient_flows_from_later_steps_or_earlier_sentences_in_training():
    stack, inputs = TransformerStack(2, 6, 4, 2, window=3), tf.random.normal([9, 1, 4], seed=0)
    stack.build()
    restart = tf.constant(np.arange(9) == 7)[:, None, None]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        outputs = tf.unstack(stack.unroll(inputs, stack.start_state(1), restart=restart)[0][-1])
        firsts = [output[0, 0] for output in outputs]
    seen = [np.flatnonzero(np.any(tape.gradient(y, inputs), (1, 2))).tolist() for y in firsts]
    assert seen == [list(range(max(0, t - 4) if t < 7 else 7, t + 1)) for t in range(9)]


def test_training_on_cut_rows_has_the_loss_that_score_gives(variant, tmp_path):
    (tmp_path / "text").write_text(" ".join(SENTENCES[1]), "utf-8")
    corpus = Corpus.prepare(TextFiles([str(tmp_path / "text")]), tmp_path / "corpus", None)
    model = open_model(variant.folder)
    recipe = Recipe(batch_size=1, unroll_steps=8, dropout=0, reset_state=True)
    objective = Objective(model, recipe)
    width = objective.bilm.token_encoder.max_characters
    dataset = batches(corpus, model.vocabulary, recipe, width, np.zeros((1, 2), int))
    state, losses = tuple(stack.start_state(1) for stack in objective.bilm.stacks), []
    step = tf.function(objective, autograph=False)
    for batch in dataset(tf.distribute.InputContext()).take(3):  # The sentence twice.
        loss, state = step(batch, state, tf.constant([0, 0]))
        losses.append(loss)
    score = variant.elmo.score(SENTENCES, closed_vocabulary=True)[1]
    assert np.exp(np.mean(losses)) == pytest.approx(score.perplexity)


def test_substitutes_use_each_directions_softmax(variants):
    elmo = variants[TAGLM].elmo
    weights = read_arrays(variants[TAGLM].folder / "weights.hdf5")
    top = variants[TAGLM].layers[0][-1]
    logits = weights["softmax/W"] @ top[0, :4] + weights["softmax/b"]
    logits += weights["softmax/backward/W"] @ top[2, 4:] + weights["softmax/backward/b"]
    shares = np.exp(logits[3:] / 2)
    expected = dict(zip(WORDS[3:], shares / shares.sum(), strict=True))
    assert dict(elmo.substitutes(SENTENCES[0], 1)) == pytest.approx(expected, abs=1e-5)


def test_save_convert_info_and_cache(variant, cli, tmp_path):
    elmo_tf.load(variant.folder, tokenizer="whitespace").save(tmp_path / "saved")
    cli("convert", tmp_path / "saved", tmp_path / "copy")
    original, copy = open_model(variant.folder), open_model(tmp_path / "copy")
    assert (copy.architecture, copy.vocabulary.words) == (original.architecture, WORDS)
    assert_close([copy.arrays[name] for name in original.arrays], list(original.arrays.values()), 0)
    assert read_json(tmp_path / "copy" / "options.json")["elmo_tf"]["format_version"] == 2
    parameters = sum(a.size for name, a in original.arrays.items() if "softmax" not in name)
    assert f" {parameters:,}\n" in cli("info", "--model", tmp_path / "copy").out
    assert "holds a model" in cli.fails("embed", TEXT, tmp_path / "copy" / "weights.hdf5")
    assert_close(list(variant.elmo.cache(SENTENCES, tmp_path / "cache.hdf5")), variant.layers)


def test_the_keras_layer_trains_and_saves(variant, tmp_path):
    tokens = keras.Input((None,), dtype="string")
    layer = elmo_tf.Elmo.from_preset(variant.folder, trainable_bilm=True, tokenizer="whitespace")
    keras.Model(tokens, layer(tokens)).save(tmp_path / "model.keras")
    assert layer.get_config()["format_version"] == 2
    model = keras.saving.load_model(tmp_path / "model.keras")
    with tf.GradientTape() as tape:
        vectors = model(tf.constant([["the", "", "bank", "rose", "."], ["", "", "river", "", ""]]))
        loss = tf.reduce_sum(tf.sin(vectors))
    assert_close(vectors.numpy()[0, [0, 2, 3, 4]], variant.layers[0].mean(0))
    assert_close(vectors[1], np.pad(variant.layers[2].mean(0), [[2, 2], [0, 0]]))
    gradients = tape.gradient(loss, model.trainable_weights)
    assert len(gradients) > 20
    assert all(np.any(tf.convert_to_tensor(gradient)) for gradient in gradients)


def test_the_export_runs_in_the_cpp_loader_and_loads_back(variant, tmp_path):
    export = elmo_serving.export(elmo_tf.Elmo.from_preset(variant.folder), tmp_path)
    text, tokens = run_in_cpp(
        export,
        [
            ("serving_default", {"text": [*map(" ".join, SENTENCES), ""]}),
            ("tokens", {"tokens": [["river", "river"]], "sequence_len": [1]}),
        ],
    )
    assert_close(text["default"], [*(a.mean((0, 1)) for a in variant.layers), np.zeros(8)])
    assert_close(tokens["lstm_outputs2"][0, :1], variant.layers[2][2])
    assert_close(text["word_emb"][1], variant.layers[1][0, :, : 8 if variant.name == TAGLM else 4])
    original, loaded = open_model(variant.folder), open_model(export)
    assert (loaded.architecture, loaded.table_words) == (
        original.architecture,
        original.table_words,
    )
    names = [name for name in original.arrays if "softmax" not in name]
    assert_close([loaded.arrays[n] for n in names], [original.arrays[n] for n in names], 0)


@pytest.mark.parametrize("name", [TAGLM, TRANSFORMER])
def test_a_stored_run_2_resumes_as_if_unbroken(name, cli, tmp_path):
    run = shutil.copytree(RELEASED / f"run-2-{name}", tmp_path / "run")
    other = config(TAGLM if name == TRANSFORMER else TRANSFORMER)
    assert "another architecture" in cli.fails("train", TEXT, "--config", other, "--output", run)
    flags = "--config", config(name), "--output", run, "--max-steps", 6
    assert "Resuming at step 3" in cli("train", TEXT, *flags).err
    actual, expected = map(
        read_arrays, [run / "weights.hdf5", RELEASED / f"run-2-{name}-at-step-6.hdf5"]
    )
    assert_close([actual[key] for key in expected], list(expected.values()), 1e-4)


def test_a_stored_export_2_and_keras_layers_2():
    runs = [open_model(RELEASED / f"run-2-{name}") for name in (TAGLM, TRANSFORMER)]
    export = open_model(RELEASED / "export-2.tar.gz")
    assert export.table_words == runs[1].table_words
    assert_close(build_bilm(export).get_weights(), build_bilm(runs[1]).get_weights(), 0)
    model = keras.saving.load_model(RELEASED / "layers-2.keras")
    for run, name in zip(runs, (TAGLM, TRANSFORMER), strict=True):
        bilm = model.get_layer(name).bilm
        assert bilm.token_encoder.words == run.table_words
        assert_close(bilm.get_weights(), build_bilm(run).get_weights(), 0)


def test_fine_tuning_keeps_the_architecture_and_each_words_rows(variant, tmp_path):
    (tmp_path / "words.txt").write_text("<S>\n</S>\n<UNK>\nriver\nnew\n")
    job = Job([str(TEXT)], tmp_path, parent=str(variant.folder), vocab_file=tmp_path / "words.txt")
    parent, model = open_model(variant.folder), make_plan(job, 1).model
    assert model.architecture == parent.architecture
    for name in ("softmax/W", "softmax/backward/W" if variant.name == TAGLM else "embedding"):
        assert_close(model.arrays[name], parent.arrays[name][[0, 1, 2, 6, 2]], 0)


def test_bilm_tfs_word_models_load(tmp_path):
    (sentences, layers), (_, scores) = recorded(BILM_TF_WORDS), recorded(BILM_TF_WORDS, "score")
    elmo = elmo_tf.load(BILM_TF_WORDS / "checkpoint", vocab=BILM_TF_WORDS / "vocab.txt")
    assert_close(elmo.embed(sentences, "all"), layers)
    assert_close(
        [score[:2] for score in elmo.score(sentences, closed_vocabulary=True)], scores, 1e-4
    )
    dumped, checkpoint = open_model(BILM_TF_WORDS), open_model(BILM_TF_WORDS / "checkpoint")
    assert_close([checkpoint.arrays[n] for n in dumped.arrays], list(dumped.arrays.values()), 0)

    # Published weights have no softmax, so fine-tuning starts one for the table's words.
    plan = make_plan(Job([str(TEXT)], tmp_path, parent=str(BILM_TF_WORDS)), 1)
    assert plan.model.table_words == dumped.table_words
    assert plan.model.arrays["softmax/W"].shape == dumped.arrays["embedding"].shape

    with pytest.raises(elmo_tf.ModelError, match="table of words, but no vocabulary"):
        elmo_tf.load(BILM_TF_WORDS / "checkpoint")
    (tmp_path / "short.txt").write_text("<S>\n</S>\n<UNK>")
    with pytest.raises(elmo_tf.ModelError, match="has 3 words, but the model's word table has 9"):
        elmo_tf.Elmo.from_preset(BILM_TF_WORDS, vocab=tmp_path / "short.txt")


def test_a_cache_knows_the_words_of_the_table(variants, tmp_path):
    variant = variants[TRANSFORMER]
    (tmp_path / "swapped.txt").write_text("\n".join([*WORDS[:3], *WORDS[:2:-1]]), "utf-8")
    digests = set()
    for elmo in (variant.elmo, elmo_tf.load(variant.folder, vocab=tmp_path / "swapped.txt")):
        elmo.cache([], tmp_path / "cache.hdf5")
        digests.add((tmp_path / "cache.hdf5").read_bytes())
    assert len(digests) == 2


@pytest.mark.filterwarnings("ignore:This machine runs")
@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_the_transformer_in_lower_precision(variants, precision):
    variant = variants[TRANSFORMER]
    top = elmo_tf.load(variant.folder, precision).embed(SENTENCES, "top")[1]
    assert 0 < np.abs(top - variant.layers[1][-1]).mean() < 0.03


def test_what_a_variant_cannot_do(variants):
    variant, table = variants[TRANSFORMER], WordTable(WORDS, 4)
    ids = CharacterIds()(tf.constant([["a"]]))
    for attempt, message in [
        (lambda: elmo_tf.load(variant.folder, stateful=True), "stateful sets the state of LSTMs"),
        (lambda: variant.elmo.prime(["a"]), "prime sets the state of LSTMs"),
        (lambda: elmo_tf.Elmo.from_preset(variant.folder)(ids), "reads whole words"),
        (lambda: WordTable(WORDS[1:], 4), "with <S>, </S>, <UNK>"),
        (lambda: WordTable([*WORDS, "the"], 4), "distinct words"),
        (lambda: EncoderPair(table, table), "two layers"),
        (lambda: EncoderPair(table, WordTable(WORDS[::-1], 4)), "same arguments"),
        (lambda: TransformerStack(1, 8, 6, num_heads=4), "must divide"),
        (lambda: overridden(read_config("mini-words"), {"char_cnn.n_highway": 1}), "no such part"),
    ]:
        with pytest.raises(elmo_tf.ElmoError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"separate_directions": False}, "backward/.*no place"),
        ({"char_lstm": None, "char_bilstm": {}}, "unknown key 'char_bilstm'; write 'char_lstm'"),
        ({"seperate_directions": True}, "write 'separate_directions'"),
        ({"char_cnn": read_config("mini")["char_cnn"]}, "both char_cnn and char_lstm"),
        ({"transformer": read_config("mini-transformer")["transformer"]}, "only one"),
    ],
)
def test_wrong_options(variants, change, message, tmp_path):
    (tmp_path / "options.json").write_text(json.dumps(read_json(config(TAGLM)) | change))
    with pytest.raises(elmo_tf.ModelError, match=message):
        open_model(None, tmp_path / "options.json", variants[TAGLM].folder / "weights.hdf5")


@pytest.mark.parametrize("name", VARIANT_CONFIGS)
def test_a_named_variant_is_mini_but_for_one_part(name):
    options, mini = read_config(name), read_config("mini")
    stack = Architecture.from_options(overridden(options, {"lstm.n_layers": 3})).stack
    assert Architecture.from_options(options).format_version == 2
    assert (stack.n_layers, stack.projection_dim) == (3, 128)
    assert Recipe(**options | {"learning_rate": 1}) == Recipe(**mini | {"learning_rate": 1})
