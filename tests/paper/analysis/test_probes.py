import gzip
import json

import numpy as np
import pytest

from elmo_paper.analysis.pos_probe import probe_pos
from elmo_paper.analysis.sense_data import read_sense_tagged
from elmo_paper.analysis.sense_probe import probe_senses
from elmo_tf import InputError
from elmo_tf.text.sentence_encoder import SentenceEncoder

MONEY, RIVER, STAR = "bank%1:14:00::", "bank%1:17:01::", "north_star%1:17:00::"


class WordThenNeighbour(SentenceEncoder):
    """Layer 0 tells a token's first letter, and layer 1 that of the token before it."""

    dim, num_layers = 26, 2

    def __init__(self):
        self.seen = []

    def embed_iter(self, sentences, layers="all"):
        for tokens in sentences:
            self.seen.append(tokens)
            letters = np.eye(26, dtype=np.float32)[[ord(token[0]) % 26 for token in tokens]]
            yield np.stack([letters, np.roll(letters, 1, axis=0)])


def write_senses(folder, name, rows):
    """A row is the word before, the instance's words and its keys."""
    sentences = [
        f'<sentence>\n<wf>{before}</wf>\n<instance id="t{number}" '
        f'lemma="{words.replace(" ", "_")}" pos="NOUN">{words}</instance>\n</sentence>\n'
        for number, (before, words, _) in enumerate(rows)
    ]
    keys = [f"t{number} {row[2]}\n" for number, row in enumerate(rows)]
    (folder / f"{name}.gold.key.txt").write_text("".join(keys))
    path = folder / f"{name}.data.xml"
    path.write_text(f'<?xml version="1.0"?>\n<corpus>\n{"".join(sentences)}</corpus>\n')
    return path


@pytest.fixture
def senses(tmp_path):
    (tmp_path / "index.sense").write_text(f"{MONEY} 1 2 20\n{RIVER} 2 1 25\n{STAR} 3 1 0\n")
    train = [("central", "bank", MONEY), ("river", "bank", RIVER), ("a", "cat", "cat%1:05:00::")]
    test = [
        ("central", "bank", MONEY),
        ("river", "bank", RIVER),
        ("city", "bank", f"bank%1:06:00:: {MONEY}"),
        ("the", "north star", STAR),
        ("a", "blog", "blog%1:10:00::"),
    ]
    return write_senses(tmp_path, "train", train), write_senses(tmp_path, "test", test), tmp_path


def test_senses_by_centroid_then_by_wordnet(senses):
    encoder = WordThenNeighbour()
    # Four of the five instances get an answer, so each right one is worth 2 / (4 + 5).
    assert probe_senses(encoder, *senses) == {
        "layers": pytest.approx([600 / 9, 800 / 9]),
        "baseline": pytest.approx(400 / 9),
        "train_instances": 2,
        "test_instances": 5,
        "fallbacks": 2,
    }
    assert ["a", "cat"] not in encoder.seen
    assert ["the", "north", "star"] in encoder.seen


def test_a_tie_goes_to_the_more_frequent_sense(senses, tmp_path):
    train = write_senses(tmp_path, "a", [("a", "bank", key) for key in (MONEY, RIVER, RIVER)])
    test = write_senses(tmp_path, "b", [("a", "bank", RIVER)])
    assert probe_senses(WordThenNeighbour(), train, test, tmp_path)["layers"] == [100, 100]


def test_sense_files_as_they_are_saved_read_alike(senses):
    _, test, folder = senses
    for source, name in (test, "B.DATA.XML.gz"), (folder / "test.gold.key.txt", "b.gold.key.txt"):
        content = "\ufeff\n" + source.read_text().replace("\n", " \r\n\r\n").replace("NOUN", "noun")
        (folder / name).write_bytes(gzip.compress(content.encode()))
    assert list(read_sense_tagged(folder / "B.DATA.XML.gz")) == list(read_sense_tagged(test))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("test.data.xml", "</corpus>", "", "not valid XML"),
        ("test.data.xml", "river", "R&D", "line 8 is not valid XML"),
        ("test.data.xml", "NOUN", "NN", "'t0' needs a word, a lemma, and a pos"),
        ("test.data.xml", "sentence", "s", "has no <instance>"),
        ("test.gold.key.txt", "t1", "t9", "'t1' has no sense in"),
        ("test.gold.key.txt", RIVER, "bank.n.01", "line 2: expected an instance's id"),
        ("train.gold.key.txt", "bank", "bench", "tags none of the lemmas"),
        ("index.sense", " 25", "", "line 2: expected a sense key"),
        ("test.gold.key.txt", None, None, "must lie beside it, in test.gold.key.txt"),
        ("index.sense", None, None, "wordnet-sense-index"),
    ],
)
def test_a_fault_in_sense_files_is_named(senses, name, old, new, message):
    path = senses[2] / name
    path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    with pytest.raises(InputError, match=message):
        probe_senses(WordThenNeighbour(), *senses)


@pytest.fixture
def tagged(tmp_path):
    sentences = ["to\tPART\nplay\tVERB\n"] * 10 + ["a\tDET\nplay\tNOUN\n"] * 30
    (tmp_path / "tagged.conll").write_text("\n".join(sentences))
    return tmp_path / "tagged.conll"


def test_each_layer_has_its_own_classifier(tagged):
    scores = probe_pos(WordThenNeighbour(), tagged, tagged)
    # Without context "play" is always a noun. The word before a first word is always "play".
    assert scores["layers"] == [87.5, 87.5] and scores["baseline"] == 87.5
    tagged.write_text(tagged.read_text().replace("PART", "DET"))
    assert probe_pos(WordThenNeighbour(), tagged, tagged)["layers"] == [87.5, 100]
    scores = probe_pos(WordThenNeighbour(), tagged, tagged, max_tokens=9)
    assert (scores["train_tokens"], scores["test_tokens"]) == (10, 80)


def test_the_commands_take_models_and_word_vectors(cli, tagged, senses, scoring_model, tmp_path):
    (tmp_path / "glove.txt").write_text("to 1 0\na 0 1\nplay 1 1\n")
    command = "probe", "pos", "--train", tagged, "--test", tagged, "--model", tmp_path / "glove.txt"
    assert json.loads(cli(*command).out)["layers"] == [87.5]
    tagged.write_text("a\tX\nb\tX\n")
    assert "from 2 to 2,000 different tags" in cli.fails(*command)
    flags = "--train", senses[0], "--test", senses[1], "--wordnet", senses[2]
    scores = json.loads(cli("probe", "senses", *flags, "--model", scoring_model).out)
    assert len(scores["layers"]) == 3
