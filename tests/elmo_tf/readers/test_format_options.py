import pytest

from elmo_tf import InputError
from elmo_tf.readers.formats import FORMATS, check_options_apply
from elmo_tf.readers.read_options import ReadOptions


@pytest.mark.parametrize("name", FORMATS)
def test_only_a_workbook_has_sheets(name):
    options = ReadOptions(input_format=name, sheet="1")
    if name == "excel":
        return check_options_apply(options, ["a"])
    with pytest.raises(InputError, match=f"--sheet has no effect on a file that is read as {name}"):
        check_options_apply(options, ["a"])


@pytest.mark.parametrize(
    ("options", "unused_by", "used_by"),
    [
        ({"quoting": "csv"}, "a.conllu", "b.csv.gz"),
        ({"id_column": "id"}, "a.fasta", "-"),
        ({"sheet": "1", "input_format": "conll"}, "a.csv", "b.xlsx"),
        ({"header": 0}, "a.txt", "b.tsv"),
    ],
)
def test_one_file_that_uses_an_option_is_enough(options, unused_by, used_by):
    check_options_apply(ReadOptions(**options), [unused_by, used_by])
    with pytest.raises(InputError, match="has no effect"):
        check_options_apply(ReadOptions(**options), [unused_by])


def test_labelled_data_under_a_neutral_name_is_a_table_or_trees():
    options = ReadOptions(quoting="csv", phrases=True, label_column="2")
    check_options_apply(options, ["a.txt"], has_parts=True)
    with pytest.raises(InputError, match="--phrases has no effect"):
        check_options_apply(options, ["a.csv"], has_parts=True)
