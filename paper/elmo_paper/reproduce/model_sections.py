"""The report on the language models themselves: section 5.3 of the paper, and the variants."""

import itertools
import math
import statistics

from elmo_paper.analysis.neighbours import excerpt, source_of
from elmo_paper.analysis.sense_picture import draw_senses
from elmo_paper.reproduce import paper
from elmo_paper.reproduce.experiments import SENTENCE, WORD
from elmo_paper.reproduce.section import ReportSection
from elmo_paper.reproduce.significance import proportions_test


def probes(section: ReportSection) -> None:
    section.title = "What each layer knows"
    section.text = (
        "Parts of speech are predicted by a linear classifier, and the baseline is each word's "
        "most frequent tag. Word senses are predicted by the nearest centroid, and the baseline is "
        "WordNet's first sense."
    )
    for kind, title, theirs in [
        ("pos", "Parts of speech, accuracy", "Paper, Penn Treebank"),
        ("senses", "Word senses, F1", "Paper"),
    ]:
        if scores := section.output(f"probe.{kind}"):
            ours = [f"{score:.1f}" for score in (scores["baseline"], *scores["layers"])]
            figures = itertools.chain(paper.PROBES[kind], itertools.repeat(None))
            section.header = ["Probe", "Baseline", *(f"Layer {n}" for n in range(len(ours) - 1))]
            section.rows += [[title, *ours], [theirs, *(str(next(figures) or "") for _ in ours)]]
    if (pos := section.output("probe.pos")) and len(pos["layers"]) > 2:
        claim = "The first LSTM layer knows parts of speech better than the top one"
        first, top = pos["layers"][1], pos["layers"][-1]
        section.findings.append(proportions_test(claim, first, top, pos["test_tokens"]))
    if (senses := section.output("probe.senses")) and len(senses["layers"]) > 2:
        for rival, score in [
            ("the first LSTM layer", senses["layers"][1]),
            ("WordNet's first sense", senses["baseline"]),
        ]:
            claim, top = f"The top layer tells senses better than {rival}", senses["layers"][-1]
            section.findings.append(proportions_test(claim, top, score, senses["test_instances"]))


def neighbours(section: ReportSection) -> None:
    section.title = f"The neighbours of “{WORD}”"
    if found := section.output("neighbours"):
        words = ", ".join(near["word"] for near in found["words"])
        section.text = f"Out of context: {words}. In “{SENTENCE}”, these uses, with their cosines:"
        section.uses = [
            (f"{use['cosine']:.2f}", *excerpt(use["tokens"], use["position"], 60), source_of(use))
            for use in found["uses"]
        ]
        section.figure = draw_senses(found["senses"])


def language_models(section: ReportSection) -> None:
    section.title = "Language models at an equal, short budget"
    compared = section.output("lm.compared")
    if not compared:
        return
    section.text = (
        f"Each reads the same {compared['train_tokens']:,} tokens once and predicts the same "
        f"{compared['words']:,} words. Perplexity is on {compared['test_tokens']:,} held-out "
        f"tokens. The paper's biLM reaches {paper.PERPLEXITY} after ten passes over a billion "
        "words. Speeds are in tokens a second, with nothing else running; that of training "
        "includes its start-up. Parameters leave out the softmax. The n-gram model is NLTK's, in "
        "pure Python, so a compiled one would be far faster."
    )
    section.header = ["Model", "Parameters", "Perplexity", "Training", "Scoring", "Embedding"]
    ngram = compared["ngram"]
    speeds = [f"{ngram[key]:,.0f}" for key in ("train_tokens_per_second", "tokens_per_second")]
    section.rows = [["Kneser-Ney trigrams", "", f"{ngram['perplexity']:.0f}", *speeds, ""]]
    for name, model in compared["bilms"].items():
        section.output(f"lm.{name}")
        run = section.sources.get(f"lm.{name}")
        training = compared["train_tokens"] / run.seconds if run else math.nan
        embedding = statistics.median(model["embedded_per_second"])
        speeds = [f"{speed:,.0f}" for speed in (training, model["tokens_per_second"], embedding)]
        section.rows.append(
            [name, f"{model['parameters']:,}", f"{model['perplexity']:.0f}", *speeds]
        )
