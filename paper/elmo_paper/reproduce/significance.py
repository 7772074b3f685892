"""Significance tests of the paper's claims."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


class Finding(NamedTuple):
    """The paper claims that `difference` is above zero."""

    claim: str
    difference: float
    margin: float  # Half of the confidence interval.

    @property
    def verdict(self) -> str:
        if abs(self.difference) <= self.margin:
            return "within noise"
        return "confirmed" if self.difference > 0 else "not confirmed"

    @property
    def evidence(self) -> str:
        margin = f"± {self.margin:.1f}" if math.isfinite(self.margin) else "(one seed)"
        return f"{self.difference:+.1f} {margin}"


def welch_test(claim: str, higher: Sequence[float], lower: Sequence[float]) -> list[Finding]:
    """Compares two sets of seeds. Without runs on both sides there is no finding."""
    if not higher or not lower:
        return []
    difference = float(np.mean(higher) - np.mean(lower))
    if min(len(higher), len(lower)) < 2:
        return [Finding(claim, difference, math.inf)]
    errors = [(np.var(side, ddof=1) / len(side), len(side) - 1) for side in (higher, lower)]
    variance = sum(error for error, _ in errors)
    freedom = variance**2 / sum(error**2 / count for error, count in errors) if variance else 1
    margin = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * math.sqrt(variance)
    return [Finding(claim, difference, float(margin))]


def proportions_test(claim: str, higher: float, lower: float, examples: int) -> Finding:
    """Two percentages of one test set, treated as independent, which overstates the noise."""
    variance = sum(share * (100 - share) for share in (higher, lower)) / examples
    margin = stats.norm.ppf((1 + CONFIDENCE) / 2) * math.sqrt(variance)
    return Finding(claim, higher - lower, float(margin))
