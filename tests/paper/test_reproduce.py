import dataclasses
import html.parser
import json
import math
import random
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from scipy import stats

from elmo_cli.main import build_parser
from elmo_cli.task import TASKS
from elmo_paper.reproduce import runner
from elmo_paper.reproduce.data_folder import DATA_SETS, Data, find_data
from elmo_paper.reproduce.experiments import COMMANDS, Experiment, ExperimentGrid, selected
from elmo_paper.reproduce.report import sections_of, write_report
from elmo_paper.reproduce.results import Result, read_results, write_result
from elmo_paper.reproduce.significance import welch_test
from elmo_tf import InputError, embedder
from tests.support import ROOT, STANDARD
from tests.tasks import made_up

MARKUP = "<script>alert(1)</script>"
PUBLISHED = ROOT / "docs" / "results.jsonl"


def published():
    results = map(Result.model_validate_json, PUBLISHED.read_text("utf-8").splitlines())
    return {result.name: result for result in results}


def elements(page):
    found, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def leaves(value, path=()):
    """Every value in some JSON, by its path, without the timings."""
    if not isinstance(value, dict | list):
        return {} if any("second" in str(key) for key in path) else {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


def experiments_on(data, folder):
    stages = ExperimentGrid(data, folder, None, 3, ["tagging", "entailment"], {}).stages()
    return {one.name: one for stage in stages for one in stage.experiments}


def test_a_tiny_reproduction_resumes_and_keeps_text_as_text(cli, tmp_path):
    data, output = tmp_path / "data", tmp_path / "out"
    for name in ("tagging", "pos", "corpus"):
        (data / name).mkdir(parents=True)
    for seed, split in enumerate(["train", "dev", "test"]):
        shutil.copy(made_up.write("tagging", data / "tagging" / split, 16, seed), data / "pos")
        lines = [f"{MARKUP} $x_{n}^$ the {'abcdefg'[n % 7]} right {n} .\n" for n in range(30)]
        (data / "corpus" / f"{split}.txt").write_text("".join(lines))
    command = "reproduce", data, "--output", output, "--model", STANDARD, "--seeds", 1, "--jobs", 1
    command += "--units", 4, "--epochs", 1, "--only", "tagging.elmo.0", "tagging.none.0"
    command += "probe.*", "neighbours"
    (output / "results").mkdir(parents=True)
    (output / "senses.png").mkdir()  # In the way of one experiment.

    assert "neighbours.log" in cli(*command, status=1).err
    assert "senses.png" in (output / "logs" / "neighbours.log").read_text()
    first = read_results(output)
    (output / "senses.png").rmdir()
    assert cli(*command).err == "1/1 neighbours\n"
    results = read_results(output)
    assert results == first | {"neighbours": results["neighbours"]} and len(results) == 4

    page = (output / "report.html").read_text("utf-8")
    assert f"{results['tagging.elmo.0'].output['test']['score']:.1f}</td>" in page
    assert html.escape(MARKUP) in page and "script" not in dict(elements(page))
    assert f"{data / 'corpus' / 'train.txt'}:" in page

    shutil.rmtree(output / "models")
    for name in ("tagging.elmo.0", "probe.pos", "neighbours"):
        printed = json.loads(cli(*shlex.split(results[name].command)[1:]).out)
        assert leaves(printed) == pytest.approx(leaves(results[name].output), abs=1e-3)

    for use in results["neighbours"].output["uses"]:  # As the first release stored them.
        del use["file"], use["line"]
    write_result(results["neighbours"], output)
    assert "<mark>right</mark>" in write_report(output).read_text("utf-8")

    assert "other flags" in cli.fails(*command, "--units", 5)
    assert "holds other files" in cli.fails("reproduce", data, "--output", data)
    (data / "pos" / "test").write_text("a\tO\n")
    assert "has changed" in cli.fails(*command)


@pytest.mark.filterwarnings("ignore:This machine runs")
def test_the_precision_reaches_each_experiment_that_runs_the_bilm(tmp_path, monkeypatch):
    files = {split: made_up.write("tagging", tmp_path / split, 8, 0) for split in ("train", "test")}
    data = Data({"tagging": files, "pos": files}, [], {})
    (stage,) = ExperimentGrid(data, tmp_path, STANDARD, 1, [], {}, {"precision": "int8"}).stages()
    found = {one.name: one for one in stage.experiments}
    with_it = [name for name, one in found.items() if "--precision int8" in one.command]
    assert with_it == ["tagging.elmo.0", "probe.pos"]
    started, start = [], embedder.start_engine
    monkeypatch.setattr(embedder, "start_engine", lambda *a: started.append(a[1:]) or start(*a))
    found["probe.pos"].run()
    assert started == [("onnx", "int8")]


def test_the_whole_report_is_one_file_and_names_its_sources(tmp_path):
    for result in published().values():
        write_result(result, tmp_path)
    tags = elements(write_report(tmp_path).read_text("utf-8"))
    targets = {attributes["id"] for _, attributes in tags if "id" in attributes}
    links = {attributes["href"] for _, attributes in tags if "href" in attributes}
    assert {f"#{name}" for name in targets} >= links and targets >= set(published())
    pictures = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(pictures) == 2 and all(source.startswith("data:") for source in pictures)


def test_the_manual_gives_the_figures_of_the_stored_results():
    manual = (ROOT / "docs" / "experiments.md").read_text("utf-8")
    for section in sections_of(published()):
        findings = [[one.claim, one.evidence, one.verdict] for one in section.findings]
        for row in section.rows + findings:
            assert re.sub(" +", " ", f"| {' | '.join(row)} |") in manual


def test_every_experiment_is_a_command_with_its_seed(tmp_path):
    files = {split: tmp_path / split for split in ("train", "dev", "test")}
    data = Data(dict.fromkeys(DATA_SETS, files), [files["train"]], {"train": 1, "test": 2})
    stages = ExperimentGrid(data, tmp_path, None, 3, ["tagging", "entailment"], {}).stages()
    experiments = {one.name: one for stage in stages for one in stage.experiments}
    assert set(experiments) == {*published(), "neighbours"}
    needed = [one.name for stage in selected(stages, ["*.taglm.0"]) for one in stage.experiments]
    assert needed == ["lm.mini-taglm", "tagging.taglm.0"]
    for one in experiments.values():
        program, *arguments = shlex.split(one.command)
        if program == "elmo-tf":
            assert vars(build_parser().parse_args(arguments)).get("seed") == one.seed
    for result in published().values():
        assert f"--seed {result.seed}" in result.command or result.seed is None
        assert not any(word.startswith("/") for word in shlex.split(result.command))


def test_the_commands_are_those_that_released_results_hold():
    stored = {name: result.command for name, result in published().items()}

    def files(name):
        pairs = re.findall(r"--(train|dev|test) (\S+)", stored[name])
        return {split: Path(path) for split, path in pairs}

    labelled = {task: files(f"{task}.elmo.0") for task in TASKS}
    labelled |= {probe: files(f"probe.{probe}") for probe in ("pos", "senses")}
    corpus = list(map(Path, re.findall(r"data/\S+", stored["vectors.counts"])))
    short = dict(zip(["train", "test"], stored["lm.compared"].split()[3:], strict=False))
    experiments = experiments_on(Data(labelled, corpus, short), Path("reproduction"))
    assert {name: experiments[name].command for name in stored} == stored
    assert experiments["neighbours"].command.endswith(
        "shard-48.txt.gz --word right --sentence 'Everyone has the right to a fair trial .' "
        "--picture reproduction/senses.png --seed 0 --json"
    )


def test_the_corpus_experiments_do_what_their_commands_do(
    cli, scoring_model, tmp_path, monkeypatch, capsys
):
    text, words = tmp_path / "text.txt", random.Random(0).choices(range(120), k=2000)
    text.write_text(textwrap.fill(" ".join(map(str, words)), 30))
    experiments = experiments_on(Data({}, [text], {"train": text, "test": text}), tmp_path)
    for one in (experiments["vectors.counts"], experiments["vectors.word2vec"]):
        assert one.run() == {}
        called = one.output.rename(tmp_path / "called").read_bytes()
        cli(*shlex.split(one.command)[1:])
        assert one.output.read_bytes() == called

    jobs = []  # Training itself is too slow to repeat here.
    monkeypatch.setattr("elmo_training.launch.train", lambda job, *_: jobs.append(job))
    experiments["lm.mini-words"].run()
    cli(*shlex.split(experiments["lm.mini-words"].command)[1:])
    assert jobs[0] == jobs[1]

    compared = dataclasses.replace(
        experiments["lm.compared"], arguments=[text, text, scoring_model]
    )
    _, _, module, *arguments = shlex.split(compared.command)
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    runpy.run_module(module, run_name="__main__")
    assert leaves(json.loads(capsys.readouterr().out)) == pytest.approx(leaves(compared.run()))


def test_verdicts_follow_welchs_interval():
    higher, lower = [70.0, 71.5, 72.0], [60.0, 64.0, 61.0, 62.5]
    (finding,) = welch_test("", higher, lower)
    interval = stats.ttest_ind(higher, lower, equal_var=False).confidence_interval()
    assert finding.difference - finding.margin == pytest.approx(interval.low)
    assert finding.verdict == "confirmed"
    assert welch_test("", lower, higher)[0].verdict == "not confirmed"
    assert welch_test("", [61, 65, 63], lower)[0].verdict == "within noise"
    assert welch_test("", [99], [1])[0].margin == math.inf


def test_squad_is_split_by_article_and_an_unclear_folder_is_refused(tmp_path):
    (tmp_path / "squad").mkdir()
    articles = [{"title": str(number), "paragraphs": []} for number in range(8)]
    (tmp_path / "squad" / "dev-v1.1.json").write_text(json.dumps({"data": articles}))
    splits = find_data(tmp_path, tmp_path / "scratch", 1).labelled["qa"]
    parts = [json.loads(path.read_text())["data"] for path in splits.values()]
    assert sorted(one["title"] for part in parts for one in part) == list("01234567") and all(parts)
    (tmp_path / "squad" / "Dev-v2.0.json").touch()
    with pytest.raises(InputError, match="could be dev"):
        find_data(tmp_path, tmp_path / "scratch", 1)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_that_merely_has_results_is_left_alone(cli, tmp_path):
    for name in "results/table.csv", "cache/mine.bin", "report.html":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = files_in(tmp_path)
    for flags in [], ["--overwrite"]:
        assert "holds other files" in cli.fails("reproduce", "data", "--output", tmp_path, *flags)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("begun_with", [None, "mini", "compact"])
def test_a_reproduction_keeps_its_bundled_model(begun_with, cli, tmp_path, monkeypatch):
    (tmp_path / "data" / "tagging").mkdir(parents=True)
    for split in "train", "dev", "test":
        made_up.write("tagging", tmp_path / "data" / "tagging" / split, 4, 0)
    started = []
    monkeypatch.setattr(runner, "_run_stage", lambda one, *_: started.extend(one.experiments) or [])
    monkeypatch.setattr(runner, "write_report", lambda *_: "")
    command = "reproduce", tmp_path / "data", "--output", tmp_path / "out", "--only", "*.elmo.*"
    cli(*command)
    first = started.pop(0)
    assert first.options["model"] == "compact"
    stored = dataclasses.replace(first, options=first.options | {"model": begun_with}).command
    write_result(Result(name=first.name, command=stored, seed=0, seconds=1, output={}), command[3])
    started.clear()
    cli(*command)
    assert [one.options["model"] for one in started] == [begun_with or "mini"] * 2


def test_a_users_files_in_a_reproduction_survive_it(cli, tmp_path, monkeypatch):
    data, output = tmp_path / "data", tmp_path / "out"
    (data / "tagging").mkdir(parents=True)
    for split in "train", "dev", "test":
        made_up.write("tagging", data / "tagging" / split, 4, 0)
    monkeypatch.setattr(runner, "_run_stage", lambda *_: iter([]))  # Training is tested above.
    command = "reproduce", data, "--output", output
    cli(*command)
    own = ["cache/0123456789abcdef0123.hdf5", "cache/.0123456789abcdef0123.lock"]
    for name in [*own, "cache/mine.hdf5", "models/tagging.elmo.0/notes.txt"]:
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (output / name).write_text("mine")
    cli(*command)
    assert [path.name for path in (output / "cache").iterdir()] == ["mine.hdf5"]

    (output / "report.html").write_text("mine")
    assert "--overwrite" in cli.fails(*command)
    cli(*command, "--overwrite")
    assert "ELMo, reproduced" in (output / "report.html").read_text("utf-8")

    model = output / "models" / "tagging.elmo.0"
    monkeypatch.setitem(COMMANDS, Path.mkdir, "mkdir {}")
    monkeypatch.setattr(Experiment, "output", model)
    assert runner._run(Experiment("again", Path.mkdir, [model], {}), output, overwrite=False)
    assert list(files_in(output / "models").values()) == [b"mine"]
