"""A part of the report, which remembers the results that its numbers come from."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from elmo_paper.reproduce.results import Result
from elmo_paper.reproduce.significance import Finding


@dataclasses.dataclass
class ReportSection:
    results: dict[str, Result]
    title: str = ""
    text: str = ""
    header: list[str] = dataclasses.field(default_factory=list)
    rows: list[list[str]] = dataclasses.field(default_factory=list)
    figure: Figure | None = None
    uses: list[tuple[str, ...]] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    sources: dict[str, Result] = dataclasses.field(default_factory=dict)

    def output(self, name: str) -> dict[str, Any]:
        """Empty if that experiment has not been run."""
        if name not in self.results:
            return {}
        self.sources[name] = self.results[name]
        return self.results[name].output

    def runs(self, task: str, condition: str) -> list[dict[str, Any]]:
        seeded = re.compile(re.escape(f"{task}.{condition}.") + r"\d+")
        return [self.output(name) for name in self.results if seeded.fullmatch(name)]

    def scores(self, task: str, condition: str) -> list[float]:
        return [run["test"]["score"] for run in self.runs(task, condition)]

    def has(self, task: str, condition: str) -> bool:
        return any(name.startswith(f"{task}.{condition}") for name in self.results)


def mean_and_deviation(scores: Sequence[float]) -> str:
    """The mean and the standard deviation."""
    if len(scores) < 2:
        return f"{scores[0]:.1f}" if scores else ""
    return f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
