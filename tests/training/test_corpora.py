"""Training on text that is small, foreign, or full of odd tokens."""

import json
import shutil
import textwrap
import warnings

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary, read_vocabulary, write_vocabulary
from elmo_training import launch
from elmo_training.checkpoints import check_is_for_a_run
from elmo_training.corpus import Corpus
from elmo_training.plan import Job, make_plan
from tests.support import DATA, STANDARD, assert_close

RELEASED = DATA / "released"
ODD = ["\ufeffa", "a", "a\u2028b", "\x85", " a", "a b", "a\tb", "a\nb", "\r", '\t"a "', '"a "']
TOKENS = st.sampled_from([*ODD, "", "\0", "\xff", "!!!MAXTERMID"]) | st.text(max_size=4)


@given(st.lists(st.lists(TOKENS, min_size=1, max_size=6), min_size=1, max_size=4))
@example([ODD])
def test_any_token_survives_the_corpus_and_the_vocabulary(tmp_path_factory, sentences):
    folder = tmp_path_factory.mktemp("tokens")
    with Corpus.prepare(sentences, folder / "corpus", None).reader() as read:
        assert [read(number) for number in range(len(sentences))] == sentences
    words = list(dict.fromkeys([*SPECIAL_WORDS, *(t for tokens in sentences for t in tokens)]))
    write_vocabulary(Vocabulary(words), folder / "vocab.txt")
    assert read_vocabulary(folder / "vocab.txt").words == words
    assert len((folder / "vocab.txt").read_text("utf-8").splitlines()) == len(words)


def test_other_tools_vocabularies_keep_their_quotes_and_backslashes(tmp_path):
    lines = [*SPECIAL_WORDS, '"', '\t"a"', '"b\\n"', '\t"c', " d\t", "e\u2028f", "!!!MAXTERMID"]
    (tmp_path / "vocab.txt").write_text("\n".join(lines), "utf-8")
    assert read_vocabulary(tmp_path / "vocab.txt").words == [line.strip() for line in lines[:-1]]


def test_a_word_model_of_odd_tokens_trains_and_loads(cli, tmp_path):
    tokens = ["\ufeffa", "a", "a\u2028b", "a\x85", " a", "a b", '"a "']
    (tmp_path / "text.jsonl").write_text(json.dumps({"tokens": tokens}))
    flags = "--config", RELEASED / "run-2-words-transformer.json", "--max-steps", 1
    cli("train", tmp_path / "text.jsonl", "--output", tmp_path / "run", *flags)
    assert open_model(tmp_path / "run").vocabulary.words == [*SPECIAL_WORDS, *tokens]
    (vectors,) = elmo_tf.load(tmp_path / "run").embed([[*tokens, "unseen"]], 0)
    assert len({vector.tobytes() for vector in vectors}) == len(tokens) + 1


@pytest.fixture
def planned(tmp_path_factory):
    """Plans a run on this text, which must give no warning."""

    def plan(text, overrides=(), name="text", devices=1, **fields):
        folder = tmp_path_factory.mktemp("plan")
        (folder / name).write_text(text, "utf-8")
        job = Job([str(folder / name)], folder / "run", overrides=dict(overrides), **fields)
        with warnings.catch_warnings(action="error", category=elmo_tf.ElmoWarning):
            return make_plan(job, devices)

    return plan


def sentences_of(plan):
    with plan.corpus.reader() as read:
        return [" ".join(read(number)) for number in range(plan.corpus.sentences)]


@pytest.mark.parametrize("copies", [1, 3])
def test_the_rarest_words_are_left_out_so_that_unk_is_trained(planned, copies):
    text = "".join(f"{'the bank ' * 9}w{n // 2} once{n}\n" for n in range(100)) * copies
    plan = planned(text)
    assert plan.vocabulary.words[3:] == ["the", "bank", *(f"w{n}" for n in range(50))]
    assert plan.coverage == 0.95


def test_no_more_words_are_left_out_than_unk_needs(planned):
    rare = " ".join(f"once{n}" for n in range(100))
    assert planned(rare).coverage == 0.9
    assert len(planned(f"{'the ' * 900}{rare}", {"n_tokens_vocab": 54}).vocabulary) == 54
    proteins = planned(f">a\n{'MKVLA' * 200}WW\n", name="p.fasta")
    assert (proteins.coverage, proteins.model.tokenizer) == (1, "characters")


def test_a_vocabulary_that_covers_too_little_is_extended(planned, scoring_model):
    parent, text = open_model(scoring_model), "the река река река течёт .\n" * 10
    plan = planned(text, parent=str(scoring_model))
    assert set(plan.vocabulary.words) == {*parent.vocabulary.words, "река", "течёт"}
    assert (plan.coverage, plan.vocabulary.words[3]) == (1, "река")
    kept = [word for word in parent.vocabulary.words if word != "<UNK>"]
    for name in ("softmax/W", "softmax/b"):
        rows = plan.model.arrays[name][plan.vocabulary.ids(kept)]
        assert_close(rows, parent.arrays[name][parent.vocabulary.ids(kept)], 0)
    shares = plan.model.arrays["softmax/b"][plan.vocabulary.ids(["река", "течёт", "<UNK>"])]
    unknown = parent.arrays["softmax/b"][parent.vocabulary.ids(["<UNK>"])]
    assert_close(np.exp(shares - unknown), np.array([31, 11, 1]) / 43)

    for size, expected in [(30_000, plan.vocabulary.words), (8, plan.vocabulary.words[:8])]:
        capped = planned(text, {"n_tokens_vocab": size}, parent=str(scoring_model))
        assert capped.vocabulary.words == expected
    covered = planned("the river rose .", parent=str(scoring_model))
    assert covered.vocabulary.words == parent.vocabulary.words


@pytest.mark.parametrize(
    ("lines", "devices", "size"), [(1, 1, 4), (1300, 1, 16), (1300, 2, 8), (10_500, 1, 128)]
)
def test_a_built_in_config_sizes_its_batch_to_the_corpus(planned, lines, devices, size):
    assert planned(("the bank " * 24 + ".\n") * lines, devices=devices).recipe.batch_size == size


def test_a_batch_that_the_user_chose_stays(planned):
    assert planned("the bank", {"batch_size": 64}).recipe.batch_size == 64
    assert planned("the bank", config=str(STANDARD / "options.json")).recipe.batch_size == 128


ARTICLE = "Mr. Lee saw the river rise by night. The old bank fell into it. Nobody was hurt at all."
SPLIT = [
    "Mr. Lee saw the river rise by night .",
    "The old bank fell into it .",
    "Nobody was hurt at all .",
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", ARTICLE),
        ("a.txt", textwrap.fill(ARTICLE, 22)),
        ("a.jsonl", json.dumps({"text": textwrap.fill(ARTICLE, 22)})),
    ],
)
def test_documents_are_split_into_sentences_and_so_is_dev(planned, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    plan = planned(text, name=name, dev_file=str(tmp_path / name))
    assert sentences_of(plan) == list(map(" ".join, plan.dev)) == SPLIT


def test_flags_settle_whether_to_split(planned):
    assert planned(ARTICLE, split_sentences=False).corpus.sentences == 1
    doubtful = "It rose. It fell.\nThe bank is shut.\nSo is the mill.\n"
    assert planned(doubtful).corpus.sentences == 3
    assert planned(doubtful, split_sentences=True).corpus.sentences == 4
    german = "Das ist bzw. Regen. Es ist nass."
    assert planned(german, split_sentences=True, language="de").corpus.sentences == 2
    tokens = json.dumps({"tokens": " ".join(SPLIT).split()})
    assert planned(tokens, name="a.jsonl").corpus.sentences == 1
    with pytest.raises(elmo_tf.InputError, match="--split-sentences has no effect on the tokens"):
        planned(tokens, name="a.jsonl", split_sentences=True)


@pytest.mark.parametrize(
    "words", ["我们 今天 在 河边 散步 ， 然后 去 了 银行 。", "เรา เดิน เล่น ริม แม่น้ำ แล้ว ไป ธนาคาร"]
)
def test_text_without_spaces_is_refused_and_the_advice_works(planned, tmp_path, words):
    (tmp_path / "text").write_text(f"{words.replace(' ', '')}\n" * 5, "utf-8")
    job = Job([str(tmp_path / "text")], tmp_path / "run")
    with pytest.raises(elmo_tf.InputError, match="--tokenizer characters"):
        launch.train(job)
    check_is_for_a_run(job.output)
    job.overrides["elmo_tf.tokenizer"] = "characters"
    assert make_plan(job, 1).corpus.tokens == 5 * len(words.replace(" ", ""))
    assert planned(words).corpus.tokens == len(words.split())


@pytest.mark.parametrize("name", ["text.csv", "text.conll"])
def test_a_run_that_read_a_table_as_lines_resumes_as_text(tmp_path, name):
    run = shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    files = [str(shutil.copy(RELEASED / "run-1.txt", tmp_path / name))]
    shutil.rmtree(run / "corpus")

    def plan(input_format):
        config, reading = str(RELEASED / "run-1.json"), ReadOptions(input_format=input_format)
        return make_plan(Job(files, run, config, {"max_steps": 3}, reading=reading), 1)

    with pytest.raises(elmo_tf.InputError, match="resume it with --input-format text"):
        plan("auto")
    assert plan("text").progress["step"] == 3
