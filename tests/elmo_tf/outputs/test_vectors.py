import csv
import json

import h5py
import numpy as np
import pyarrow.parquet
import pytest

from elmo_tf import ElmoWarning, InputError
from elmo_tf.outputs.formats import FORMATS
from elmo_tf.outputs.vectors import Embedded, VectorFile
from elmo_tf.readers.records import Record
from tests.support import assert_close

POOLED_FORMATS = [name for name, kind in FORMATS.items() if kind.is_pooled]
IDS = ["007", "7", "007", "007#2", "a/b", "a%2Fb", "", ".", "..", "a\0b", "x", "x.npy", "=1", "é"]
IDS += ["sentence_to_index", "/", " 7"]


def results(keys, shape=(3,), texts=None):
    """The nth array is filled with n, and a third."""
    return [
        Embedded(Record(key, n + 1, text, ["a"]), np.full(shape, n + 1 / 3, np.float32))
        for n, (key, text) in enumerate(zip(keys, texts or keys, strict=True))
    ]


def read_pooled(path):
    """The keys, if the file has them, and the vectors as a matrix."""
    if path.suffix == ".npy":
        return None, np.load(path)
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path).to_pydict()
        return table["key"], np.array(table["vector"], np.float32)
    with path.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t")
    return [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32)


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
@pytest.mark.parametrize("suffix", POOLED_FORMATS)
def test_record_n_is_row_n_with_its_exact_numbers(suffix, shape, tmp_path):
    path, written = tmp_path / f"out.{suffix}", results(IDS, shape)
    VectorFile(str(path), pooled=True).write(written, shape)
    keys, matrix = read_pooled(path)
    escaped = ["'=1" if key == "=1" else key for key in IDS]
    assert keys == {"npy": None, "parquet": IDS}.get(suffix, escaped)
    expected = np.array([one.array for one in written])
    assert_close(matrix, expected.reshape(len(IDS), -1) if suffix.endswith("sv") else expected, 0)


def test_no_records_give_a_file_that_still_has_its_columns(tmp_path):
    for suffix in POOLED_FORMATS:
        VectorFile(str(tmp_path / f"out.{suffix}"), pooled=True).write([], (1, 2))
    assert np.load(tmp_path / "out.npy").shape == (0, 1, 2)
    assert (tmp_path / "out.tsv").read_text() == "key\tvector_0_0\tvector_0_1\n"
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert (len(table), table.schema.names, table["key"].type) == (0, ["key", "vector"], "string")


def test_a_matrix_header_has_room_for_more_digits(tmp_path):
    VectorFile(str(tmp_path / "out.npy"), pooled=True).write(results(["a"]) * 12_345, (3,))
    assert_close(np.load(tmp_path / "out.npy", "r"), np.full((12_345, 3), 1 / 3))


@pytest.mark.parametrize(("suffix", "opened"), [("hdf5", h5py.File), ("npz", np.load)])
def test_no_id_loses_or_replaces_a_named_array(suffix, opened, tmp_path):
    path = tmp_path / f"out.{suffix}"
    with pytest.warns(ElmoWarning, match="'007' of line 3 is '007#2'") as warned:
        VectorFile(str(path)).write(results(IDS), ())
    with opened(path) as file:
        names = [name for name in file if file[name].dtype == np.float32]
        name_of = {int(file[name][0]): name for name in names}
    assert (len(warned), len(names), sorted(name_of)) == (1, len(IDS), list(range(len(IDS))))
    assert [name_of[n] for n in range(6)] == ["007", "7", "007#2", "007#2#2", "a%2Fb", "a%2Fb#2"]


def test_json_lines_keep_ids_exactly(tmp_path):
    VectorFile(str(tmp_path / "out.jsonl")).write(results(IDS), ())
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["key"] for line in lines] == IDS


def test_a_table_keyed_by_sentence_keeps_every_row(tmp_path):
    path, texts = tmp_path / "out.parquet", ["a/b", "", "a/b"]
    output = VectorFile(str(path), pooled=True, sentence_keys=True)
    output.write(results("012", texts=texts), (3,))
    assert read_pooled(path)[0] == texts


def test_a_name_too_long_for_npz_fits_hdf5(tmp_path):
    written = results([*"0123456789", "a" * 70_000, "b"])
    with pytest.raises(InputError, match=r"line 11 .* Write \.hdf5"):
        VectorFile(str(tmp_path / "out.npz")).write(written, ())
    VectorFile(str(tmp_path / "out.hdf5")).write(written, ())
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert int(file["a" * 70_000][0]) == 10


def test_hdf5_keeps_its_names_in_a_tree_and_not_in_one_block(tmp_path):
    VectorFile(str(tmp_path / "out.hdf5")).write(results(list("0123456789")), ())
    signatures = (tmp_path / "out.hdf5").read_bytes()
    assert b"FRHP" in signatures and b"HEAP" not in signatures  # A fractal heap, no local one.
