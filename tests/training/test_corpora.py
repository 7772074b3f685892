"""Training on text that is small, foreign, or full of odd tokens."""

import json
import re
import shutil
import warnings

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import elmo_tf
from elmo_tf.formats.handles import open_model
from elmo_tf.text.read_options import ReadOptions
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary, read_vocabulary, write_vocabulary
from elmo_training.corpus import Corpus
from elmo_training.plan import Job, make_plan
from tests.support import DATA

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
def planned(tmp_path_factory, scoring_model):
    """Plans a run on this text. Returns the plan and its warnings."""

    def plan(text, vocab_file=None, parent=scoring_model, **overrides):
        folder = tmp_path_factory.mktemp("plan")
        (folder / "text").write_text(text, "utf-8")
        files, parent = [str(folder / "text")], str(parent)
        job = Job(files, folder / "run", None, overrides, parent, vocab_file)
        with warnings.catch_warnings(record=True, action="always") as caught:
            return make_plan(job, 1), [str(warning.message) for warning in caught]

    return plan


def test_low_coverage_names_a_flag_that_mends_it(planned, scoring_model):
    text = "the река течёт .\n" * 10
    plan, (warning,) = planned(text, batch_size=4)
    assert plan.coverage == 0.5 and re.search("only 50% .* pass --vocab-size 30000", warning)
    plan, said = planned(text, batch_size=4, n_tokens_vocab=30000)
    assert (plan.coverage, said) == (1, [])
    assert planned("the river rose .", batch_size=4)[1] == []
    assert "convert" in planned(text, str(scoring_model / "vocab.txt"), batch_size=4)[1][0]


@pytest.mark.parametrize(("lines", "advised"), [(1, 4), (1300, 16), (10_500, None)])
def test_a_default_batch_that_is_too_large_names_a_smaller_one(planned, lines, advised):
    text = ("the bank " * 24 + ".\n") * lines
    found = [re.search(r"--batch-size (\d+)", warning)[1] for warning in planned(text)[1]]
    assert found == ([str(advised)] if advised else [])
    assert planned(text, batch_size=advised or 128)[1] == []


@pytest.mark.parametrize(
    "words", ["我们 今天 在 河边 散步 ， 然后 去 了 银行 。", "私 は 川 の そば を 歩き ます 。"]
)
def test_unsegmented_text_gets_one_warning(planned, words):
    text, suited = words.replace(" ", ""), {"batch_size": 4, "n_tokens_vocab": 99}
    (warning,) = planned(text)[1]
    assert "--tokenizer characters" in warning
    assert planned(text, **suited, **{"elmo_tf.tokenizer": "characters"})[1] == []
    assert planned(words, **suited)[1] == []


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
