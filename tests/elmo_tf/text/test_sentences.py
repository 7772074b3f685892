import pytest
from hypothesis import given
from hypothesis import strategies as st

import elmo_tf


def test_sentences_of_a_document_with_their_places():
    document = " Dr. Lé left 🙂. Why?\r\n\r\nA wrapped\nline. 你好。再见。"
    spans = elmo_tf.split_sentences(document)
    sentences = ["Dr. Lé left 🙂.", "Why?", "A wrapped\nline.", "你好。", "再见。"]
    assert [span.text for span in spans] == [document[s.start : s.end] for s in spans] == sentences
    assert len(elmo_tf.split_sentences("Er kam am 3. Mai. Gut.", "de")) == 2
    with pytest.raises(elmo_tf.InputError, match="not a string"):
        elmo_tf.split_sentences(["a"])


def test_a_long_document_is_split_as_a_short_one():
    sentences = [
        f"Dr. Li saw {'a very ' * (9000 if n == 7 else n % 9)}old ship {n}." for n in range(999)
    ]
    assert [span.text for span in elmo_tf.split_sentences(" ".join(sentences))] == sentences


@given(st.text(st.characters(codec="utf-8") | st.sampled_from([*'Aa.?! \n\r"“”()。', "\n"])))
def test_only_white_space_is_left_out(document):
    spans = elmo_tf.split_sentences(document)
    assert all(document[span.start : span.end] == span.text for span in spans)
    assert "".join("".join(span.text for span in spans).split()) == "".join(document.split())
