import sys

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import elmo_tf
from elmo_tf.text import tokenizers
from tests.support import STANDARD, assert_close

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from([*SPACES, *"a.'-1"]), max_size=30)


def test_the_graph_splits_at_exactly_pythons_spaces():
    text = "a".join(chr(code) for code in range(0x3100))
    tokens = tokenizers.split_in_graph(tf.constant([text]), "whitespace").to_list()[0]
    assert [token.decode() for token in tokens] == text.split()
    assert max(SPACES) < chr(0x3100)


@pytest.mark.parametrize("name", ["whitespace", "characters", "words"])
@given(st.lists(TEXTS, min_size=1, max_size=3))
def test_python_and_the_graph_agree_and_lose_only_spaces(name, texts):
    in_python = tokenizers.split(texts, name)
    in_graph = tokenizers._traced_splitter(name)(tf.constant(texts)).to_list()
    assert [[token.decode() for token in row] for row in in_graph] == in_python
    texts = [text.replace("\0", " ") for text in texts] if name == "words" else texts
    assert ["".join(tokens) for tokens in in_python] == ["".join(text.split()) for text in texts]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Don\'t," she said...', '" Don \'t , " she said ...'),
        ("The U.S. paid $1,200.50 (3.5%) to AT&T.", "The U.S. paid $ 1,200.50 ( 3.5 % ) to AT&T ."),
        ("a well-known cafe\u0301--Привет!", "a well-known cafe\u0301 -- Привет !"),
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
