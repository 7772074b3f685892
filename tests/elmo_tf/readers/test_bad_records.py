"""Reading on past a bad record, as `elmo-tf pipeline` does."""

import gzip

import pyarrow
import pyarrow.parquet
import pytest

from elmo_tf import InputError
from elmo_tf.files import lines
from elmo_tf.readers.documents import read_sentences
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records, records_of
from elmo_tf.readers.source import Source
from elmo_tf.text.token_lists import MAX_SENTENCE_TOKENS

TOO_MANY_TOKENS = b"a " * (MAX_SENTENCE_TOKENS + 1)
# What stands above and below the bad record: one good record each.
AROUND = {
    "txt": (b"first\n", b"\nlast\n"),
    "csv": (b'id,text\na,"first"\n', b'\nc,"last"\n'),
    "jsonl": (b'{"id": "a", "text": "first"}\n', b'\n{"id": "c", "text": "last"}\n'),
}


def read(path, **options):
    """The good records' keys and texts, and the bad ones' lines and causes."""
    bad = []
    source = Source(
        path, ReadOptions(**options), reject=lambda at, error: bad.append((at.number, str(error)))
    )
    return [(record.key, record.text) for record in records_of(source)], bad


@pytest.mark.parametrize(
    ("suffix", "record", "cause"),
    [
        ("txt", b"caf\xe9", "is not utf-8 text"),
        ("txt", b"a\0b", "is not utf-8 text"),
        ("txt", TOO_MANY_TOKENS, "at most"),
        ("csv", b"b,one,two", "has 3 columns"),
        ("csv", b'b,"left open', "cannot be read"),
        ("csv", b'b,"Good.\nHe said "no", and left.\nSo, so"', "up to line 5"),
        ("csv", b'b,"A "good" one\nand, more\n"', "up to line 5"),
        ("csv", b"b,caf\xe9", "is not utf-8 text"),
        ("jsonl", b'{"id": "b", "text": "cut', "is not valid JSON"),
        ("jsonl", b'{"id": "b", "text": 7}', "must be a string"),
        ("jsonl", b'{"id": "b"}', "text"),
        ("jsonl", b"[1]", "must be an object"),
        ("jsonl", b'{"id": "b", "text": "caf\xe9"}', "is not utf-8 text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_named_and_shifts_no_other(suffix, record, cause, tmp_path):
    path = tmp_path / f"in.{suffix}"
    path.write_bytes(record.join(AROUND[suffix]))
    good, [(line, message)] = read(path)
    assert good == [("0", "first"), ("2", "last")]
    assert line == (3 if suffix == "csv" else 2)
    assert cause in message
    with pytest.raises(InputError) as stop:
        list(read_records(path))
    assert str(stop.value) == message


def test_a_quote_left_open_takes_no_later_row(tmp_path):
    rows = ["id,text", 'a,"open', "b,plain", 'c,"two', 'lines"', 'd,"open', 'e,a 5" disk', "f,end"]
    (tmp_path / "in.csv").write_text("\n".join(rows))
    good, bad = read(tmp_path / "in.csv")
    assert good == [("1", "plain"), ("2", "two\nlines"), ("4", 'a 5" disk'), ("5", "end")]
    assert [line for line, _ in bad] == [2, 6]


def test_a_row_of_parquet_that_is_not_text_is_a_bad_record(tmp_path):
    texts = pyarrow.array([b"first", b"caf\xe9", b"last"]).view(pyarrow.string())
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "in.parquet")
    good, [(_, message)] = read(tmp_path / "in.parquet")
    assert good == [("0", "first"), ("2", "last")]
    assert "row 2 is not utf-8" in message


def test_tokens_among_documents_are_a_bad_record(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(b'{"text": ["a", "b"]}'.join(AROUND["jsonl"]))
    bad = []
    source = Source(
        tmp_path / "in.jsonl", ReadOptions(), reject=lambda at, _: bad.append(at.number)
    )
    assert [record.key for record, _ in read_sentences(source, "en")] == ["0", "2"]
    assert bad == [2]


def test_an_empty_id_is_a_bad_record(tmp_path):
    (tmp_path / "in.csv").write_bytes(b",middle".join(AROUND["csv"]))
    good, [(line, _)] = read(tmp_path / "in.csv", id_column="id")
    assert (good, line) == ([("a", "first"), ("c", "last")], 3)


def test_the_first_of_json_lines_may_be_the_bad_one(tmp_path):
    (tmp_path / "in.jsonl").write_text('xt": "cut"}\n{"text": "whole"}\n')
    good, [(line, _)] = read(tmp_path / "in.jsonl")
    assert (good, line) == ([("1", "whole")], 1)


def test_a_line_that_is_too_long_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 20)
    (tmp_path / "in.txt").write_bytes((b"x" * 70).join(AROUND["txt"]))
    good, [(_, message)] = read(tmp_path / "in.txt")
    assert good == [("0", "first"), ("2", "last")]
    assert "line 2 has over 20 characters" in message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.txt", "some text\n".encode("utf-16")),
        ("in.txt.gz", gzip.compress(b"some text\n" * 1000)[:-20]),
        ("in.csv", b'"id"x,text\na,first\n'),
    ],
    ids=["another encoding", "cut short", "a bad header"],
)
def test_a_fault_that_leaves_the_rest_in_doubt_stops_the_reading(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError):
        read(tmp_path / name)
