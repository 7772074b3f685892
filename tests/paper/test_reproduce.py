import html.parser
import json
import math
import re
import shlex
import shutil

import pytest
from scipy import stats

from elmo_cli.main import build_parser
from elmo_paper.reproduce.data_folder import DATA_SETS, Data, find_data
from elmo_paper.reproduce.experiments import Design, selected
from elmo_paper.reproduce.findings import over_seeds
from elmo_paper.reproduce.report import sections_of, write_report
from elmo_paper.reproduce.results import Result, read_results, write_result
from elmo_tf import InputError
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


def test_a_tiny_reproduction_resumes_and_keeps_text_as_text(cli, tmp_path):
    data, output = tmp_path / "data", tmp_path / "out"
    for name in ("tagging", "pos", "corpus"):
        (data / name).mkdir(parents=True)
    for seed, split in enumerate(["train", "dev", "test"]):
        shutil.copy(made_up.write("tagging", data / "tagging" / split, 16, seed), data / "pos")
        lines = [f"{MARKUP} $x_{n}^$ the {'abcdefg'[n % 7]} right {n}\n" for n in range(30)]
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
    assert "other flags" in cli.fails(*command, "--units", 5)
    assert "holds other files" in cli.fails("reproduce", data, "--output", data)
    (data / "pos" / "test").write_text("a\tO\n")
    assert "has changed" in cli.fails(*command)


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
    stages = Design(data, tmp_path, None, 3, ["tagging", "entailment"], {}).stages()
    experiments = {one.name: one for stage in stages for one in stage.experiments}
    assert set(experiments) == {*published(), "neighbours"}
    needed = [one.name for stage in selected(stages, ["*.taglm.0"]) for one in stage.experiments]
    assert needed == ["lm.mini-taglm", "tagging.taglm.0"]
    for one in experiments.values():
        if one.command[0] == "elmo-tf":
            assert vars(build_parser().parse_args(one.command[1:])).get("seed") == one.seed
    for result in published().values():
        assert f"--seed {result.seed}" in result.command or result.seed is None
        assert not any(word.startswith("/") for word in shlex.split(result.command))


def test_verdicts_follow_welchs_interval():
    higher, lower = [70.0, 71.5, 72.0], [60.0, 64.0, 61.0, 62.5]
    (finding,) = over_seeds("", higher, lower)
    interval = stats.ttest_ind(higher, lower, equal_var=False).confidence_interval()
    assert finding.difference - finding.margin == pytest.approx(interval.low)
    assert finding.verdict == "confirmed"
    assert over_seeds("", lower, higher)[0].verdict == "not confirmed"
    assert over_seeds("", [61, 65, 63], lower)[0].verdict == "within noise"
    assert over_seeds("", [99], [1])[0].margin == math.inf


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
