import pytest
from hypothesis import given
from hypothesis import strategies as st

import elmo_tf
from elmo_tf.readers.documents import read_sentences
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.source import Source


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


@pytest.mark.parametrize(
    "sentences",
    [
        ['"The ferry is late.', "Nobody told us why.", 'We will wait here."'],
        ['The 15" screen is bright.', "The keys are soft.", 'I prefer the 13" model.'],
        ['"Why?" he asked.', "She said “Go.”", "'It isn't far.'", '"Why?", he asked.'],
        ["„Komm her.", "Es regnet.“", "« Viens ici.", "Il pleut. »", "Fine."],
        ['He said , " Go now .', 'Be quick . "', "She left .", '" Fine . "'],
        ["Sad :( It broke.", "It is mended.", "Glad :) It works."],
        ["(It was late.", "We slept.)", "It is known (Proc. Natl. Acad. 4) to us."],
        ["One — a cat.", "Two dogs — no more."],
    ],
)
def test_marks_that_come_in_pairs_do_not_stop_the_splitting(sentences):
    assert [span.text for span in elmo_tf.split_sentences(" ".join(sentences))] == sentences


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize(
    "sentences",
    [
        ["The ferry left for\nLondon at nine."],
        ["News", "The ferry left the quay with Dr.\nLi, who sailed to it from\nLondon."],
        ["Bring these things with you:", "- a coat", "- a hat", "1. Lock up", "2. Leave"],
        ["The film was good", "A dull plot, I fear", "The cast is fine", "It is far too long"],
        ["the film was good", "a dull plot , i fear", "the cast is fine", "it is far too long"],
        ["No full stop\n \n", "but a blank line"],
    ],
)
def test_only_a_line_break_inside_a_sentence_is_read_through(sentences, line_end):
    spans = elmo_tf.split_sentences("\n".join(sentences).replace("\n", line_end))
    assert [span.text for span in spans] == [s.strip().replace("\n", line_end) for s in sentences]


def places_in(text, folder):
    (folder / "in.txt").write_text(text)
    found = read_sentences(Source(folder / "in.txt", ReadOptions()), "en")
    return [(record.key, *offsets) for record, offsets in found]


def test_a_wrapped_file_is_read_by_paragraphs(tmp_path):
    text = "The ferry left a little after\nnine. It came back at noon\nwith us.\n\nRain fell.\n"
    assert places_in(text, tmp_path) == [("0", 0, 35), ("0", 36, 65), ("4", 0, 10)]


@pytest.mark.parametrize(
    "lines",
    [
        ["It left. It came back.", "", "Rain fell", "We stayed in."],
        ["so good", "i would not go there again", "ok i guess", "never again.", "meh"],
    ],
)
def test_a_file_with_a_document_on_each_line_is_read_by_lines(lines, tmp_path):
    places = places_in("\n".join(lines), tmp_path)
    assert {key: end for key, _, end in places} == {str(n): len(t) for n, t in enumerate(lines)}
