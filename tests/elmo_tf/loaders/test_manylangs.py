"""Reading ELMoForManyLangs' files. What the model computes is tested with the variants."""

import json
import shutil

import numpy as np
import pytest

from elmo_tf import ModelError
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.manylangs import folder as manylangs
from elmo_tf.loaders.manylangs.torch_file import open_tensors
from tests.support import DATA, assert_close, read_arrays, read_json, write_model
from tests.torch_writer import Dialect, call, name, saved, torch_file

MODEL = DATA / "manylangs" / "words-and-characters" / "model"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(MODEL, tmp_path / "model")


def assert_is_the_model(handle):
    model, original = open_model(handle), open_model(MODEL)
    assert (model.architecture, model.encoder_data) == (
        original.architecture,
        original.encoder_data,
    )
    assert_close([model.arrays[n] for n in original.arrays], list(original.arrays.values()), 0)


def change_config(folder, section, **values):
    config = read_json(folder / "cnn_sample.json")
    config[section] |= values
    (folder / "cnn_sample.json").write_text(json.dumps(config))


def tensors_of(path):
    with open_tensors(path, path) as tensors:
        return {key: tensor.read() for key, tensor in tensors.items()}


def test_a_zip_or_its_url(web):
    assert_is_the_model(shutil.make_archive(web.folder / "flat", "zip", MODEL))
    shutil.make_archive(web.folder / "179", "zip", MODEL.parent, "model")
    assert_is_the_model(f"{web.url}/179.zip")


def test_a_file_of_a_folder_is_not_taken_for_an_archive():
    for file in (MODEL / "encoder.pkl", "module/saved_model.pb"):
        with pytest.raises(ModelError, match=r"only part of a model\. Name its folder\.$"):
            open_model(file)


def test_info_and_convert(cli, tmp_path):
    lines = cli("info", "--model", MODEL).out.splitlines()
    facts = dict(map(str.strip, line.split(":")) for line in lines)
    assert (facts["format"], facts["word embeddings"]) == ("ELMoForManyLangs", "337 of size 8")
    assert facts["characters"] == "1,373 known; the first 48 of a token"
    cli("convert", MODEL, tmp_path / "copy")
    assert_is_the_model(tmp_path / "copy")


def test_files_saved_from_a_gpu_on_python_2(folder):
    for file in manylangs.FORMAT.marks:
        dialect = Dialect("cuda:0", python_2=True)
        (folder / file).write_bytes(saved(tensors_of(MODEL / file), dialect))
    assert_is_the_model(folder)


def test_dictionaries_saved_on_windows_or_sorted(folder):
    for file in ("char.dic", "word.dic"):
        lines = sorted((MODEL / file).read_text("utf-8").split("\n"))
        (folder / file).write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    assert_is_the_model(folder)


def test_odd_characters_keep_their_rows(folder):
    odd = ["\ufeff", "\xa0", "\u2028", "\x85", "\0", '"', "\\"]
    entries = [*odd, *open_model(MODEL).encoder_data.characters[len(odd) :]]
    lines = [f"{entry}\t{row}\n" for row, entry in enumerate(entries)]
    (folder / "char.dic").write_text("".join(lines), "utf-8")
    entries[1] = "\u3000"  # As that package reads the first entry that is white space.
    assert open_model(folder).encoder_data.characters == entries


@pytest.mark.parametrize(
    "path",
    ["/home/a/cnn_sample.json", "C:\\a\\cnn_sample.json", "../cnn_sample.json", "in/it.json"],
)
def test_the_config_is_found_in_the_folder(folder, path):
    (folder.parent / "cnn_sample.json").write_text("{}")
    shutil.copy(folder / "cnn_sample.json", folder / "in.json")
    (folder / "in").mkdir()
    (folder / "in.json").rename(folder / "in" / "it.json")
    (folder / "config.json").write_text(json.dumps({"config_path": path}))
    assert_is_the_model(folder)


@pytest.mark.parametrize("stock", ["cnn_50_100_512_4096", "cnn_0_100_512_4096"])
def test_a_stock_config_means_the_papers_sizes(folder, stock):
    (folder / "config.json").write_text(json.dumps({"config_path": f"/a/{stock}_sample.json"}))
    with pytest.raises(ModelError, match=r"char_emb_layer.* \[1373, 50\].* has it as \[1373, 6\]"):
        open_model(folder)
    shutil.copy(folder / "cnn_sample.json", folder / f"{stock}_sample.json")
    assert_is_the_model(folder)


def test_a_missing_config_is_named(folder):
    (folder / "cnn_sample.json").unlink()
    with pytest.raises(ModelError, match=r"lacks 'cnn_sample\.json'.*Copy"):
        open_model(folder)


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        ("token_embedder", {"name": "lstm"}, "token_embedder is 'lstm', and only 'cnn'"),
        ("encoder", {"name": "lstm"}, "encoder is 'lstm', and only 'elmo'"),
        ("token_embedder", {"char_dim": 0}, "char_dim is 0"),
        ("token_embedder", {"activation": "gelu"}, "activation.*'gelu'"),
        ("token_embedder", {"word_dim": 9}, r"word_emb_layer.* \[337, 9\].* \[337, 8\]"),
        ("token_embedder", {"word_dim": 0}, r"projection.weight of shape \[16, 24\]"),
        ("token_embedder", {"n_highway": 1}, "no 'highways._layers.1.weight'"),
        ("encoder", {"n_layers": 3}, "forward_layer_2.*encoder.pkl .* lacks it"),
        ("encoder", {"dim": 41}, r"\[164, 16\].* \[160, 16\]"),
        ("encoder", {"dim": "big"}, "encoder.dim"),
    ],
)
def test_a_config_that_does_not_fit(folder, section, values, message):
    change_config(folder, section, **values)
    with pytest.raises(ModelError, match=message):
        open_model(folder)


NOT_FINITE = {key: a * np.nan for key, a in tensors_of(MODEL / "encoder.pkl").items()}


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("encoder.pkl", lambda old: old[:-9], "encoder.pkl of .* cut short"),
        ("encoder.pkl", lambda old: None, "Cannot read encoder.pkl of"),
        ("encoder.pkl", lambda old: saved(NOT_FINITE), "not finite"),
        ("encoder.pkl", lambda old: torch_file(call(name("os", "getpid")), {}), "'os.getpid'"),
        ("word.dic", lambda old: None, "Cannot read word.dic of"),
        ("word.dic", lambda old: old[: old.rindex(b"\n", 0, -1)], r"\[336, 8\].* \[337, 8\]"),
        ("word.dic", lambda old: old + b"<bos>\t337", "line 338 is not a new entry"),
        ("word.dic", lambda old: old + b"new\t5", "do not count up"),
        ("word.dic", lambda old: old.replace(b"\t", b" "), "word.dic of .*, line 1"),
        ("word.dic", lambda old: b"", "do not count up"),
        ("char.dic", lambda old: old.replace(b"<eow>", b"<eo>"), "characters lacks <eow>"),
        ("char.dic", lambda old: old.decode().encode("utf-16"), "not UTF-8"),
        ("config.json", lambda old: b"{}", "lacks config_path"),
        ("config.json", lambda old: b'{"config_path": "%s"}' % (b"x" * 300), "lacks 'xxx"),
        ("word.dic", lambda old: old + b"cut", "an id: 'cut'"),
    ],
)
def test_a_bad_download_is_one_line_and_leaves_nothing(folder, web, cache, file, change, message):
    content = change((folder / file).read_bytes())
    (folder / file).unlink() if content is None else (folder / file).write_bytes(content)
    shutil.make_archive(web.folder / "model", "zip", folder)
    with pytest.raises(ModelError, match=message) as refusal:
        open_model(f"{web.url}/model.zip")
    assert "\n" not in str(refusal.value)
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]


def test_a_converted_model_keeps_its_dictionaries_in_its_weights(cli, tmp_path):
    cli("convert", MODEL, copy := tmp_path / "copy")
    options, arrays = read_json(copy / "options.json"), read_arrays(copy / "weights.hdf5")
    assert options["elmo_tf"]["format_version"] == 4
    model = open_model(options=copy / "options.json", weights=copy / "weights.hdf5")
    assert model.encoder_data == open_model(MODEL).encoder_data
    other = open_model(DATA / "manylangs/characters-only/model").encoder_data.to_json()
    arrays["dictionaries"] = np.frombuffer(other, np.uint8)
    with pytest.raises(ModelError, match="another model's"):
        open_model(write_model(copy, options, arrays))
    del arrays["dictionaries"]
    with pytest.raises(ModelError, match="missing or damaged"):
        open_model(write_model(copy, options, arrays))
