"""The report's pictures, after figures 1 and 2 of the paper."""

import numpy as np
from matplotlib.figure import Figure

Curves = dict[str, dict[str, dict[float, list[float]]]]  # Task, line, share of the data: scores.


def learning_curves(curves: Curves) -> Figure:
    figure = Figure(figsize=(4.4 * len(curves), 3.4), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(curves), squeeze=False)[0]
    for panel, (title, lines) in zip(panels, curves.items(), strict=True):
        for (label, line), style in zip(lines.items(), ["C7s--", "C0o-"], strict=True):
            points = {share: scores for share, scores in line.items() if scores}
            means = [np.mean(scores) for scores in points.values()]
            spreads = [np.std(scores, ddof=min(1, len(scores) - 1)) for scores in points.values()]
            panel.errorbar(list(points), means, spreads, fmt=style, capsize=3, label=label)
        panel.set(title=title, xscale="log", xlabel="Share of the training data")
        panel.set_xticks(list(line), [f"{share:.0%}" for share in line])
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False)
    return figure


def heat_map(shares: dict[str, dict[str, np.ndarray]]) -> Figure:
    """`shares` has the percentage of each layer, by place and task."""
    shares = {place: tasks for place, tasks in shares.items() if tasks}
    widths = [len(tasks) for tasks in shares.values()]
    figure = Figure(figsize=(1.5 + 0.85 * sum(widths), 3), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(shares), sharey=True, squeeze=False, width_ratios=widths)[0]
    for panel, (place, tasks) in zip(panels, shares.items(), strict=True):
        grid = np.array(list(tasks.values())).T  # [layers, tasks]
        panel.imshow(grid, cmap="Blues", vmin=0, vmax=100, origin="lower", aspect="auto")
        for (layer, task), share in np.ndenumerate(grid):
            colour = "white" if share > 60 else "black"
            panel.text(task, layer, f"{share:.0f}", ha="center", va="center", color=colour)
        panel.set_title(f"At the {place}")
        panel.set_xticks(range(len(tasks)), tasks, rotation=30, ha="right")
        panel.set_yticks(range(len(grid)), ["Token", *(f"LSTM {n}" for n in range(1, len(grid)))])
    return figure
