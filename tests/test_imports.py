"""Nothing is imported before it is needed. Only a new process can show that."""

import importlib
import json
import pkgutil
import tarfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.integrations.keras_names import registered_classes
from elmo_tf.layers.token_mask import TokenMask
from elmo_tf.spec.architecture import Part
from tests.support import DATA, ROOT, STANDARD, assert_close, run_python

RELEASED = DATA / "released"
MANYLANGS = DATA / "manylangs" / "words-and-characters" / "model"
HUB_MODULE = DATA / "hub-module" / "module.tar.gz"

WITHOUT_TENSORFLOW = """
import io, json, os, sys
from contextlib import redirect_stderr
import elmo_tf
from elmo_cli.main import main

assert set(elmo_tf.__all__) <= set(dir(elmo_tf)) and not hasattr(elmo_tf, "none")
assert elmo_tf.Embedder is elmo_tf.embedder.Embedder
os.chdir(sys.argv[1])
outcomes = []
for command in json.loads(sys.argv[2]):
    with redirect_stderr(io.StringIO()) as err:
        outcomes.append([main(command), err.getvalue()])
    assert not {"tensorflow", "keras"} & sys.modules.keys(), (command, outcomes[-1])
print(json.dumps(outcomes))
"""

# A command, and a part of its message. They run in a folder that has the files below.
MISTAKES = {
    "embed none out.npz": "Cannot read none",
    "embed binary out.npz": "not utf-8",
    "embed text out.npz --layer 9": "layer",
    "embed none out.npz --server 127.0.0.1:0": "Cannot read none",
    "embed text out.npz --server 127.0.0.1:0 --stateful": "no effect with --server",
    "embed none out.npz --model HUB": "Cannot read none",
    "score none --model HUB": "Cannot read none",
    "export text --model HUB": "Cannot export to text: Not a directory",
    "export text/below": "Cannot export to text/below",
    "export new --archive text/export.tar.gz": "Cannot write text/export.tar.gz",
    "export new --model none": "There is no model",
    "serve none": "holds no version",
    "serve tasks/export/1": "Name the folder above it",
    "serve --port 9000 --rest-port 9000": "gRPC has port 9000",
    "train text none --output run --tokenizer words": "Cannot read none",
    "train text binary --output run": "not utf-8",
    "train text --dev binary --output run": "not utf-8",
    "train text --vocab-file none --output run": "none",
    "train text --config huge --output run": "neither an options file",
    "train text --from none --output run": "There is no model",
    "train text --from mini --lstm-dim 700 --output run": "no flag can change it",
    "train text --dropout 2 --output run": "dropout",
    "train text --output tasks": "not a run of elmo-tf",
    "train text --output text": "Cannot write text",
    "task train classification --train labels.csv --test none --output new": "Cannot read none",
    "task train classification --train binary --output new": "not utf-8",
    "task train classification --train labels.csv --label-column y --output new": "'y'",
    "task train classification --train labels.csv --epochs 0 --output new": "epochs",
    "task train classification --train labels.csv --model none --output new": "There is no model",
    "task train classification --train labels.csv --output tasks": "not an empty folder",
    "task train tagging --train tags --dev binary --output new": "not utf-8",
    "task train tagging --train tags --dev tags --vectors none --output new": "none",
    "task train tagging --train tags --dev tags --cache text/below --output new": "Cannot write",
    "task evaluate none tags": "has no task.json",
    "task evaluate tasks/tagging none": "Cannot read none",
    "task evaluate tasks/tagging binary": "not utf-8",
    "task predict none text": "has no task.json",
    "task predict tasks/tagging none": "Cannot read none",
    "task predict tasks/tagging binary out.csv": "not utf-8",
    "task predict tasks/tagging text out.xlsx": "not written as .xlsx",
    "task predict none --server 127.0.0.1:0": "Cannot read none",
    "task export none new": "has no task.json",
    "task export tasks/coref new": "Only tagging and classification",
    "task export tasks/tagging text": "Cannot export to text",
    "task export tasks/tagging new --max-tokens 999999": "max_tokens",
    "probe pos --train tags --test none --model HUB": "Cannot read none",
    "probe pos --train tags --test binary": "not utf-8",
    "probe senses --train text --test text --wordnet none": "none",
    "neighbours none --word bank --sentence bank --model HUB": "Cannot read none",
    "neighbours binary --word bank --sentence bank": "not utf-8",
    "neighbours text --word bank --sentence river": "has no token",
    "neighbours text --word bank --sentence bank --layer 9": "layer",
    "neighbours text --word bank --picture out.bmp": ".png",
    "vectors counts none --output out.vec": "Cannot read none",
    "ngram text --test none --model HUB": "Cannot read none",
    "reproduce none --output report": "none",
    "reproduce data --output report --model none": "There is no model",
    "reproduce . --output tasks": "holds other files",
}


def without_tensorflow(folder, commands):
    """Runs the commands in one new process, and gives each one's status and standard error."""
    listed = json.dumps([list(map(str, command)) for command in commands])
    return json.loads(run_python(WITHOUT_TENSORFLOW, folder, listed).splitlines()[-1])


def test_the_commands_that_need_no_tensorflow(tmp_path, scoring_model):
    (tmp_path / "text").write_text("the bank rose .\n")
    commands = [["export", "float32.onnx"], ["export", "int8.onnx", "--precision", "int8"]]
    for number, model in enumerate([STANDARD, MANYLANGS]):
        commands += [["info", "--model", model], ["convert", model, f"copy-{number}"]]
    for name, flags in {"default": [], "int8": ["--precision", "int8"]}.items():
        commands += [
            ["embed", "text", f"{name}-0.npz", "--model", STANDARD, *flags],
            ["embed", "text", f"{name}-1.npz", "--model", MANYLANGS, *flags],
            ["score", "text", "--model", scoring_model, *flags],
        ]
    for command, (status, err) in zip(
        commands, without_tensorflow(tmp_path, commands), strict=True
    ):
        assert status == 0, (command, err)
    assert [len(list(tmp_path.glob(made))) for made in ("*.onnx", "copy-*", "*.npz")] == [2, 2, 4]


def test_mistakes_are_reported_before_tensorflow_starts(tmp_path):
    (tmp_path / "text").write_text("the bank rose .\n")
    (tmp_path / "binary").write_bytes(b"the \xff rose .\n")
    (tmp_path / "tags").write_text("the O\nBank B-ORG\n\nit O\nrose O\n")
    (tmp_path / "labels.csv").write_text("text,label\nfine,good\ndull,bad\n")
    (tmp_path / "data" / "sst").mkdir(parents=True)
    for split in "train", "dev", "test":
        (tmp_path / "data" / "sst" / f"{split}.txt").write_text("(4 fine)\n")
    with tarfile.open(RELEASED / "tasks-1.tar.gz") as archive:
        archive.extractall(tmp_path / "tasks", filter="data")
    commands = [[HUB_MODULE if word == "HUB" else word for word in c.split()] for c in MISTAKES]
    outcomes = without_tensorflow(tmp_path, commands)
    for (command, message), (status, err) in zip(MISTAKES.items(), outcomes, strict=True):
        assert (status, err.count("\n")) == (1, 1), (command, err)
        assert message in err, command
    assert not (tmp_path / "new").exists()


def test_info_reads_shapes_and_not_weights(cli, monkeypatch):
    read, get = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda d, *a: read.append(d.name) or get(d, *a)
    )
    assert "3 layers of 16" in cli("info", "--model", STANDARD).out
    assert read == []
    elmo_tf.load(STANDARD, engine="onnx")
    assert "/char_embed" in read


@pytest.mark.parametrize(
    ("imports", "name"),
    [
        ("elmo_tf, keras", "mask.keras"),
        ("keras, elmo_tf", "layers-2.keras"),
        ("tensorflow, elmo_tf, keras", "layer-3.keras"),
        ("elmo_tf.layers, keras", "layer-1.keras"),
    ],
)
def test_a_keras_file_loads_in_any_order_of_imports(imports, name, tmp_path):
    path = RELEASED / name
    if name == "mask.keras":  # Its first layer is in no module that the others import.
        text = keras.Input((), dtype="string")
        keras.Model(text, TokenMask("whitespace")(text)).save(path := tmp_path / name)
    script = f"""
import json, sys, {imports}
model = keras.saving.load_model(sys.argv[1])
import tensorflow as tf
outputs = tf.nest.flatten(model(tf.constant(json.loads(sys.argv[2]))))
print(json.dumps([output.numpy().tolist() for output in outputs]))
from elmo_tf import *
assert Elmo is elmo_tf.elmo.Elmo and layers.CharCNN is elmo_tf.layers.CharCNN
"""
    model = keras.saving.load_model(path)
    batch = ["the bank", "it"] if len(model.inputs[0].shape) == 1 else [["the", "bank"], ["it", ""]]
    outputs = json.loads(run_python(script, path, json.dumps(batch)))
    for actual, expected in zip(outputs, tf.nest.flatten(model(tf.constant(batch))), strict=True):
        assert_close(np.float32(actual), np.float32(expected))


def test_the_table_of_keras_names_lists_the_registered_classes():
    for path in (ROOT / "elmo_tf").rglob("*.py"):
        if "register_keras_serializable" in path.read_text("utf-8"):
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    listed = {name: pkgutil.resolve_name(path) for name, path in registered_classes().items()}
    registered = {
        name: cls
        for name, cls in keras.saving.get_custom_objects().items()
        if name.startswith("elmo_tf>") and not cls.__module__.startswith("tests.")
    }
    assert registered == {
        f"elmo_tf>{name}": found.layer_class() if issubclass(found, Part) else found
        for name, found in listed.items()
    }


def test_any_module_can_be_the_first_that_is_imported():
    """In the tests' own process, an earlier import hides a cycle."""
    script = """
import importlib, pathlib, sys
for name in sys.argv[1:]:
    folder = pathlib.Path(importlib.import_module(name).__file__).parent
    for path in sorted(folder.rglob("*.py")):
        if path.stem != "__main__":
            for ours in [module for module in sys.modules if module.startswith(name)]:
                del sys.modules[ours]
            parts = path.relative_to(folder.parent).with_suffix("").parts
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
print("done")
"""
    packages = "tf", "serving", "training", "pipeline", "tasks", "paper", "cli"
    assert run_python(script, *(f"elmo_{name}" for name in packages)) == "done\n"
