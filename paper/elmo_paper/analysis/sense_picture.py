"""Draws what `cluster_senses` found."""

import re
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from elmo_paper.analysis.neighbours import Use, excerpt, printable
from elmo_paper.analysis.sense_clusters import Senses
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.outputs.checks import OutputKind

_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b88600", "#3d9bd1", "#6a3d9a", "#555555"
_MARKERS = "os^DvPX<"  # For readers who cannot tell the colours apart.
_CJK_FONTS = "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei"
_TITLE_END, _CREATOR = "clustered by their vectors", "elmo-tf neighbours"


def draw_senses(senses: Senses, corpora: Sequence[str] = ()) -> Figure:
    """The uses on the left; each cluster's typical phrases and examples on the right.

    With the names of `corpora`, each cluster is the uses from one of them.
    """
    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    # Corpus text stays text: a "$" starts no formula.
    plain: dict[str, Any] = {"parse_math": False, "usetex": False, "family": fonts}
    points, cluster = np.array(senses["points"]), np.array(senses["cluster"])
    figure = Figure(figsize=(10, max(5, len(senses["labels"]))), dpi=150, facecolor="white")
    plot = figure.add_axes((0.02, 0.03, 0.42, 0.85))
    legend = figure.add_axes((0.46, 0.03, 0.53, 0.85))
    plot.set_axis_off()
    legend.set_axis_off()
    grouping = "in two corpora" if corpora else _TITLE_END
    title = f"{len(points):,} uses of “{printable(senses['word'])[:40]}”, {grouping}"
    figure.text(0.03, 0.93, title, size=14, weight="bold", **plain)
    halo = [patheffects.withStroke(linewidth=4, foreground="white")]
    for index, label in enumerate(senses["labels"]):
        colour, members = _COLOURS[index], points[cluster == index]
        xs, ys = members.T
        plot.scatter(xs, ys, s=18, c=colour, marker=_MARKERS[index], alpha=0.7, linewidths=0)
        x, y = float(np.median(xs)), float(np.median(ys))
        name = printable(corpora[index])[-24:] if corpora else str(index + 1)
        if not corpora:  # Corpora mostly overlap, and so would their names.
            plot.text(x, y, name, size=15, weight="bold", ha="center", path_effects=halo)
        height = 1 - (index + 0.3) / len(senses["labels"])
        phrases = printable(", ".join(label["phrases"]))[:48]
        sign = f"{'●■'[index]} {name}:" if corpora else name
        heading = f"{sign}  {phrases or 'no typical phrase'}  ({len(members):,})"
        top = legend.text(0, height, heading, size=11.5, weight="bold", color=colour, **plain)
        for line, use in enumerate(label["examples"], 1):
            _write_example(legend, top, line, use, plain)
    return figure


def _write_example(legend: Axes, heading: Text, line: int, use: Use, plain: dict[str, Any]) -> None:
    """Each part is placed by the one before it, since one text cannot mix weights without maths."""
    before, word, after = excerpt(use["tokens"], use["position"], 33)
    style = {"size": 10, "va": "bottom", "textcoords": "offset points", **plain}
    last = legend.annotate(before, (0, 0), (16, -15 * line), heading, **style)
    for text, weight in (word, "bold"), (after, "normal"):
        last = legend.annotate(text, (1, 0), (3, 0), last, weight=weight, **style)


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(
            f"The name {path} does not say what to draw. End it in .png, .svg or .pdf."
        )
    return path.suffix.lower()[1:]


def save_picture(figure: Figure, path: Path) -> None:
    with replacing(path) as partial, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # matplotlib warns of each missing glyph.
        metadata = {"Creator": _CREATOR}
        figure.savefig(partial, format=picture_format(path), bbox_inches="tight", metadata=metadata)
    if any("missing from font" in str(warning.message) for warning in caught):
        advice = f"For Chinese, Japanese and Korean, install {_CJK_FONTS[0]}."
        warnings.warn(f"Some characters in {path} have no font. {advice}", ElmoWarning, 2)


def _is_picture_of_senses(path: Path) -> bool:
    """Early pictures name no creator. They are known by their title or, as pixels, their layout."""
    with path.open("rb") as file:
        content = file.read(2**22)
    if content.startswith(b"\x89PNG"):
        with Image.open(path) as image:
            return (
                image.info.get("Creator") == _CREATOR
                or (
                    image.info["Software"].startswith("Matplotlib")
                    and round(image.info["dpi"][0]) == 150
                    and image.width >= 1485
                    and image.height in (727, 862, 997, 1132)  # For up to five clusters, and more.
                    and bytes.fromhex(_COLOURS[0][1:]) in image.tobytes()
                )
            )
    # A document that includes a picture has its title too, but does not begin as matplotlib's do.
    if content.startswith(b"%PDF-1.4\n%\xac\xdc \xab\xba\n") and b"/Count 1 " in content:
        page = zlib.decompressobj().decompress(content.partition(b"stream\n")[2], 2**24)
        content += b"".join(re.findall(rb"\(([^()]*)\)", page))
    elif not re.match(rb"<\?xml .*\n<!DOCTYPE svg ", content):
        return False
    return _CREATOR.encode() in content or _TITLE_END.encode() in content


PICTURE = OutputKind("neighbours", _is_picture_of_senses)
