import csv
import io
import re

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elmo_tf.outputs import tables


@given(st.lists(st.text("=+-@'\" \t\r\n,a7é"), min_size=1), st.sampled_from(",\t"))
def test_no_text_is_a_formula_and_each_can_be_had_back(texts, separator):
    file = io.StringIO(newline="")
    tables.spreadsheet_writer(file, separator)([*texts, -1.5, -2, None])
    ((*cells, real, whole, empty),) = csv.reader(
        io.StringIO(file.getvalue(), newline=""), delimiter=separator
    )
    assert (real, whole, empty) == ("-1.5", "-2", "")
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert [re.sub(r"^'(?='*(\s*[-+=@]|[\t\r]))", "", cell) for cell in cells] == texts


def test_the_names_of_columns_stay_text_too(tmp_path):
    tables.write_table([], {"=a": str, "-v": (2,)}, str(tmp_path / "out"), "csv")
    assert (tmp_path / "out").read_bytes() == b"'=a,'-v_0,'-v_1\n"


@pytest.mark.parametrize(
    ("limit", "value", "groups"), [("ROWS_PER_GROUP", 4, 3), ("NUMBERS_PER_GROUP", 14, 5)]
)
def test_parquet_is_written_a_group_of_rows_at_a_time(limit, value, groups, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, limit, value)
    arrays = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    rows = ((f"00{number}", array) for number, array in enumerate(arrays))
    tables.write_table(rows, {"key": str, "vector": (2, 3)}, str(tmp_path / "out"), "parquet")
    file = pyarrow.parquet.ParquetFile(tmp_path / "out")
    assert file.num_row_groups == groups
    keys = [f"00{number}" for number in range(10)]
    assert file.read().to_pydict() == {"key": keys, "vector": arrays.tolist()}


@pytest.mark.parametrize("layers", [(), (3,)])
def test_an_axis_of_parquet_may_vary_from_row_to_row(layers, tmp_path):
    generator = np.random.default_rng(0)
    rows = [(["a"] * n, generator.random((*layers, n, 2), np.float32)) for n in (2, 0, 1)]
    columns = {"tokens": list, "vectors": (*layers, tables.VARIES, 2)}
    tables.write_parquet(rows, columns, tmp_path / "out")
    expected = [{"tokens": tokens, "vectors": array.tolist()} for tokens, array in rows]
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == expected
