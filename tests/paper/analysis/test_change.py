import itertools
import json
import random
import tempfile
import textwrap

import numpy as np
import pytest

import elmo_tf
from elmo_paper.analysis import change, normalised
from elmo_paper.analysis.change import compare, permutation_test
from elmo_paper.analysis.corpus import Corpus
from elmo_paper.analysis.use_samples import UseSamples
from elmo_tf import ElmoWarning, InputError
from tests.support import STANDARD

FILLERS = [f"w{number}" for number in range(30)]


@pytest.fixture(scope="module")
def model():
    return elmo_tf.load(STANDARD, engine="onnx")


@pytest.fixture
def corpora(tmp_path, monkeypatch):
    """Random words. Among them, "bank" is the river's in one and the state's in the other."""
    monkeypatch.chdir(tmp_path)
    generator = random.Random(0)
    for name, phrase in ("a.txt", "muddy river bank slid"), ("b.txt", "the central bank said"):
        lines = [" ".join(generator.choices(FILLERS, k=6)) + " ." for _ in range(120)]
        lines[:30] = [f"{line[:-2]} {phrase} ." for line in lines[:30]]
        (tmp_path / name).write_text("\n".join([*lines, "rare rare rare " * 9]))
    return "a.txt", "b.txt"


def distance(a, b):
    return 1 - normalised(a.mean(0)) @ normalised(b.mean(0))


def test_the_test_agrees_with_trying_every_split():
    vectors = np.random.default_rng(0).normal(1, 1, (9, 5))
    vectors[:4, 0] += 2
    splits = [np.isin(range(9), chosen) for chosen in itertools.combinations(range(9), 4)]
    everything = np.array([distance(vectors[split], vectors[~split]) for split in splits])
    found = permutation_test(vectors[:4], vectors[4:])
    assert found[0] == pytest.approx(everything[0])
    assert found[1] == pytest.approx((everything[0] - everything.mean()) / everything.std(), 0.1)
    assert found[2] == pytest.approx(np.mean(everything >= everything[0]), abs=0.02)
    assert permutation_test(np.ones((10, 3)), np.ones((12, 3))) == pytest.approx((0, 0, 1))


def test_one_unchanged_word_in_a_hundred_is_called_changed_however_rare():
    generator = np.random.default_rng(0)
    changes = []
    for size in 10, 40:
        words = [generator.normal(1, 1, (2, size, 8)) for _ in range(500)]
        _, change_of_each, p_values = np.transpose([permutation_test(*word) for word in words])
        assert 1 <= sum(p_values < 0.01) <= 11
        changes.append(change_of_each.mean())
    assert changes == pytest.approx([0, 0], abs=0.15)


def test_the_changed_word_is_first_with_its_figures_and_sentences(model, corpora, tmp_path):
    first, *others = compare(*corpora, model=model)["words"]
    assert {row["word"] for row in others} == set(FILLERS)  # No mark, nor a word of one sentence.
    assert (first["word"], first["p_value"], first["counts"]) == ("bank", 0.001, {"a": 30, "b": 30})
    lines = [(tmp_path / name).read_text().splitlines() for name in corpora]
    a, b = (normalised(np.stack(model.embed(own[:30], "top"))[:, 8]) for own in lines)
    assert first["distance"] == pytest.approx(distance(a, b), abs=1e-4)
    for row in first, *others:
        for own, name, examples in zip(lines, corpora, row["examples"].values(), strict=True):
            assert len(examples) == 2
            for use in examples:
                assert (use["text"], use["file"]) == (own[use["line"] - 1], name)
                assert use["text"][use["start"] : use["end"]] == row["word"]


def test_only_sampled_sentences_are_embedded_and_other_words_do_not_matter(
    model, corpora, monkeypatch
):
    (among_all, *_) = compare(*corpora, model=model, max_uses=12)["words"]
    embedded, embed_iter = [], model.embed_iter
    monkeypatch.setattr(
        model,
        "embed_iter",
        lambda rows, layer: embed_iter((embedded.append(r) or r for r in rows), layer),
    )
    (alone,) = compare(*corpora, model=model, word="bank", max_uses=12)["words"]
    assert len(embedded) == 24 and alone["counts"] == {"a": 30, "b": 30}
    assert alone == among_all | {
        name: pytest.approx(among_all[name], 0.01) for name in ("change", "distance")
    }
    assert embedded[:12] != list(Corpus("a.txt"))[:12]  # A sample, and not just the first ones.


def test_folders_of_raw_documents_and_phrases(model, tmp_path, monkeypatch):
    for name, verb in ("a", "rose"), ("b", "didn’t"):
        (tmp_path / name / "1990").mkdir(parents=True)
        (tmp_path / name / ".DS_Store").write_bytes(b"\xff")
        text = " ".join(f"On day {n} 🙂 “Central Bank” {verb}." for n in range(10))
        (tmp_path / name / "1990" / "news.jsonl").write_text(json.dumps({"text": text}))
    folders, asked = (tmp_path / "a", tmp_path / "b"), {"model": model, "words": ["central bank"]}
    (found,) = compare(*folders, **asked)["words"]
    assert compare(*folders, language="en", **asked)["words"] == [found]
    use = found["examples"]["b"][0]
    assert use["text"][use["start"] - 3 :] == "🙂 “Central Bank” didn’t."
    assert use["text"][use["start"] : use["end"]] == "Central Bank"
    monkeypatch.setattr(change, "EXAMPLE_TOKENS", 1)
    (found,) = compare(*folders, **asked)["words"]
    assert found["examples"]["a"][0]["text"].split()[1:-1] == ["Central", "Bank"]


def test_wrapped_lines_are_no_change(model, tmp_path):
    sentences = [
        f"On day {n} the bank by the river opened{' very' * (n % 4)} late." for n in range(12)
    ]
    (a := tmp_path / "a.txt").write_text("\n".join(sentences))
    (b := tmp_path / "b.txt").write_text(textwrap.fill(" ".join(sentences), 40))
    words = compare(a, b, model=model)["words"]
    assert len(words) == 8 and {row["p_value"] for row in words} == {1}


def test_words_that_are_left_out_are_named(model, corpora):
    with pytest.warns(ElmoWarning, match=r"'rare' \(1 and 1\), 'river' \(30 and 0\)"):
        assert len(compare(*corpora, model=model, words=["rare", "bank", "river"])["words"]) == 1
    with pytest.warns(ElmoWarning, match="Only the 2 most frequent of 31"):
        assert len(compare(*corpora, model=model, max_words=2)["words"]) == 2
    with pytest.warns(ElmoWarning, match="Only the 1 most frequent of 31"):
        found = compare(*corpora, model=model, words=FILLERS, word="bank", max_words=1)["words"]
    assert found[0]["word"] == "bank"


def test_a_corpus_that_shrinks_between_the_passes(model, corpora):
    with tempfile.TemporaryFile() as scratch, pytest.raises(InputError, match="changed while"):
        samples = UseSamples({"bank": 31}, 100, 0, model.dim, scratch)
        samples.fill(Corpus("a.txt"), change._every_token, model, -1)


def test_the_command(cli, corpora, tmp_path):
    command = "compare", *corpora, "--model", STANDARD, "--engine", "onnx"
    lines = cli(*command, "--count", 2).out.splitlines()
    assert lines[1].split()[::2] == ["bank", "0.001", "30"] and len(lines) == 8
    assert "river [bank] slid" in lines[2] and "central [bank] said" in lines[3]
    assert lines[-1].startswith("Words tested: 31.")
    (tmp_path / "words.txt").write_text("w1\nbank\n")
    listed = "--words", "words.txt", "--json", "--max-uses", 10, "--picture", "bank.svg"
    assert [row["word"] for row in json.loads(cli(*command, *listed).out)["words"]] == [
        "bank",
        "w1",
    ]
    picture = (tmp_path / "bank.svg").read_text()
    assert "20 uses of “bank”" in picture and "b.txt:  central bank, bank said" in picture


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.txt none", "Cannot read none"),
        ("a.txt empty.txt", "empty.txt holds no text"),
        ("a.txt folder", "holds no files"),
        ("a.txt b.txt --layer 0", "same in every context"),
        ("a.txt b.txt --layer 9", "layer"),
        ("a.txt b.txt --min-count 500", "No word is in 500 sentences"),
        ("a.txt b.txt --word river", "'river' (30 and 0)"),
        ("a.txt b.txt --picture a.txt", "would overwrite a.txt"),
        ("a.txt b.txt --picture out.bmp", ".png"),
        ("a.txt b.txt --json --count 3", "no effect"),
    ],
)
def test_mistakes(cli, corpora, tmp_path, line, message):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "folder").mkdir()
    assert message in cli.fails("compare", *line.split(), "--model", STANDARD)
