"""Draws what `cluster_senses` found."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import font_manager, patheffects
from matplotlib.figure import Figure

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.formats.atomic import replacing
from elmo_training.analysis.neighbours import excerpt, printable
from elmo_training.analysis.sense_clusters import Senses

_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b88600", "#3d9bd1", "#6a3d9a", "#555555"
_MARKERS = "os^DvPX<"  # For readers who cannot tell the colours apart.
_CJK_FONTS = "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei"


def draw_senses(senses: Senses) -> Figure:
    """The uses on the left, and each cluster's context words and central example on the right."""
    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    plain = {"parse_math": False, "usetex": False, "family": fonts}  # A "$" is only a "$".
    points, cluster = np.array(senses["points"]), np.array(senses["cluster"])
    figure = Figure(figsize=(10, 4.6), dpi=150, facecolor="white")
    plane, key = (
        figure.add_axes((0.02, 0.03, 0.42, 0.85)),
        figure.add_axes((0.46, 0.03, 0.53, 0.85)),
    )
    plane.set_axis_off()
    key.set_axis_off()
    title = (
        f"{len(points):,} uses of “{printable(senses['word'])[:40]}”, clustered by their vectors"
    )
    figure.text(0.03, 0.93, title, size=14, weight="bold", **plain)
    halo = [patheffects.withStroke(linewidth=4, foreground="white")]
    for index, label in enumerate(senses["labels"]):
        colour, members = _COLOURS[index], points[cluster == index]
        plane.scatter(*members.T, s=18, c=colour, marker=_MARKERS[index], alpha=0.7, linewidths=0)
        x, y = np.median(members, axis=0)
        plane.text(x, y, str(index + 1), size=15, weight="bold", ha="center", path_effects=halo)
        height = 1 - (index + 0.5) / len(senses["labels"])
        words = printable(", ".join(label["words"]))[:44]
        heading = f"{index + 1}  {words or 'no typical words'}  ({len(members):,})"
        key.text(0, height + 0.008, heading, size=11, weight="bold", color=colour, **plain)
        before, word, after = excerpt(label["tokens"], label["position"], 31)
        last = key.text(0.035, height - 0.055, f"{before} ", size=9.5, va="bottom", **plain)
        for text, weight in (word, "bold"), (f" {after}", "normal"):
            last = key.annotate(
                text, (1, 0), xycoords=last, size=9.5, va="bottom", weight=weight, **plain
            )
    return figure


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(
            f"The name {path} does not say what to draw. End it in .png, .svg or .pdf."
        )
    return path.suffix.lower()[1:]


def save_picture(figure: Figure, path: Path) -> None:
    with replacing(path) as partial, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # matplotlib warns of each missing glyph.
        figure.savefig(partial, format=picture_format(path), bbox_inches="tight")
    if any("missing from font" in str(warning.message) for warning in caught):
        advice = f"For Chinese, Japanese and Korean, install {_CJK_FONTS[0]}."
        warnings.warn(f"Some characters in {path} have no font. {advice}", ElmoWarning, 2)
