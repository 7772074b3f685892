"""Vocabularies that come with trained weights, and bilm-tf's folders as a start for training."""

import gzip
import shutil

import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.text.vocabulary import read_vocabulary
from elmo_training.initialization import open_parent
from tests.support import DATA, assert_close, read_arrays

BILM_TF = DATA / "bilm-tf-words"
WORDS = read_vocabulary(BILM_TF / "vocab.txt").words
# Line 4 repeats on line 6, and lines 5 and 9 are blank.
FAULTY = [*WORDS[:4], "", WORDS[3], *WORDS[6:-1], ""]
ONE_STEP = "--max-steps", 1, "--batch-size", 2, "--unroll-steps", 3, "--devices", 1


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.fixture
def folder(tmp_path):
    """As bilm-tf leaves it once the weights have been dumped beside the checkpoint."""
    folder = shutil.copytree(BILM_TF / "checkpoint", tmp_path / "bilm-tf")
    for name in ("weights.hdf5", "vocab.txt"):
        shutil.copy(BILM_TF / name, folder)
    return folder


@pytest.fixture
def text(tmp_path):
    return write_lines(tmp_path / "text.txt", [" ".join(WORDS[3:])] * 20)


def test_a_compressed_vocabulary_is_found_wherever_a_plain_one_is(scoring_model, web, cli):
    folder = shutil.copytree(scoring_model, web.folder / "model")
    (folder / "vocab.txt.gz").write_bytes(gzip.compress((folder / "vocab.txt").read_bytes()))
    (folder / "vocab.txt").unlink()
    words = open_model(scoring_model).vocabulary.words
    for handle in (folder, shutil.make_archive(folder, "zip", folder), f"{web.url}/model"):
        assert open_model(handle).vocabulary.words == words
    assert open_model(folder, vocab=f"{web.url}/model/vocab.txt.gz").vocabulary.words == words
    assert "holds a model" in cli.fails("embed", BILM_TF / "vocab.txt", folder / "vocab.txt.gz")


def test_blank_and_repeated_lines_keep_their_rows_and_the_last_wins(folder, tmp_path):
    faulty = write_lines(tmp_path / "faulty.txt", [*FAULTY, "", ""])
    with pytest.warns(elmo_tf.ElmoWarning, match="line 5 is blank, one of 3"):
        model = elmo_tf.load(folder, vocab=faulty)
    clean = elmo_tf.load(folder, vocab=folder / "vocab.txt")
    sentence, same_rows = [[WORDS[3], WORDS[7]]], [[WORDS[5], WORDS[7]]]
    assert_close(model.embed(sentence), clean.embed(same_rows), 0)
    assert model.score(sentence)[0].forward == clean.score(same_rows)[0].forward

    model.save(tmp_path / "saved")
    with pytest.warns(elmo_tf.ElmoWarning, match="line 6 repeats"):
        assert open_model(tmp_path / "saved").vocabulary.words == FAULTY


def test_training_goes_on_with_such_lines_but_does_not_begin_with_them(folder, text, cli, tmp_path):
    vocab = "--vocab_file", write_lines(tmp_path / "faulty.txt", FAULTY)
    for parent in ((), ("--from", "mini")):
        error = cli.fails("train", text, *parent, *vocab, "--output", tmp_path / "new", *ONE_STEP)
        assert "line 5 is blank" in error

    command = "train", text, "--from", folder, *vocab, "--output", tmp_path / "run", *ONE_STEP
    assert "line 5 is blank" in cli(*command, "--learning-rate", 1e-9).err
    before = open_model(folder, vocab=folder / "vocab.txt").arrays
    after = read_arrays(tmp_path / "run" / "weights.hdf5")
    for name in ("embedding", "softmax/W", "softmax/b"):
        assert_close(after[name], before[name])


def test_training_starts_from_the_checkpoint_and_not_the_weights_beside_it(folder):
    alone = open_parent(str(BILM_TF / "checkpoint"), str(BILM_TF / "vocab.txt"), None)
    parent = open_parent(str(folder), None, None)
    assert parent.options == alone.options
    for name in ("softmax/W", "embedding"):
        assert_close(parent.model.arrays[name], alone.model.arrays[name], 0)
        assert_close(*(p.adagrad_state[f"accumulator/{name}"] for p in (parent, alone)), 0)


def test_without_a_vocabulary_training_starts_from_the_dumped_weights(folder):
    (folder / "vocab.txt").unlink()
    for name in ("options.json", "weights.hdf5"):  # These read characters, and need no words.
        shutil.copy(DATA / "architectures" / "standard" / name, folder)
    with pytest.warns(elmo_tf.ElmoWarning, match="not from its checkpoint.*--vocab_file"):
        parent = open_parent(str(folder), None, None)
    assert not parent.adagrad_state and "softmax/W" not in parent.model.arrays


def test_a_checkpoint_that_was_stripped_of_adagrads_state_is_a_start_too(folder):
    prefix = str(folder / "model.ckpt-60")
    reader = tf.train.load_checkpoint(prefix)
    names = [name for name in reader.get_variable_to_shape_map() if "Adagrad" not in name]
    arrays = [tf.constant(reader.get_tensor(name)) for name in names]
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=arrays
    )
    parent = open_parent(str(folder), None, None)
    assert not parent.adagrad_state and "softmax/W" in parent.model.arrays
