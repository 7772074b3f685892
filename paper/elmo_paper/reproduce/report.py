"""One HTML file, with its pictures inside, from the stored results alone."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from elmo_paper.reproduce import model_sections, task_sections
from elmo_paper.reproduce.results import Result, read_results
from elmo_paper.reproduce.section import ReportSection
from elmo_paper.reproduce.significance import CONFIDENCE
from elmo_tf.files.atomic import replacing
from elmo_tf.outputs.checks import OutputKind

_SECTIONS = (
    task_sections.six_tasks,
    task_sections.layers,
    task_sections.places,
    model_sections.probes,
    model_sections.neighbours,
    task_sections.data_needed,
    task_sections.layer_weights,
    task_sections.methods,
    model_sections.language_models,
)


def sections_of(results: dict[str, Result]) -> list[ReportSection]:
    sections = [ReportSection(results) for _ in _SECTIONS]
    for write, section in zip(_SECTIONS, sections, strict=True):
        write(section)
    return sections


def checked_report(folder: Path, overwrite: bool) -> Path:
    def is_report(path: Path) -> bool:
        page = path.read_text("utf-8")
        return "<title>ELMo, reproduced</title>" in page and '<h2 id="results">' in page

    return OutputKind("reproduce", is_report).checked(folder / "report.html", (), overwrite)


def write_report(folder: Path, overwrite: bool = False) -> Path:
    results, target = read_results(folder), checked_report(folder, overwrite)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").render(
        sections=sections_of(results), results=results, confidence=CONFIDENCE, png=_png
    )
    with replacing(target) as partial:
        partial.write_text(page, "utf-8")
    return target


def _png(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", bbox_inches="tight")
    return base64.b64encode(content.getvalue()).decode()
