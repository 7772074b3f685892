import json
from pathlib import Path

import numpy as np
import pytest

from elmo_paper.analysis.neighbours import excerpt, nearest_uses
from elmo_paper.analysis.sense_clusters import cluster_senses
from elmo_paper.analysis.sense_picture import draw_senses, save_picture
from elmo_tf import InputError
from elmo_tf.text.sentence_encoder import SentenceEncoder
from tests.support import DATA, STANDARD

CORPUS = ["the bank rose", "a river Bank", "no such word", "bank on the bank", "bank \x1b[2J $_$"]


class TwoSenses(SentenceEncoder):
    dim, num_layers = 2, 1

    def embed_iter(self, sentences, layers="top"):
        noise = np.random.default_rng(0)
        for tokens in sentences:
            centre = [1, 0] if "river" in tokens else [0, 1]
            yield noise.normal(centre, 0.02, (len(tokens), 2)).astype(np.float32)


@pytest.mark.parametrize("any_word", [False, True])
def test_nearest_uses_match_a_search_of_everything(standard, any_word):
    corpus, tokens = [line.split() for line in CORPUS], ["a", "bank", "rose"]
    query, *arrays = standard.embed([tokens, *corpus], "top")
    everything = [
        (query[1] @ vector / np.linalg.norm(query[1]) / np.linalg.norm(vector), other, position)
        for other, array in zip(corpus, arrays, strict=True)
        for position, vector in enumerate(array)
        if any_word or other[position].lower() == "bank"
    ]
    assert nearest_uses(standard, tokens, 1, iter(corpus), 4, any_word=any_word) == [
        {"tokens": other, "position": position, "cosine": pytest.approx(cosine, abs=1e-5)}
        for cosine, other, position in sorted(everything, reverse=True)[:4]
    ]


def test_an_excerpt_is_short_and_printable():
    tokens = ["far", "away", "\x1b[0m", "bank", "\u202eby", "the", "river"]
    assert excerpt(tokens, 3, 14) == ("…away \\x1b[0m", "bank", "\\u202eby the…")


def test_uses_fall_into_senses_and_stay_text_in_the_picture(tmp_path):
    corpus = [["river", "bank", "$\\no$"]] * 200 + [["central", "bank", "\0<b>"]] * 100
    senses = cluster_senses(TwoSenses(), "bank", iter(corpus), 2, max_uses=60)
    assert [label["phrases"] for label in senses["labels"]] == [["river bank"], ["central bank"]]
    assert len(senses["points"]) == len(senses["cluster"]) == 60
    assert 30 < senses["cluster"].count(0) < 50
    figure = draw_senses(json.loads(json.dumps(senses)))
    assert {"$\\no$", "\\x00<b>"} <= {text.get_text() for text in figure.axes[1].texts}
    save_picture(figure, tmp_path / "senses.svg")  # As mathtext, "\no" would raise.
    with pytest.raises(InputError, match="needs 5 different vectors of 'bank', and found 3"):
        cluster_senses(TwoSenses(), "bank", corpus[:3])


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(CORPUS))
    (tmp_path / "glove.txt").write_text("bank 1 0\nBank 1 0\nriver 1 1\nrose 0 1\n")
    return tmp_path / "corpus.txt"


def test_the_command(cli, corpus, tmp_path):
    command = "neighbours", corpus, "--word", "bank", "--sentence", "the bank rose"
    picture = "--picture", tmp_path / "a.PNG", "--clusters", 2
    lines = cli(*command, "--model", STANDARD, *picture).out.splitlines()
    assert lines[1].split() == ["1.00", "the", "[bank]", "rose", f"{corpus}:1"]
    assert len(lines) == 12 and all(map(str.isprintable, lines))
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    glove = tmp_path / "glove.txt"
    found = json.loads(cli(*command, "--model", glove, "--vectors", glove, "--json").out)
    assert [near["word"] for near in found["words"]] == ["river", "rose"]


def test_each_use_names_its_file_and_line(cli, corpus, tmp_path):
    (tmp_path / "more.txt").write_text("\nnothing\n\nthe last bank\n")
    flags = "--word", "bank", "--sentence", "a bank", "--model", tmp_path / "glove.txt"
    flags += "--tokenizer", "whitespace"
    printed = cli("neighbours", corpus, tmp_path / "more.txt", *flags, "--count", 9, "--json").out
    uses = json.loads(printed)["uses"]
    assert len(uses) == 6 and len({use["file"] for use in uses}) == 2
    for use in uses:
        assert Path(use["file"]).read_text().split("\n")[use["line"] - 1].split() == use["tokens"]


def test_a_word_that_a_table_lacks_has_uses_but_no_static_neighbours(cli, tmp_path):
    (tmp_path / "corpus.txt").write_text("the Nile rose\nthe Volga rose\n")
    flags = "--word", "Nile", "--sentence", "the Nile", "--model", DATA / "bilm-tf-words", "--json"
    printed = cli("neighbours", tmp_path / "corpus.txt", *flags)
    assert "no vector of its own" in printed.err
    assert list(map(len, json.loads(printed.out).values())) == [0, 1]


def test_mistakes(cli, corpus, tmp_path):
    def fails(word, *more):
        model = "--model", tmp_path / "glove.txt"
        return cli.fails("neighbours", corpus, "--word", word, *model, *more)

    assert "Give a --sentence" in fails("bank")
    assert "sentence has no token" in fails("bank", "--sentence", "a bankrupt")
    assert "--occurrence" in fails("bank", "--sentence", "bank on a bank")
    assert "--occurrence" in fails("bank", "--sentence", "a bank", "--occurrence", 2)
    assert "would overwrite" in fails("bank", "--picture", corpus)
    assert "End it in .png" in fails("bank", "--picture", tmp_path / "a.gif")
    assert "corpus has no token" in fails("shore", "--picture", tmp_path / "a.png")
    assert "read context" in fails("bank", "--picture", tmp_path / "a.png")
