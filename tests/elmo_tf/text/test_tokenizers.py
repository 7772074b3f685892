import functools
import gzip
import re
import sys
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

import elmo_tf
from elmo_tf.text import graph_tokenizers, tokenizers
from elmo_tf.text.graph_tokenizers import split_with_offsets
from elmo_tf.text.splitting_rules import CONVENTIONS
from tests.support import CORPORA, DATA, STANDARD, assert_close, needs_corpora, run_python

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from([*SPACES, *"a.'-1"]), max_size=30)
# What the rules look for, in any order.
PIECES = [
    *[
        "do",
        "n",
        "'t",
        "’s",
        "'ve",
        "Mr",
        "No",
        "Inc",
        "U.S.",
        "O",
        "'",
        "Brien",
        "3.5",
        "-",
        "--",
        "http://",
        "www.",
        "a.org",
        "@",
        "#",
        "é",
        "м",
        "ı",
        "深",
        "คน",
        "👍",
        "🇳🇴",
    ],
    *'.,!?()"“”…—_ ',
    *"    \n\xa0\xad\u200b\u200c\u200d\u200e\ufe0f\U0001f3fd\0",
]
PROSE = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
NORMALISED = (TEXTS | PROSE).filter(lambda text: unicodedata.is_normalized("NFC", text))
EVERY_CONVENTION = "+".join(["auto", *CONVENTIONS])


def lines_of(case):
    return (DATA / "cases" / f"{case}.txt").read_text("utf-8").splitlines()


def in_graph(texts, name):
    rows = traced(graph_tokenizers.split_in_graph, name)(tf.constant(texts)).to_list()
    return [[token.decode() for token in row] for row in rows]


def test_the_graph_splits_at_exactly_pythons_spaces():
    text = "a".join(chr(code) for code in range(0x3100))
    tokens = graph_tokenizers.split_in_graph(tf.constant([text]), "whitespace").to_list()[0]
    assert [token.decode() for token in tokens] == text.split()
    assert max(SPACES) < chr(0x3100)


@pytest.mark.parametrize("name", [*tokenizers.NAMES, EVERY_CONVENTION, "auto+whole_negation"])
@settings(max_examples=200)
@given(st.lists(NORMALISED, min_size=1, max_size=3))
def test_python_and_the_graph_agree(name, texts):
    assert in_graph(texts, name) == tokenizers.split(texts, name)


@pytest.mark.parametrize("name", ["whitespace", "characters", "words"])
@given(TEXTS | PROSE)
def test_only_what_cannot_be_seen_is_lost(name, text):
    def seen(string):
        if name != "words":
            return "".join(string.split())
        kept = (c for c in string if unicodedata.category(c) not in ("Cc", "Cf", "Zs", "Zl", "Zp"))
        return unicodedata.normalize("NFC", "".join(kept).replace("\ufe0f", ""))

    assert seen("".join(*tokenizers.split([text], name))) == seen(text)


@pytest.mark.parametrize("name", tokenizers.NAMES[:1] + tokenizers.NAMES[2:])
@given(st.lists(NORMALISED, min_size=1, max_size=3))
@example(["0\xad\u200c", "0\u200c\xad\u200d x"])
def test_the_graphs_byte_offsets_are_pythons_places(name, texts):
    _, starts, ends = traced(split_with_offsets, name)(tf.constant(texts))
    for text, *places in zip(texts, starts.to_list(), ends.to_list(), strict=True):
        expected = tokenizers.locate(text, *tokenizers.split([text], name))
        assert [text.encode()[start:end].decode() for start, end in zip(*places, strict=True)] == [
            text[start:end] for _, start, end in expected
        ]


@functools.cache
def traced(split, name):
    return tf.function(
        lambda texts: split(texts, name),
        input_signature=[tf.TensorSpec([None], tf.string)],
    )


def test_bytes_that_are_not_text_fail_no_graph():
    tokens, starts, ends = traced(split_with_offsets, "auto")(
        tf.constant([b"a\xff b, \xe2\x82", b""])
    )
    assert [token.decode() for token in tokens.to_list()[0]] == ["a", "\ufffd", "b", ",", "\ufffd"]
    assert (starts.to_list(), ends.to_list()) == ([[0, 1, 3, 4, 6], []], [[1, 2, 4, 5, 8], []])


@pytest.mark.parametrize("name", ["auto", "prose"])
@pytest.mark.parametrize(
    ("case", "lines"),
    [
        ("title", ["Mr. Lee came ."]),
        ("apostrophes", ["Це м'ясо .", "Kars'tı .", "O 'Brien came at six o 'clock ."]),
        ("joiners", ["کتاب\u200cها را می\u200cخوانم .", "ශ්\u200dරී ලංකාව"]),
        ("soft-hyphen", ["The government raised international rates ."] * 2),
        ("emoji", ["Nice 👍🏽 work 👩\u200d💻 🇳🇴"]),
        ("url", ["See https://example.org/a or pat@example.org"]),
        ("accents", ["Jos\xe9 liked the caf\xe9 ."] * 2),
    ],
)
def test_cases(name, case, lines):
    assert tokenizers.split(lines_of(case), name) == [line.split(" ") for line in lines]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Dr. J. K. Lee of Acme Inc. is No. 1.", "Dr. J. K. Lee of Acme Inc. is No. 1 ."),
        ("No. So do I. She joined Acme Inc.", "No . So do I . She joined Acme Inc ."),
        ("I don’t like it", "I don 't like it"),
        ("It's the U.S.'s, shouldn't've", "It 's the U.S. 's , shouldn 't 've"),
        ("'Même l'homme', dit-il.", "' Même l'homme ' , dit-il ."),
        ("(See www.a.org/b_(c), @pat_1 or #tag.)", "( See www.a.org/b_(c) , @pat_1 or #tag . )"),
        ("Mail a.b@c.org!👍👍🇳🇴🇸🇪❤\ufe0f.", "Mail a.b@c.org ! 👍 👍 🇳🇴 🇸🇪 ❤\ufe0f ."),
        ("\ufeff\u200fone\u200btwo \u200d three\x07", "one two three"),
        ("It’s great !", "It 's great !"),
        ('He said "no" , sadly', 'He said " no " , sadly'),
        ("I love it😍😍", "I love it 😍 😍"),
        ("I do n't like it.", "I do n't like it ."),
        ("Ask josé@exämple.com, or t.co/a?b=1.", "Ask josé@exämple.com , or t.co/a?b=1 ."),
        ("ինչպե՞ս ես։", "ինչպե՞ս ես ։"),
        ("བཀྲ་ཤིས་བདེ", "བཀྲ ་ ཤིས ་ བདེ"),
        ("यह घर है।", "यह घर है ।"),
        ("We met Pat. He left", "We met Pat. He left"),  # Nothing tells this from "Gov. He".
        ("We met John. He left", "We met John . He left"),
    ],
)
def test_auto_splits_raw_text(text, tokens):
    assert tokenizers.split([text], "auto") == in_graph([text], "auto") == [tokens.split(" ")]


@pytest.mark.parametrize(
    "text",
    [
        "Mr. Li of Yahoo! left the U.S. , he said .",
        "I do n't like `` -LRB- it -RRB- '' .",
        "« Это » было 12/03/2001 в 10:30",
        "我们 喜欢 中华人民共和国 。",
    ],
)
def test_auto_leaves_tokenised_text_alone(text):
    assert tokenizers.split([text], "auto") == in_graph([text], "auto") == [text.split()]


@needs_corpora
@pytest.mark.parametrize(
    ("file", "token", "end"),
    [
        ("lm1b/test.txt.gz", r"(\S+)", "\n"),
        ("ud-english-ewt/test.conllu.gz", r"(?m)^\d+\t([^\t]+)", "\n\n"),
        ("sst/test.txt.gz", r"\(\d ([^()]+)\)", "\n"),
    ],
)
def test_auto_leaves_tokenised_corpora_alone(file, token, end):
    content = gzip.decompress((CORPORA / file).read_bytes()).decode()
    texts = [" ".join(re.findall(token, sentence)) for sentence in content.split(end)]
    changed = [text for text in texts if tokenizers.split([text], "auto") != [text.split()]]
    assert len(changed) <= 0.002 * len(texts) and len(texts) > 2000


def test_the_default_is_auto_but_for_what_gives_old_numbers(standard):
    assert standard.tokenizer == elmo_tf.Elmo.from_preset().tokenizer == "auto"
    assert elmo_tf.load(STANDARD, stateful=True).tokenizer == "whitespace"
    assert_close(standard.embed(["It rose."]), standard.embed([["It", "rose", "."]]))
    assert len(*standard.embed([["It", "rose."]])) == 2


def test_python_splits_without_tensorflow():
    code = """
import sys
from elmo_tf.text.tokenizers import NAMES, split
print([len(*split(["It rose."], name)) for name in NAMES], "tensorflow" in sys.modules)
"""
    assert run_python(code) == "[3, 2, 3, 3, 7] False\n"


def test_places_are_in_the_string_as_given(standard):
    text = "\ufeffCafe\u0301 gov\xadern\u200e, ❤\ufe0f won’t…"
    (tokens,) = standard.tokenize([text])
    assert [token.text for token in tokens] == [
        "Café",
        "govern",
        ",",
        "❤\ufe0f",
        "won",
        "'t",
        "...",
    ]
    written = ["Cafe\u0301", "gov\xadern", ",", "❤\ufe0f", "won", "’t", "…"]
    assert [text[start:end] for _, start, end in tokens] == written


@given(TEXTS | PROSE)
def test_every_token_has_a_place_whatever_the_conventions(text):
    tokens = tokenizers.locate(text, *tokenizers.split([text], EVERY_CONVENTION))
    starts = [token.start for token in tokens]
    assert starts == sorted(starts) and all(t.start < t.end <= len(text) for t in tokens)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Don\'t," she said...', '" Don \'t , " she said ...'),
        ("The U.S. paid $1,200.50 (3.5%) to AT&T.", "The U.S. paid $ 1,200.50 ( 3.5 % ) to AT&T ."),
        ("a well-known cafe\u0301--Привет!", "a well-known caf\xe9 -- Привет !"),
        ("深度ELMo模型。", "深 度 ELMo 模 型 。"),
    ],
)
def test_words(text, tokens):
    assert tokenizers.split([text], "words") == [tokens.split()]


def test_offsets_index_the_python_string(standard):
    elmo = elmo_tf.load(STANDARD, tokenizer="words")
    assert elmo.tokenize([" Café, 🙂!", ""]) == [
        [("Café", 1, 5), (",", 5, 6), ("🙂", 7, 8), ("!", 8, 9)],
        [],
    ]
    assert_close(elmo.embed(["Café, 🙂!"]), standard.embed(["Café , 🙂 !"]))


def test_prose_reads_typographic_marks_as_plain_ones():
    typed, plain = "“It’s late…” — ‘Bo’", "\"It's late...\" -- 'Bo'"
    (tokens,) = elmo_tf.load(STANDARD, tokenizer="prose").tokenize([typed])
    assert [[token.text for token in tokens]] == tokenizers.split([plain], "words")
    assert [typed[start:end] for _, start, end in tokens] == tokenizers.split([typed], "words")[0]


@given(st.text(st.sampled_from("as. -'’“…—é"), max_size=12))
def test_prose_has_the_places_of_words(text):
    words, prose = (
        [token[1:] for token in tokenizers.locate(text, *tokenizers.split([text], name))]
        for name in ("words", "prose")
    )
    assert prose == words


UNSPACED = {
    "thai": lines_of("thai")[0],
    "chinese": "我很喜欢这部电影。",
    "japanese": "私はコーヒーが好きです",
    "lao": "ມື້ນີ້ອາກາດຮ້ອນຫຼາຍພວກເຮົາຢູ່ເຮືອນ",
    "khmer": "ថ្ងៃនេះអាកាសធាតុក្តៅណាស់",
    "burmese": "ဒီနေ့ရာသီဥတုအရမ်းပူတယ်။",
    "short chinese": "这个很好吃",
    "short thai": "วันนี้อากาศดี",
    "protein": "MKVLAAGIVG" * 6,
}


@pytest.mark.parametrize("script", UNSPACED)
def test_text_without_spaces_is_refused_and_the_advice_works(standard, script):
    text = UNSPACED[script]
    with pytest.raises(elmo_tf.InputError, match=r"Sentence 1 has no spaces .* 'characters'"):
        standard.embed(["Yes", text])
    assert len(*tokenizers.split([text], "characters")) == len(text)


def test_the_command_names_the_line_without_spaces(cli, tmp_path):
    embed = ["embed", DATA / "cases" / "thai.txt", tmp_path / "out.npz", "--model", STANDARD]
    for name in "auto", "whitespace", "prose":
        error = cli.fails(*embed, "--tokenizer", name)
        assert "thai.txt, line 1 has no spaces" in error and "--tokenizer characters" in error
    assert "12 sentences" in cli(*embed, "--tokenizer", "characters").err


def test_a_long_url_a_quotation_or_a_stray_line_is_no_reason_to_refuse(standard):
    standard.tokenize([f"https://example.org/{'a/' * 60}"])
    standard.tokenize(["The sign said 欢迎光临北京大学 in red letters."])
    for segmented in "どうも ありがとうございます", "中华人民共和国 成立 了", "มหาวิทยาลัยเชียงใหม่ ดี":
        assert len(*standard.tokenize([segmented])) >= len(segmented.split())
    first, second = (lines_of("thai")[0] + ending for ending in "กข")
    *_, one, other = standard.embed_pooled(["It rose ."] * 30 + [first, second])
    assert abs(one - other).max() > 1e-4
