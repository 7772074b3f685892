import codecs
import gzip

import pytest

import elmo_tf
from elmo_tf.files import lines
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records
from elmo_tf.text.vocabulary import read_vocabulary


def word(number, form):
    return f"{number}\t{form}" + "\t_" * 8 + "\n"


CONLLU = (
    "# text = I can't\n"
    + "".join([word(1, "I"), word("2-3", "can't"), word(2, "ca"), word(3, "n't"), word("3.1", "x")])
    + "\n\n"
    + word(1, "New York")
    + word(2, "#")
)
SAMPLES = {
    "a.txt": ("a b\n\nc\u2028d\x0ce é\n", {"0": ["a", "b"], "1": [], "2": ["c", "d", "e", "é"]}),
    "a.CoNLLU": (CONLLU, {"0": ["I", "ca", "n't"], "1": ["New York", "#"]}),
    "a.fasta": ("; note\n>sp/P1 name\nMK\nv l*\n\n>empty\n", {"sp/P1": list("MKVL"), "empty": []}),
}
SAVED_AS = {
    "clean": str.encode,
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.removesuffix("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def read(path, content, **options):
    path.write_bytes(content)
    return {record.key: record.tokens for record in read_records(path, ReadOptions(**options))}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, saved_as):
    text, expected = SAMPLES[name]
    assert (
        read(tmp_path / (name + ".gz" * (saved_as == "gzip")), SAVED_AS[saved_as](text)) == expected
    )


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 5001), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_named_or_refused_with_its_line(tmp_path, encoding, line):
    content = ("a\n" * 5000 + "café\n").encode(encoding)
    with pytest.raises(elmo_tf.InputError, match=f"line {line} .*--encoding"):
        read(tmp_path / "a.txt", content)
    assert read(tmp_path / "a.txt", content, encoding=encoding)["5000"] == ["café"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", "Title\n" + CONLLU, "line 1 is not CoNLL-U"),
        ("a.conllu", CONLLU.replace("\t", " "), "line 2 is not CoNLL-U"),
        ("a.conllu", word(1, "a") + word(1, "b"), "line 2: expected word 2"),
        ("a.conllu", word(1, "a") + "\n" + word(2, "b"), "line 3: expected word 1"),
        ("a.fa", "Title\n>a\nMK", "line 1: expected a header"),
        ("a.fa", ">a\nMK\n61 MK", "line 3: expected residue"),
        ("a.fa", ">\nMK", "line 1: the FASTA header has no id"),
        ("a.txt", CONLLU, "--input-format conllu"),
        ("a.txt", ">a\nMKV", "--input-format fasta"),
        ("a.txt", "My proteins\n>a\nMKVLA MKVLA", "--input-format fasta"),
        ("a.dat", "# note\n" * 50 + CONLLU, "--input-format conllu"),
        ("a.txt.gz", "plain", "Cannot read"),
        ("a.txt", "a\n" + "b " * 200_001, "line 2: a sentence may have at most"),
    ],
    ids=range(13),
)
def test_malformed_files(tmp_path, name, content, message):
    with pytest.raises(elmo_tf.InputError, match=message):
        read(tmp_path / name, content.encode())


def test_no_line_is_lost_between_chunks(tmp_path):
    text = [["w"] * (n * 3001 % 70_000 if n < 40 else 1) + [str(n)] for n in range(600)]
    assert list(read(tmp_path / "a", "\n".join(map(" ".join, text)).encode()).values()) == text


def test_cut_gzip_endless_line_and_unknown_encoding(tmp_path, monkeypatch):
    with pytest.raises(elmo_tf.InputError, match="Cannot read"):
        read(tmp_path / "a.gz", gzip.compress(b"a b\n" * 99)[:-9])
    with pytest.raises(elmo_tf.InputError, match="Cannot read"):
        read(tmp_path / "a.gz", gzip.compress(b"")[:10] + b"\xff" * 99)
    with pytest.raises(elmo_tf.InputError, match="marked as UTF-8"):
        read(tmp_path / "a.txt", "é".encode("utf-8-sig"), encoding="cp1252")
    with pytest.raises(elmo_tf.InputError, match="no text encoding 'klingon'"):
        read(tmp_path / "a.txt", b"a", encoding="klingon")
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(elmo_tf.InputError, match="line 2 has over 10"):
        read(tmp_path / "a.txt", b"a" * 10 + b"\n" + b"a" * 11)


def test_fasta_ids_are_passed_on_unchanged(tmp_path):
    ids = ["a/b", "a_b", "a/b", ".", "sentence_to_index"]
    (tmp_path / "a.fa").write_text("".join(f">{name}\nM\n" for name in ids))
    assert [record.key for record in read_records(tmp_path / "a.fa")] == ids


def test_a_sequence_above_the_first_header_is_never_skipped(tmp_path):
    with pytest.raises(elmo_tf.InputError, match=r"line 1: .* Put one above each sequence"):
        read(tmp_path / "a.fa", b"P1\nMKVLAAGI\n>P2\nMK", input_format="fasta")


def test_vocabulary(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_bytes(codecs.BOM_UTF8 + b"<S>\r\n</S>\r\n<UNK>\r\nthe \r\n\r\n")
    assert read_vocabulary(path).ids(["<S>", "the", "zebra"]) == [0, 3, 2]
    for text, message in [
        ("<S>\n</S>\n<UNK>\n\nthe", "line 4 is blank"),
        ("<S>\n</S>\n<UNK>\nthe\nthe", "line 5 repeats 'the' from line 4"),
        ("<S> 9\n</S> 9\n<UNK> 9", "lacks <S>"),
    ]:
        path.write_text(text)
        with pytest.raises(elmo_tf.ModelError, match=message):
            read_vocabulary(path)
