"""The report on the task models: sections 4, 5.1, 5.2, 5.4 and 5.5 of the paper."""

import numpy as np

from elmo_paper.reproduce import charts, paper
from elmo_paper.reproduce.experiments import FRACTIONS, PLACES, default_place
from elmo_paper.reproduce.section import ReportSection, mean_and_deviation
from elmo_paper.reproduce.significance import welch_test


def six_tasks(section: ReportSection) -> None:
    section.title = "The six tasks"
    section.text = (
        "Both models of a task have the same sizes, epochs and seeds. The trivial baseline needs "
        "no model. The paper's biLM, task models and data are far larger, and its models "
        "without ELMo have pretrained word vectors. Scores on different data do not compare: "
        "singleton mentions and predicates that are not verbs count here, if the data marks them."
    )
    section.header = ["Task", "Examples", "Trivial", "Without", "With ELMo"]
    section.header += ["Paper's data", "Paper without", "Paper with"]
    for name, task in paper.TASKS.items():
        if runs := section.runs(name, "none") + section.runs(name, "elmo"):
            without, with_elmo = section.scores(name, "none"), section.scores(name, "elmo")
            ours = [
                f"{runs[0]['baseline']['test']:.1f}",
                mean_and_deviation(without),
                mean_and_deviation(with_elmo),
            ]
            label = [f"{task.title}, {task.metric}", f"{runs[0]['train_examples']:,}"]
            section.rows.append([*label, *ours, task.data, str(task.without), str(task.with_elmo)])
            section.findings += welch_test(f"{task.title}: ELMo helps", with_elmo, without)


def layers(section: ReportSection) -> None:
    section.title = "The top layer against all layers"
    section.text = "An L2 weight of 1 holds the mix near the average of the layers."
    conditions = {"none": "Without", "top": "Top layer", "l2-1": "L2 1", "elmo": "L2 0.001"}
    section.header = ["Task", *conditions.values()]
    for name, task in paper.TASKS.items():
        if section.has(name, "l2-1") or section.has(name, "top."):
            scores = {condition: section.scores(name, condition) for condition in conditions}
            _add_rows(section, task, scores, paper.LAYERS.get(name))
            claim = f"{task.title}: all layers beat the top layer"
            section.findings += welch_test(claim, scores["elmo"], scores["top"])
            if name in paper.LAYERS:
                claim = f"{task.title}: a small L2 weight beats a large one"
                section.findings += welch_test(claim, scores["elmo"], scores["l2-1"])


def places(section: ReportSection) -> None:
    section.title = "Where ELMo is added"
    section.text = (
        "ELMo is concatenated to the input of the task's first BiLSTM, to its output, or to both. "
        "Each place has its own mix."
    )
    section.header = ["Task", *map(str.title, PLACES)]
    for name, task in paper.TASKS.items():
        if section.has(name, "output"):
            scores = {place: section.scores(name, _condition(name, place)) for place in PLACES}
            _add_rows(section, task, scores, paper.PLACES.get(name))
            claim = f"{task.title}: the input alone beats the output alone"
            section.findings += welch_test(claim, scores["input"], scores["output"])
            if figures := paper.PLACES.get(name):
                best, next_best = sorted(figures, key=figures.__getitem__, reverse=True)[:2]
                claim = f"{task.title}: “{best}” beats “{next_best}”"
                section.findings += welch_test(claim, scores[best], scores[next_best])


def _condition(task: str, place: str) -> str:
    return "elmo" if place == default_place(task) else place


def _add_rows(
    section: ReportSection, task: paper.Task, scores: dict[str, list[float]], figures: dict | None
) -> None:
    section.rows.append([task.title, *map(mean_and_deviation, scores.values())])
    if figures:
        section.rows.append([f"Paper, {task.data} dev", *(str(figures[key]) for key in scores)])


def data_needed(section: ReportSection) -> None:
    section.title = "How much data is needed"
    section.text = (
        "Each seed trains on its own random subset. Smaller subsets get more epochs, by the square "
        "root of the reduction: a ninth of the data is trained for three times as many."
    )
    shares = {f"-{fraction}": fraction for fraction in FRACTIONS} | {"": 1.0}
    section.header = ["Task", *(f"{share:.0%}" for share in shares.values())]
    curves: charts.Curves = {}
    for name, task in paper.TASKS.items():
        if not section.has(name, "elmo-"):
            continue
        curves[f"{task.title}, {task.metric}"] = lines = {
            label: {share: section.scores(name, kind + suffix) for suffix, share in shares.items()}
            for kind, label in [("none", "without"), ("elmo", "with ELMo")]
        }
        section.rows += [
            [f"{task.title}, {label}", *map(mean_and_deviation, line.values())]
            for label, line in lines.items()
        ]
        little, full = (_gains(section, name, suffix) for suffix in (f"-{FRACTIONS[0]}", ""))
        claim = f"{task.title}: ELMo gains more on {FRACTIONS[0]:.0%} of the data than on all"
        section.findings += welch_test(claim, little, full)
    section.figure = charts.learning_curves(curves) if curves else None


def _gains(section: ReportSection, task: str, suffix: str) -> list[float]:
    """Seed by seed, since a seed's two runs have the same share of the data."""
    without, with_elmo = (
        {run["settings"]["seed"]: run["test"]["score"] for run in section.runs(task, kind + suffix)}
        for kind in ("none", "elmo")
    )
    return [with_elmo[seed] - score for seed, score in without.items() if seed in with_elmo]


def layer_weights(section: ReportSection) -> None:
    section.title = "The learned layer weights"
    section.text = "Each layer's share of a mix, in percent, as the mean over seeds."
    shares: dict[str, dict[str, np.ndarray]] = {"input": {}, "output": {}}
    for name, task in paper.TASKS.items():
        runs = section.runs(name, _condition(name, "both")) or section.runs(name, "elmo")
        for place in runs[0]["layer_weights"] if runs else []:
            by_seed = 100 * np.array([run["layer_weights"][place] for run in runs])
            shares[place][task.title] = means = by_seed.mean(axis=0)
            if place == "input":
                rival = max(set(range(len(means))) - {1}, key=means.__getitem__)
                claim = f"{task.title}: the input's mix favours the first LSTM layer"
                section.findings += welch_test(claim, *by_seed.T[[1, rival]].tolist())
    section.figure = charts.heat_map(shares) if any(shares.values()) else None


def methods(section: ReportSection) -> None:
    section.title = "The methods before ELMo"
    section.text = (
        "The same tagger is trained with each kind of representation. Counts and word2vec learn "
        "from the whole corpus. TagLM's two separate language models get only the short training "
        "of the next section. For a fair comparison, ELMo is also shown from a biLM with that same "
        "short training."
    )
    named = paper.TASKS["tagging"]
    conditions = {
        "none": ("The tagger alone", ""),
        "counts": ("Counts: PPMI and SVD", ""),
        "word2vec": ("word2vec", f"{named.without} (SENNA vectors)"),
        "taglm": ("TagLM, short training", str(paper.TAGLM)),
        "short-elmo": ("ELMo, short training", ""),
        "top-output": ("The main biLM, used as in TagLM", ""),
        "elmo": ("ELMo", str(named.with_elmo)),
    }
    if not any(section.has("tagging", condition) for condition in ("counts", "word2vec", "taglm")):
        return
    scores = {condition: section.scores("tagging", condition) for condition in conditions}
    section.header = ["Representation", named.metric, f"Paper, {named.data}"]
    section.rows = [
        [label, mean_and_deviation(scores[c]), theirs] for c, (label, theirs) in conditions.items()
    ]
    for claim, higher, lower in [
        ("ELMo beats static vectors", "elmo", "word2vec"),
        ("ELMo beats TagLM, after equal training", "short-elmo", "taglm"),
        ("ELMo beats TagLM's method, with the same biLM", "elmo", "top-output"),
    ]:
        section.findings += welch_test(claim, scores[higher], scores[lower])
