import gzip
import json
import random
import sys

import pytest

from elmo_tasks.data import read_raw
from elmo_tasks.examples import Document, Labelled, Pair, Propositions, Tagged
from elmo_tasks.readers import classification, coref, entailment, qa, srl, tagging
from elmo_tasks.training.defaults import settings_for
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.readers.read_options import ReadOptions


@pytest.fixture
def read(tmp_path):
    def read(function, text, name="data.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        found = function(tmp_path / name, ReadOptions(**{"tokenizer": "words"} | options))
        return found if function.__name__ == "read" else [example for _, example in found]

    return read


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def conllu(*rows):
    return "".join("\t".join([*row.split(), *"_____"]) + "\n" for row in rows)


def conll2012(*sentences, part=0):
    """Each row is a word, its predicates' columns and its coreference."""
    lines = [f"#begin document (doc); part {part}"]
    for rows in sentences:
        for number, (word, *labels) in enumerate(map(str.split, rows)):
            lines.append("  ".join(["doc", str(part), str(number), word, *"X*----*", *labels]))
        lines.append("")
    return "\n".join([*lines, "#end document\n"])


def squad(*qas, context=None, articles=1):
    paragraphs = [{"context": context or CONTEXT, "qas": list(qas)}]
    data = [{"title": str(number), "paragraphs": paragraphs} for number in range(articles)]
    return json.dumps({"data": data}, indent=1)


def asked(text, start):
    return {"id": "q", "question": "Where?", "answers": [{"text": text, "answer_start": start}]}


CONTEXT = " Zoë 🙂 lives in\nNew  York."
ENTITIES = [Tagged(["Ann", "Lee", "#", "#1"], ["B-PER", "I-PER", "O", "O"]), Tagged(["#"], ["O"])]
REVIEWS = [Labelled(["Good", ",", "fun"], "1"), Labelled(['"', "Bad", '"', "film"], "0")]
TWO_COLUMNS = "Ann\tB-PER\nLee\tI-PER\n#\tO\n#1\tO\n\t\n#\tO\n"
WORDS = "# text = Don't\n" + conllu("1-2 Don't _ _ _", "1 Do do AUX VB", "1.1 x x X X")
WORDS += conllu("2 n't not PART RB")
CSV = 'id,text,label\n7,"Good, fun",1\n8,"""Bad"" film",0\n'
TREES = "(3 (2 -LRB-) (4 (2 a) (3 (2 1\\/2) (4 hit))))\n(1 (2 no) (4 (2 a) (3 (2 1\\/2) (4 hit))))"
PAIRS = json_lines(
    {"sentence1": "A dog.", "sentence2": "It runs", "gold_label": "neutral"},
    {"sentence1": "A", "sentence2": "B", "gold_label": "-"},
)
ROLES = conll2012(
    [
        "He (ARG0*) * (1)",
        "gave (V* * -",
        "up *) * -",
        "-LRB- (ARG1* * (2|(1",
        "going *) (V*) 1)",
        "/. * * 2)",
    ],
    ["Yes (3)"],
)
SAMPLES = [
    (tagging, TWO_COLUMNS),
    (tagging, WORDS),
    (classification, CSV),
    (classification, TREES),
    (entailment, PAIRS),
    (qa, squad(asked("York", 21))),
    (srl, ROLES),
    (coref, ROLES),
]


@pytest.mark.parametrize(("reader", "text"), SAMPLES)
def test_the_way_a_file_was_saved_does_not_matter(read, reader, text):
    clean = read(reader.read, text)
    assert read(reader.read, "\ufeff\n" + text.replace("\n", " \r\n") + "\r\n\r\n") == clean
    assert read(reader.read, gzip.compress(text.rstrip().encode()), "data.gz") == clean
    assert read(reader.read, text.encode("utf-16"), encoding="utf-16") == clean


@pytest.mark.filterwarnings("ignore::elmo_tf.ElmoWarning")
@pytest.mark.parametrize(("reader", "text"), SAMPLES)
def test_a_damaged_file_is_read_or_refused_by_name(read, reader, text):
    choose = random.Random(0)
    for _ in range(60):
        start = choose.randrange(len(text))
        damage = choose.choice([*'\n\t "(){}[],*#1', "", "null"])
        try:
            read(reader.read, text[:start] + damage + text[start + choose.randrange(9) :])
        except InputError as error:
            assert "data.txt" in str(error)


@pytest.mark.parametrize("reader", [tagging, classification, entailment, qa, srl, coref])
def test_an_empty_file_is_refused_for_training_only(read, reader):
    with pytest.raises(InputError, match="holds no labelled examples"):
        read(reader.read, "\n")
    assert read(reader.read_raw, "") == []


@pytest.mark.parametrize(
    "text",
    [
        TWO_COLUMNS,
        TWO_COLUMNS.replace("\t", "  "),
        "Token\tTag\n# newdoc\n" + TWO_COLUMNS,
        "-DOCSTART- -X- O O\n\nAnn N I-NP I-PER\nLee N I-NP I-PER\n# # O O\n#1 N O O\n\n# # O O",
        "# id = 1\n1\tAnn\tB-PER\t-\tme\n2\tLee\tI-PER\t-\tme\n3\t#\tO\t-\t-\n4\t#1\tO\t-\t-\n\n"
        "#text\n1\t#\tO\t-\t-\n",
    ],
)
def test_layouts_of_tagged_files(read, text):
    assert read(tagging.read, text) == ENTITIES


@pytest.mark.parametrize(
    "tags",
    [
        "I-A I-A I-A B-A O I-B",
        "B-A I-A E-A S-A O S-B",
        "B-A I-A L-A U-A O U-B",
        "b-A m-A e-A s-A o s-B",
        "I-A I-A E-A I-A O I-B",
    ],
)
def test_span_schemes_become_iob2(read, tags):
    [sentence] = read(tagging.read, "".join(f"word {tag}\n" for tag in tags.split()))
    assert sentence.tags == ["B-A", "I-A", "I-A", "B-A", "O", "B-B"]


def test_other_tags_and_columns(read):
    assert read(tagging.read, WORDS) == [Tagged(["Do", "n't"], ["AUX", "PART"])]
    assert read(tagging.read, WORDS, label_column="XPOS")[0].tags == ["VB", "RB"]
    chosen = read(tagging.read, "x a I---- O\nx b N O\n", text_column="2", label_column="3")
    assert chosen == [Tagged(["a", "b"], ["I----", "N"])]
    assert read(tagging.read, "a b\tB\nc\tI\n") == [Tagged(["a b", "c"], ["B-span", "I-span"])]


@pytest.mark.filterwarnings("ignore:.*equals the header")
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV + "id,text,label\n,,\n",
        'Reviews, 2018\n\n Sentence ;CLASS;\nGood, fun;1;\n;;\n"""Bad"" film"; 0;\n',
        'label\ttext\n1\tGood, fun\n0\t"Bad" film\n',
        'label\ttext\n1\t"Good,\nfun"\n0\t"""Bad"" film"\n',
        json_lines({"Text": "Good, fun", "label": 1.0}, {"label": "0", "text": '"Bad" film'}),
    ],
)
def test_layouts_of_tables(read, text):
    assert read(classification.read, text) == REVIEWS


def test_columns_by_name_or_number(read):
    renamed = CSV.replace("text,label", "Satz,Note")
    assert read(classification.read, renamed, text_column="satz", label_column="Note") == REVIEWS
    for text in (CSV, CSV.partition("\n")[2]):
        assert read(classification.read, text, text_column="2", label_column="3") == REVIEWS
    with pytest.raises(InputError, match="line 1 may be a header"):
        read(classification.read, renamed + "9,a,1\n9,b,0", text_column="2", label_column="3")


def test_trees_and_their_distinct_phrases(read):
    phrase = ["a", "1/2", "hit"]
    sentences = [Labelled(["(", *phrase], "3"), Labelled(["no", *phrase], "1")]
    assert read(classification.read, TREES) == sentences
    assert read(classification.read, TREES, phrases=True) == [*sentences, Labelled(phrase, "4")]


def test_pairs_without_an_agreed_label_are_left_out(read):
    assert read(entailment.read, PAIRS) == [Pair(["A", "dog", "."], ["It", "runs"], "neutral")]
    numbered = [{"premise": "a", "hypothesis": "b", "label": label} for label in (-1, 0, 1, 2)]
    assert [pair.label for pair in read(entailment.read, json_lines(*numbered))] == ["0", "1", "2"]
    assert len(read(entailment.read, json_lines(*numbered[:3]))) == 3


def test_answers_are_found_among_the_tokens(read):
    impossible = {"question": "Why?", "answers": [], "is_impossible": True}
    text = squad(asked("New  York", 16), asked("ive", 8), asked("\nNew ", 15), impossible)
    whole, part, padded, none = read(qa.read, text)
    assert whole.context[whole.passage[4].start : whole.passage[5].end] == "New  York"
    assert (whole.id, whole.question, whole.answers) == ("q", ["Where", "?"], ["New  York"])
    assert [whole.span, part.span, padded.span, none.span] == [(4, 5), (2, 2), (4, 4), None]
    assert none.answers == [] and none.passage is whole.passage


def test_questions_in_json_lines(read):
    row = {"context": CONTEXT, "question": "Who?"}
    for count in (1, 2):
        questions = read(qa.read_raw, json_lines(*[row] * count))
        assert [(q.id, q.answers) for q in questions] == [("0", None), ("1", None)][:count]
    row["answers"] = {"text": ["Zoë"], "answer_start": [1]}
    assert read(qa.read, json_lines(row))[0].span == (0, 0)


def test_squad_has_a_limit_of_its_own(read, monkeypatch):
    text = squad(asked("York", 21))
    monkeypatch.setattr("elmo_tf.files.lines.MAX_LINE_CHARACTERS", 10)
    assert read(qa.read, text.replace("\n", ""))
    monkeypatch.setattr("elmo_tf.readers.source.MAX_DOCUMENT_CHARACTERS", 100)
    for layout in (text, text.replace("\n", "")):
        with pytest.raises(InputError, match="over 100 characters"):
            read(qa.read, layout)


def test_articles_are_split_the_same_way_each_time(tmp_path):
    (tmp_path / "all.json").write_text(squad(asked("York", 21), articles=48))
    first, second = (qa.split_by_article(tmp_path / "all.json", tmp_path / n) for n in "ab")
    parts = {name: json.loads(path.read_text())["data"] for name, path in first.items()}
    assert {name: len(part) for name, part in parts.items()} == {"train": 34, "dev": 6, "test": 8}
    assert len({article["title"] for part in parts.values() for article in part}) == 48
    assert first["dev"].read_text() == second["dev"].read_text()
    assert len(qa.read(first["test"], ReadOptions())) == 8


def test_roles(read):
    roles = {1: ["B-ARG0", "B-V", "I-V", "B-ARG1", "I-ARG1", "O"], 4: [*"OOOO", "B-V", "O"]}
    sentence = Propositions(["He", "gave", "up", "(", "going", "."], roles)
    assert read(srl.read, ROLES) == [sentence, Propositions(["Yes"], {})]


def test_nested_roles_and_columns_without_a_predicate(read):
    with pytest.warns(ElmoWarning, match="line 2: column 13"):
        [sentence] = read(srl.read, conll2012(["a (A1* * -", "b (V*) * -", "c * * -", "d *) * -"]))
    assert sentence.roles == {1: ["B-A1", "B-V", "B-C-A1", "I-C-A1"]}


def test_clusters_count_tokens_through_each_part(read):
    first, second = read(coref.read, ROLES + conll2012(["a (1", "b (1)|(2)", "c 1)"], part=1))
    assert first.clusters == [[(0, 0), (3, 4)], [(3, 5)], [(6, 6)]]
    assert second == Document("doc_1", [["a", "b", "c"]], [[(0, 2), (1, 1)]])


def test_the_coreference_column_may_be_empty(read):
    text = "d\t0\t0\tShe\t_\t_\t(0)\nd\t0\t1\tran\t_\t_\t\n"
    assert read(coref.read, text) == [Document("d_0", [["She", "ran"]], [[(0, 0)]])]


def test_a_folder_of_ontonotes_gives_each_document_once(tmp_path):
    (tmp_path / "nw").mkdir()
    with pytest.raises(InputError, match="holds no files"):
        coref.read(tmp_path, ReadOptions())
    for name in ("a.v4_gold_conll", "a.v4_auto_conll", "a.v4_gold_skel", "b.v4_gold_conll"):
        (tmp_path / "nw" / name).write_text(ROLES)
    assert len(coref.read(tmp_path, ReadOptions())) == 2


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (tagging, "a O\nb\nc O\n", "line 2 has 1 columns"),
        (tagging, "Names\na O\nc O\n", "line 1 has 1 columns"),
        (tagging, "a,O\nb,O\n", "line 1: expected a token and its tag"),
        (tagging, "a B-X\nb 0\nc 0\n", "line 2: the tag '0'"),
        (tagging, "a O\r\r\n" * 5, "blank line after every token"),
        (tagging, WORDS + WORDS, "line 8: expected word 3"),
        (tagging, conllu("1 a _ _ _"), "no tags in that column"),
        (tagging, "B-X a\nO b\n", "line 1: the tags seem to be in column 1"),
        (tagging, "a B-X ok\nb O ok\n", "line 1: the tags seem to be in column 2"),
        (tagging, '"a"\t"B-X"\n"b"\t"O"\n', "quotes around its tags"),
        (tagging, ROLES, "line 1 begins CoNLL-2012"),
        (classification, "text,label\na,1\nb, c,0\n", "line 3 has 3 columns"),
        (classification, 'text,label\n"a,1\nb,0\n', "line 2 begins a row"),
        (classification, "text,label\na,\n", "line 2: the label is empty"),
        (classification, "text,label\n,1\n", "line 2: a text is empty"),
        (classification, "text,label\na,Yes\nb,yes\n", "line 3: the label 'yes' is 'Yes'"),
        (classification, "a,1\nb,0\n", "line 1: expected one column 'text'.*--text-column"),
        (classification, "text,class,topic\na,b,c\n", "line 1: .* 2 of .*--label-column"),
        (classification, '{"text": "a", "label": [1]}', "line 1: 'label' must be a string"),
        (classification, '{"text": "a", "label": NaN}', "line 1: 'label' must be a string"),
        (classification, '{"text": "\\ud83d", "label": 1}', "line 1: .* half of a character"),
        (classification, '{"text": "a", "label": 1, "label": 0}', "line 1 .* 'label' twice"),
        (classification, "(1 (2 a)\n(2 b))", "line 1: the tree lacks"),
        (classification, "(1 (2 a))\n(1 a) (2 b)", "line 2: unexpected"),
        (classification, "(1 " * 10**5, "line 1: a tree may be at most 200 deep"),
        (entailment, PAIRS + PAIRS.replace("neutral", "Neutral."), "line 3: the label 'neutral.'"),
        (entailment, PAIRS + '{"sentence1": "a"', "line 3 is not valid JSON"),
        (entailment, PAIRS + '{"sentence1": "a"}', "line 3: expected one column 'sentence2'"),
        (qa, '{"data":' + "[" * 10**6, "line 1 .*nested too deeply"),
        (qa, '{\n"data": [\n}', "line 3 is not valid JSON"),
        (qa, squad(asked("Rome", 20)), r"paragraphs\[0\].qas\[0\]: the answer 'Rome' is not"),
        (qa, squad({"question": "Why?"}), "'answers' is missing"),
        (srl, conll2012(["a (V* -", "b * -"]), "line 2: the span in column 12 is never closed"),
        (srl, conll2012(["a (V*) -", "b *) -"]), r"line 3: column 12 has '\*\)'"),
        (srl, conll2012(["a (V*) -", "b -"]), "line 3 has 12 columns"),
        (srl, conll2012(["a (V*) (V*)"]), "line 2: the last column must be coreference"),
        (srl, conll2012(["[WORD] (V*) -"]), "line 2: the words are masked"),
        (coref, conll2012(["a (1", "b -"]), r"line 2: the mention \(1 is never closed"),
        (coref, conll2012(["a -", "b 1)"]), "line 3: .* never opened"),
        (coref, conll2012(["a 1"]), "line 2: the last column has '1'"),
        (coref, ROLES.replace("\n\n", "\n"), "line 8: expected word 6"),
        (coref, ROLES.removesuffix("#end document\n"), "line 1 .* cut short"),
        (coref, conll2012(["a -"]), "holds no labelled examples"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else value.__name__.rpartition(".")[2],
)
def test_mistakes_are_named(read, reader, text, message):
    with pytest.raises(InputError, match=rf"data\.txt.*{message}"):
        read(reader.read, text)


@pytest.mark.parametrize("reader", [tagging, classification, srl])
def test_each_line_of_raw_text_is_an_example(reader, monkeypatch, tmp_path):
    (tmp_path / "piped").write_text("\nHi!\n\n")
    with open(tmp_path / "piped") as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        examples = [example for _, example in reader.read_raw("-", ReadOptions("words"))]
    assert [example[:2] for example in examples] == [([], None), (["Hi", "!"], None), ([], None)]


@pytest.mark.parametrize(
    "name", ["Sentence ID", "sentence", "sent_no", "sentence_idx", "utterance"]
)
def test_a_column_may_number_the_sentences(read, name):
    text = f"word,tag,{name}\n" + "".join(f"a,B-X,{n // 2}\n" for n in range(202))
    options = {}
    if name == "utterance":
        with pytest.raises(InputError, match=r"one sentence of 202 tokens.*--id-column"):
            read(tagging.read, text, "a.csv")
        options = {"id_column": name}
    assert read(tagging.read, text, "a.csv", **options) == [Tagged(["a"] * 2, ["B-X"] * 2)] * 101


@pytest.mark.parametrize("gap", ["\t", " "])
def test_conll_columns_may_be_named_csv(read, gap):
    text = 'a B-X\n, O\n" O\n'.replace(" ", gap)
    assert read(tagging.read, text, "a.csv") == [Tagged(["a", ",", '"'], ["B-X", "O", "O"])]


def test_tokens_that_hold_spaces_are_read_at_the_users_word(read):
    with pytest.raises(InputError, match="--text-column 1"):
        read(tagging.read, "New York\tB-X\n")
    assert read(tagging.read, "New York\tB-X\n", text_column="1")[0].tokens == ["New York"]


def test_tagged_tsv_with_empty_cells(read):
    text = "Sentence #\tWord\tTag\ns1\ta\tB-X\n\tb\tO\ns2\tc\tO\n"
    with pytest.raises(InputError, match="--input-format csv"):
        read(tagging.read, text, "a.tsv")
    examples = read(tagging.read, text, "a.tsv", input_format="csv")
    assert [example.tokens for example in examples] == [["a", "b"], ["c"]]


@pytest.mark.parametrize("text", ["text,labels\nWe ran,PRP VB\n", "tokens,tags\n['a' 'b'],[1 0]\n"])
def test_a_sentence_in_each_row_is_not_taken_for_a_token(read, text):
    with pytest.raises(InputError, match="more than a token"):
        read(tagging.read, text, "a.csv")


def test_a_table_under_any_name_has_the_column_of_training(tmp_path):
    (tmp_path / "a.txt").write_text("nr\tanswer\n007\tGood\n")
    settings = settings_for({"task": "classification", "text_column": "answer"}, None)
    found = read_raw(tmp_path / "a.txt", settings, ReadOptions(id_column="nr"))
    assert list(found) == [("007", Labelled(["Good"]))]


def test_raw_tables(read):
    texts = [Labelled(review.tokens) for review in REVIEWS]
    assert read(classification.read_raw, CSV, "reviews.CSV") == texts
    assert read(classification.read_raw, 'text\nGood, fun\n"""Bad"" film"', "one.csv") == texts
    assert read(classification.read_raw, "id,text\n1,\n", "blank.csv") == [Labelled([])]


def test_raw_pairs(read):
    pair = Pair(["A"], ["B"])
    assert read(entailment.read_raw, PAIRS)[1] == pair
    assert read(entailment.read_raw, "A\tB\n\n") == [pair, Pair([], [])]
    assert read(entailment.read_raw, "Hypothesis\tPremise\nB\tA\n") == [pair]
    with pytest.raises(InputError, match="line 2: expected a premise, one tab"):
        read(entailment.read_raw, "A\tB\nA B\n")


def test_raw_predicates(read):
    text = json_lines({"text": "Go!", "predicates": [0]}, {"tokens": ["a b"]})
    assert read(srl.read_raw, text) == [Propositions(["Go", "!"], {0: []}), Propositions(["a b"])]
    with pytest.raises(InputError, match="line 1: there is no token 2"):
        read(srl.read_raw, json_lines({"text": "Go!", "predicates": [2]}))


@pytest.mark.parametrize("reader", [tagging, classification, entailment, qa, srl, coref])
def test_every_task_keeps_each_row_under_its_id(reader, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(
        "nr;text;premise;hypothesis;context;question\n007;a;a;b;c;d\n8;;;;;\n9;e;;f;g;\n"
    )
    for options, keys in [({"id_column": "nr"}, ["007", "8", "9"]), ({}, ["0", "1", "2"])]:
        assert [key for key, _ in reader.read_raw(path, ReadOptions(**options))] == keys


def test_pairs_in_columns_of_other_names(read):
    pairs = read(entailment.read_raw, "a,b\nA,B\n", "a.csv", text_column="b, a")
    assert pairs == [Pair(["B"], ["A"])]


def test_an_answer_that_is_not_in_its_context_is_scored_but_not_learnt(read):
    with pytest.warns(ElmoWarning, match="'Rome' is not in its context.*not learnt: 1"):
        lost, found = read(qa.read, squad(asked("Rome", 21), asked("York", 21)))
    assert (lost.answers, lost.span) == (["Rome"], None)
    assert found.answers == ["York"] and found.span


def test_raw_documents(read):
    text = 'Mr. J. Lee paid 3.5. "Go!" she said\nhe left . it ended\n\n\n好 。 是\n'
    first, second = read(coref.read_raw, text, tokenizer="whitespace")
    sentences = ["Mr. J. Lee paid 3.5.", '"Go!" she said', "he left .", "it ended"]
    assert [" ".join(tokens) for tokens in first.sentences] == sentences
    assert second == Document("1", [["好", "。"], ["是"]])
    [wrapped] = read(coref.read_raw, "The ferry left a little after\nnine. It came back.\n")
    assert [len(tokens) for tokens in wrapped.sentences] == [8, 4]
