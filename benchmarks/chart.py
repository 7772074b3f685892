"""The README's chart."""

from pathlib import Path

from matplotlib.figure import Figure

COLOURS = "#9aa0a6", "#1a5fb4", "#99c1f1"


def draw(speeds: dict[str, dict[str, float]], architecture: str, path: Path) -> None:
    """`speeds` has each workload's tokens a second by contender, the peer first."""
    figure = Figure(figsize=(9, 1.8), layout="constrained")
    panels = figure.subplots(1, len(speeds), sharey=True)
    for axes, (title, rates) in zip(panels, speeds.items(), strict=True):
        values = list(rates.values())
        bars = axes.barh(list(rates), values, color=COLOURS)
        axes.bar_label(bars, [f"{rate:,.0f}" for rate in values], padding=3)
        axes.set(xlim=(0, 1.25 * max(values)), xticks=[])
        axes.set_title(title, loc="left", fontsize=10)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle(f"Tokens a second, {architecture} architecture", fontsize=11)
    figure.savefig(path, dpi=120)
