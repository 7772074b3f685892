import csv
import gzip
import io
import json
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elmo_cli.flags import INPUT_FORMATS
from elmo_tf import ElmoWarning, InputError
from elmo_tf.readers.formats import FORMATS
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records
from elmo_tf.readers.tables import binary as binary_tables
from elmo_tf.readers.text_files import TextFiles

ROWS = [("007", 'Good, "fun"\nfilm'), ("8", ""), ("8", "café; 1|2")]
TWO = [("1", "good film"), ("2", "bad")]


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def saved(suffix, rows, names=("id", "text")):
    """The bytes that the format's own library writes."""
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if suffix == "xlsx":
        return workbook(data=[names, *rows])
    if suffix == "parquet":
        file = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
        return file.getvalue()
    if suffix == "json":
        return json.dumps(records, indent=1).encode()
    if suffix == "jsonl":
        return "".join(json.dumps(record) + "\n" for record in records).encode()
    file = io.StringIO()
    csv.writer(file, delimiter="\t" if suffix == "tsv" else ",").writerows([names, *rows])
    return file.getvalue().encode()


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        records = read_records(tmp_path / name, ReadOptions(**options))
        return [(record.key, record.text) for record in records]

    return read


def test_the_flag_offers_every_format():
    assert list(INPUT_FORMATS) == list(FORMATS)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"])
def test_a_table_means_the_same_in_every_format(read, suffix, tmp_path, monkeypatch):
    content = saved(suffix, ROWS)
    assert read(f"a.{suffix.upper()}", content, id_column="ID") == ROWS
    assert read(f"a.{suffix}", content) == [(str(n), text) for n, (_, text) in enumerate(ROWS)]
    assert read(f"a.{suffix}.gz", gzip.compress(content), id_column="1", text_column="2") == ROWS
    with open(tmp_path / f"a.{suffix}") as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        options = ReadOptions(input_format=suffix.replace("xlsx", "excel"), id_column="id")
        assert [(record.key, record.text) for record in read_records("-", options)] == ROWS


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet"])
def test_whole_numbers_are_ids_and_a_null_is_an_empty_text(read, suffix):
    for ids in [(7, 10**15 - 1), (7.0, 1e15 - 1)]:
        content = saved(suffix, [(ids[0], None), (ids[1], "a")])
        assert read(f"a.{suffix}", content, id_column="id") == [("7", ""), ("9" * 15, "a")]
    with pytest.raises(InputError, match=r"the id is empty.*--id-column"):
        read(f"a.{suffix}", saved(suffix, [(1, "a"), (None, "b")]), id_column="id")


@pytest.mark.filterwarnings("ignore::elmo_tf.ElmoWarning")
@given(
    st.lists(st.text('a,;|\t"\n é', max_size=8), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_is_read_back(tmp_path_factory, texts, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerows([("id", "text"), *enumerate(texts)])
    try:
        records = list(read_records(path))
    except InputError as error:
        assert separator == "\t" and "--quoting csv" in str(error)
        records = list(read_records(path, ReadOptions(quoting="csv")))
    assert [record.text for record in records] == [text.strip() for text in texts]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeffsep=;\r\nid;text\r\n1;good film\r\n;\r\n\r\n2;bad\r\n", {}),
        ("sep=:\nid:text\n1:good film\n2:bad", {}),
        ("Review\nExported,2024\n\n ID , Text ,\n1, good film ,\n2,bad,\n", {}),
        ("id|review|kind\n1|good film|text\n2|bad|text\n", {}),
        ("Title\nid,Satz\n1,good film\n2,bad\n", {"text_column": "satz"}),
        ("Title\nNr,Satz\n1,good film\n2,bad\n", {"text_column": "2", "header": 2}),
        ("1,good film\n2,bad\n", {"text_column": "2"}),
        ('{"data": [{"id": 1, "text": "good film"}, {"text": "bad", "id": 2}]}', {}),
        ('{"id": 1, "tokens": ["good", "film"]}\n\n{"id": "2", "tokens": ["bad"]}', {}),
    ],
)
def test_layouts(read, content, options):
    assert (
        read("a.csv", content, id_column="1" if "text_column" in options else "id", **options)
        == TWO
    )


def test_one_column(read):
    assert read("a.csv", "text\ngood, fun\n\nbad; dull\n") == [
        ("0", "good, fun"),
        ("1", "bad; dull"),
    ]
    assert read("a.csv", "Satz\ngood\n", header=1) == read("a.json", '["good"]') == [("0", "good")]
    assert len(read("a.csv", "good\ntext\nbad\n", header=0)) == 3
    assert len(read("a.csv", "id,text\n1,a\n", input_format="text")) == 2


def test_a_text_is_never_cut_at_a_bare_comma(read):
    with pytest.raises(InputError, match="line 2 has 1 columns"):
        read("a.csv", "good, fun\nbad\n", header=0, text_column="1")


@pytest.mark.parametrize("name", ["header", "quoting", "tag_scheme", "input_format"])
def test_a_wrong_option_is_named(read, name):
    with pytest.raises(InputError, match="not 'yes'"):
        read("a.csv", "text\na\n", **{name: "yes"})


def test_a_cell_may_be_longer_than_csv_allows_by_default(read):
    text = "a\n" * 100_000 + "b"
    assert read("a.csv", saved("csv", [("1", text)])) == [("0", text)]


def test_quotes_in_tsv(read):
    bare = 'id\ttext\n1\t"Yes"\n2\t"No" he said\n3\t"Go\n'
    assert [text for _, text in read("a.tsv", bare)] == ['"Yes"', '"No" he said', '"Go']
    whole = 'id\ttext\n1\t"Yes"\n2\tNo\n'
    with pytest.raises(InputError, match=r"line 2: .*--quoting none"):
        read("a.tsv", whole)
    assert read("a.tsv", whole, quoting="csv")[0] == ("0", "Yes")
    assert read("a.tsv", whole, quoting="none")[0] == ("0", '"Yes"')


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (['"Yes"', "", '"No"'], ["Yes", "", "No"]),
        (["No", '"Yes, do"'], ["No", "Yes, do"]),
        (['"Yes"', 'Say "no"'], ['"Yes"', 'Say "no"']),
    ],
    ids=["a whole column", "as Excel does", "a bare quote elsewhere"],
)
def test_quotes_around_whole_cells_of_tsv(read, cells, texts):
    content = "id\ttext\n" + "".join(f"7\t{cell}\n" for cell in cells)
    assert [text for _, text in read("a.tsv", content)] == texts


@pytest.mark.parametrize("last", ["fine\tpos\t\t", "\t\t", "fine", "a\tb\tc"])
@pytest.mark.parametrize("header", ["text\tlabel", "text\tlabel\t"])
def test_an_odd_row_does_not_settle_the_quoting(read, header, last):
    with pytest.raises(InputError, match="line 2: a quote may span"):
        read("a.tsv", f'{header}\n"7 inch\tpos\nfits a 9"\tpos\n{last}\n')


@pytest.mark.parametrize(
    ("name", "content", "message", "remedy"),
    [
        ("a.csv", "Nr,Satz\n1,a\n2,b\n", "--text-column", {"text_column": "Satz"}),
        ("a.csv", "Title\ntext\na\nb\n", "--header 2", {"header": 2}),
        ("a.csv", "a\nb\n", "--header none", {"header": 0}),
        ("a.csv", 'text\n"No" he said\nb\n', "line 2 .*--quoting none", {"quoting": "none"}),
        ("a.txt", "id;text\n1;a\n2;b\n", "--input-format csv", {"input_format": "csv"}),
        ("a.txt", 'id, text\n1, "a\nb"\n2, c', "--input-format csv", {"input_format": "csv"}),
        ("a.txt", "\ttext\n0\ta\n1\tb\n", "--input-format tsv", {"input_format": "tsv"}),
        ("a.txt", "Nr;Satz\n1;a\n2;b\n", "--input-format csv", {"text_column": "satz"}),
        ("a.txt", saved("jsonl", TWO), "--input-format jsonl", {"input_format": "jsonl"}),
        ("a.txt", saved("json", TWO), "--input-format json,", {"input_format": "json"}),
        ("a.txt", saved("parquet", TWO), "--input-format", {"input_format": "parquet"}),
        ("a.txt", "__label__x a\nb __label__y", "format fasttext", {"input_format": "fasttext"}),
        ("a.txt", "a __label__x\nb __label__y", "format fasttext", {"input_format": "fasttext"}),
        ("a.txt", "a B-X\nb O\n\nc O\n", "--input-format conll,", {"input_format": "conll"}),
        ("a.csv", "token,tag\na,O\n,\nb,O\n", "format conll", {"input_format": "conll"}),
        ("a.xlsx", workbook(a=[["text"]], b=[["text"], ["a"], [2]]), "--sheet", {"sheet": "B"}),
    ],
    ids=range(16),
)
def test_a_refusal_names_a_remedy_that_works(read, name, content, message, remedy):
    with pytest.raises(InputError, match=message):
        read(name, content)
    assert len(read(name, content, **remedy)) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text,\n1,a,\n2,b, c,\n", "line 3 has 4 columns"),
        ("a.csv", "id,text,label\n1,a\nb,x\n", "line 2 has 2 columns"),
        ("a.csv", "text,Text\na,b\n", "2 of"),
        ("a.json", '{"text": ["good film", "bad film"]}', "lists texts"),
        ("a.json", '[{"text": "a"}, {"text": 7}]', "record 2: 'text' must be a string"),
        ("a.jsonl", '{"tokens": ["a", "\\t"]}', "the token '\\\\t'"),
        ("a.xlsx", "id,text\n", "Cannot read .* as a workbook"),
        ("a.parquet", saved("parquet", TWO)[:-9], "Cannot read .* as Parquet"),
        ("a.parquet.gz", gzip.compress(b"")[:10] + b"\xff" * 9, "Cannot read .* as Parquet"),
        ("a.csv.zip", workbook(a=[]), "unpack it"),
        ("a.json", '{"id": {"0": 7}, "text": {"0": "a"}}', "orient='records'"),
        ("a.json", '{"columns": ["text"], "data": [["a"]]}', "orient='records'"),
        ("a.csv", "id,text\n1,\"['a', 'b']\"\n2,['c' 'd']\n3,[]\n", "printed lists"),
    ],
    ids=range(13),
)
def test_mistakes_are_named(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    "prose",
    [
        "Well, no comment, he said\nYes, text, she said\n[1] a note\n{sic} and so on",
        "Ann earns $62,500\nBo earns $1,055,008",
        "It has 5 @,@ 000 seats .\nIt had 4 @,@ 000 .",
        "It cost 1,000 pounds.\nWe paid 2,500 for it.",
        '"Go," he said.\n"Stay," she said.',
        "Yes , it is .\nNo , it is not .\nYes , we do .\nNo , we do not .",
        "\tAn indented line.\n\tAnd another.\t",
        "Tom &amp;Jerry left.\nSo did Mom &amp;Pop.",
        "Good film\nDull plot\n\nFine cast\nToo long",
    ],
)
def test_prose_is_not_taken_for_a_table(read, prose):
    assert [text for _, text in read("a.txt", prose)] == [*map(str.strip, prose.split("\n"))]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("ham\tSee you\nspam\tWin\tnow\n", "tsv"),
        ("Messages\n\nham\tSee you\nspam\tWin now\n", "tsv"),
        ("Text\nSee you\n", "csv"),
        ("pos,Good, I think\nneg,Dull\n", "csv"),
        ("pos, Good film\nneg, Dull, I fear\npos, Fine cast\nneg, Too long\n", "csv"),
        ("Q1; Q2\nyes; Kind staff\nno; Too slow\nyes; All well\n", "csv"),
        ("Aspirin,B-Drug\neases,O\n", "conll"),
        ("Good film | 1\nDull plot | 0\n", "csv"),
        ('"Good, I think","pos"\n"Dull","neg"\n', "csv"),
        ("Good film.,1\nDull, I fear.,0\n", "csv"),
        ("Dogs NNS\nbark VBP\n\nGo VB\nhome NN\n", "conll"),
    ],
)
def test_a_table_under_a_neutral_name_is_not_read_as_text(read, content, kind):
    with pytest.raises(InputError, match=f"--input-format {kind}, or --input-format text"):
        read("a.txt", content)
    assert len(read("a.txt", content, input_format="text")) == content.count("\n")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize("tags", [("B-Drug", "O"), ("NN", "VB")])
def test_a_word_in_each_row_is_not_read_as_a_text(read, suffix, tags):
    rows = [("Aspirin", tags[0]), ("works", tags[1]), ("", ""), ("Take", tags[1]), ("it", tags[1])]
    name, content = f"a.{suffix}", saved(suffix, rows, ("text", "tag"))
    with pytest.raises(InputError, match="--input-format conll"):
        read(name, content)
    assert read(name, content, input_format="conll") == [("0", "Aspirin works"), ("1", "Take it")]
    assert len(read(name, content, input_format=suffix.replace("xlsx", "excel"))) == 4


def test_a_record_without_a_key_changes_no_later_one(read):
    content = '{"content": "a"}\n{"content": "other", "text": "b"}\n'
    assert read("a.jsonl", content) == [("0", "a"), ("1", "b")]


def test_a_long_number_is_an_id_without_an_exponent(read):
    assert read("a.xlsx", saved("xlsx", [(10**16, "a")]), id_column="id") == [(str(10**16), "a")]


def test_a_workbook_with_a_title_and_an_empty_sheet(read, tmp_path, monkeypatch):
    rows = [["Reviews"], [], [None, "id", "text"], [None, 1, "good film"], [], [None, 2, "bad"]]
    content = workbook(empty=[], reviews=rows)
    assert read("a.xlsx", content, id_column="2") == TWO
    assert [record.line for record in read_records(tmp_path / "a.xlsx")] == [4, 6]
    monkeypatch.setattr(binary_tables, "MAX_WORKBOOK_BYTES", len(content))
    with pytest.raises(InputError, match="unpacks to over"):
        read("a.xlsx", content)


def test_a_sheet_of_notes_is_passed_over(read):
    content = workbook(notes=[["Made in May"]], reviews=[("id", "text"), *TWO])
    with pytest.warns(ElmoWarning, match="Only 'reviews' is read"):
        assert read("a.xlsx", content, id_column="id") == TWO
    with pytest.raises(InputError, match="'notes', 'reviews'"):
        read("a.xlsx", content, sheet="3")


def test_a_stray_cell_is_named_only_in_the_sheet_that_is_read(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["text"])
    book.active.append(["a"])
    book.active["XFD9000"].font = openpyxl.styles.Font(bold=True)  # Empty, so it costs nothing.
    notes = book.create_sheet("R&D")
    notes["A900000"] = notes["ZZ2"] = 1
    book.save(file)
    assert read("a.xlsx", file.getvalue(), sheet="1") == [("0", "a")]
    with pytest.raises(InputError, match=r"'R&D' has 2 filled cells, .* A900000 and ZZ2"):
        read("a.xlsx", file.getvalue(), sheet="2")


def test_a_stray_cell_of_open_document(read):
    def sheet(far):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        gap = '<table:table-cell table:number-columns-repeated="999"/>'
        rows = [(1, cell.format("text")), (1, cell.format("a")), (9000, gap), (1, gap + far(cell))]
        body = "".join(
            f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'
            for count, cells in rows
        )
        spaces = " ".join(
            f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
            for name in ("office", "table", "text")
        )
        with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest/>")
            table = f'<table:table table:name="a">{body}</table:table>'
            book.writestr("content.xml", f"<office:body {spaces}>{table}</office:body>")
        return file.getvalue()

    assert read("a.ods", sheet(lambda cell: "")) == [("0", "a")]
    with pytest.raises(InputError, match="reaches to ALL9003"):
        read("a.ods", sheet(lambda cell: cell.format("x")))


def test_quotes_around_every_token(read):
    content = '"a"\t"O"\n""\t""\n"b"\t"O"\n'
    with pytest.raises(InputError, match="--quoting csv"):
        read("a.conll", content)
    assert read("a.conll", content, quoting="csv") == [("0", "a"), ("1", "b")]


def test_tokens_that_were_saved_with_commas_or_under_a_title(read):
    assert read("a.tsv", "a,B-X\nb,O\n,\nc,O\n", input_format="conll") == [("0", "a b"), ("1", "c")]
    titled = "My corpus\t\n\na\tB-X\nb\tO\n"
    with pytest.raises(InputError, match=r"line 1 has no tab.*begin it with '# '"):
        read("a.conll", titled)
    assert read("a.conll", f"# {titled}") == [("0", "a b")]


def test_sentences_of_conll_keep_their_ids(read):
    content = "# sent_id = 007\n1\ta" + "\t_" * 8 + "\n"
    assert read("a.conllu", content, id_column="sent_id") == [("007", "a")]
    assert read("a.conll", content) == [("0", "a")]
    with pytest.raises(InputError, match="line 2: the sentence has no comment `# id"):
        read("a.conllu", content, id_column="id")
    numbered = "TokenRows #,Word,Tag\ns1,a,O\n,b,O\ns2,c,O\n"
    found = read("a.csv", numbered, input_format="conll", id_column="1")
    assert found == [("s1", "a b"), ("s2", "c")]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_memory_does_not_grow_with_the_rows(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(saved(suffix, [(str(n), '"a" b') for n in range(25_000)]))
    records = enumerate(read_records(path, ReadOptions(id_column="id")))
    early, late = (sys.getallocatedblocks() for n, _ in records if n in (12_288, 24_576))
    assert late - early < 1000  # Any object that was kept for each row would add 12,288.


def test_the_fingerprint_follows_how_files_are_read(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,title\na,b\n")
    ways = ReadOptions(), ReadOptions(text_column="title"), ReadOptions(input_format="text")
    assert len({TextFiles(path, options).fingerprint() for options in ways}) == 3
