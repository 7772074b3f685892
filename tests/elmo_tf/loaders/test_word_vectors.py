import gzip
import shutil
import tarfile

import numpy as np
import pytest

from elmo_paper.analysis import open_encoder
from elmo_tf import Embedder, InputError, ModelError
from elmo_tf.loaders import word_vectors
from elmo_tf.loaders.word_vectors import WordVectors, holds_word_vectors, read_word_vectors
from elmo_tf.outputs.word_vectors import write_word_vectors
from tests.support import STANDARD

CLEAN = "the 1 2\nBank 3 4\nbank 5 6.5\n"
MATRIX = [[1, 2], [3, 4], [5, 6.5]]


def read(tmp_path, content, **options):
    path = tmp_path / "vectors.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_word_vectors(path, **options)


def test_a_word_is_looked_up_as_written_then_in_lower_case(tmp_path):
    vectors = read(tmp_path, CLEAN)
    found, empty = vectors.embed(["The Bank BANK river", ""])
    assert found.tolist() == [[1, 2], [3, 4], [5, 6.5], [0, 0]]
    assert (found.dtype, empty.shape) == (np.float32, (0, 2))
    assert vectors.embed([["the"]], "all")[0].shape == (1, 1, 2)
    assert vectors.matrix.tolist() == MATRIX
    with pytest.raises(InputError, match="from 0 to 0"):
        vectors.embed(["the"], 1)


@pytest.mark.parametrize(
    "content",
    [
        "3 2\n" + CLEAN,
        "\ufeff\n3 2 \r\n" + CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  ").replace("6.5", "65E-1"),
        CLEAN + "the 7 8",
        "4 2\n" + CLEAN + "the 7 8",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_files_as_they_are_saved_read_alike(tmp_path, content):
    vectors = read(tmp_path, content)
    assert (vectors.words, vectors.matrix.tolist()) == (["the", "Bank", "bank"], MATRIX)


def test_odd_words(tmp_path):
    words = ["1", ". . .", "at name@domain.com", "#", '"', "\x85", "nan"]
    assert read(tmp_path, "".join(f"{word} 1 2\n" for word in words)).words == words


def test_max_words_reads_no_further(tmp_path):
    assert read(tmp_path, "9 2\n" + CLEAN + "broken", max_words=2).words == ["the", "Bank"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no word vectors"),
        ("The bank rose .\n", "line 1 is no word vector"),
        ("the,1,2\n", "line 1 is no word vector"),
        (CLEAN + "river 1\n", "line 4: expected a word and 2 numbers"),
        (CLEAN + "river 1 2 3\n", "line 4: expected a word and 2 numbers"),
        (CLEAN + "river 1 x\n", "line 4: after 'river'"),
        (CLEAN + "river 1 nan\n", "line 4: after 'river'"),
        (CLEAN + "river 1 1e99\n", "line 4: after 'river'"),
        ("the 0,5 2\n", "line 1: after 'the'"),
        ("5 2\n" + CLEAN, "has 3 words, but its first line promises 5"),
        ("3000000000 2\n" + CLEAN, "has over"),
        (b"1 2\nthe " + np.float32([1, 2]).tobytes(), "line 2 .* binary"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises((InputError, ModelError), match=message):
        read(tmp_path, content)


def test_a_file_without_a_header_has_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(word_vectors, "MAX_NUMBERS", 5)
    with pytest.raises(ModelError, match="over 5 numbers"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.txt.GZ"])
def test_round_trip(tmp_path, name):
    words = ["10 000", "银行", "%s"]
    vectors = WordVectors(words, np.random.default_rng(0).normal(size=(3, 4)))
    write_word_vectors(vectors, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b" if "GZ" in name else b"3 4\n")
    found = open_encoder(tmp_path / name).embed([words])[0]
    np.testing.assert_allclose(found, vectors.matrix, rtol=1e-5)


def test_models_are_not_taken_for_word_vectors(tmp_path):
    with tarfile.open(tmp_path / "download", "w:gz") as archive:
        archive.add(STANDARD, "model")
    handles = None, "mini", STANDARD, STANDARD / "weights.hdf5", tmp_path / "download", "gs://a/b"
    assert not any(map(holds_word_vectors, handles))
    assert isinstance(open_encoder(STANDARD), Embedder)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_vectors_in_an_archive(tmp_path, kind):
    folder = tmp_path / "published"
    folder.mkdir()
    (folder / "README.md").write_text("Notes")
    (folder / "small.txt").write_text(CLEAN)
    archive = shutil.make_archive(tmp_path / "one", kind, folder)
    assert open_encoder(archive).matrix.tolist() == MATRIX

    (folder / "wide.txt").write_text("the 1 2 3\n")
    archive = shutil.make_archive(tmp_path / "two", kind, folder)
    with pytest.raises(ModelError, match=r"wide\.txt") as refusal:
        open_encoder(archive)
    assert open_encoder(str(refusal.value).rpartition("as in ")[2][:-1]).words[0] == "the"
    assert open_encoder(f"{archive}/wide.txt").dim == 3
    with pytest.raises(ModelError, match="Name one file"):
        open_encoder(f"{archive}/absent.txt")
