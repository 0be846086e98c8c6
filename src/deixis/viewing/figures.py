"""An explanation as figures for a paper: one a segment."""

import base64
import io
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from PIL import Image

from deixis.core.files import replacing
from deixis.viewing.explain import Explanation

Segment = dict[str, Any]
_WIDTH, _ACROSS = 8.0, 6  # inches, and heat maps in a row
_MOST_MAPS = 30
# Users' text is no formula, and journals want fonts that are not Type 3.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}


def write_figures(explanation: Explanation, path: Path) -> None:
    """A PDF gets a page for each segment, and a PNG the first."""
    segments = explanation["segments"]
    with matplotlib.rc_context(_STYLE), replacing(path) as scratch:
        if path.suffix.lower() == ".png":
            _figure(explanation, segments[0]).savefig(scratch, format="png", dpi=200)
            return
        with PdfPages(scratch) as pages:
            for segment in segments:
                pages.savefig(_figure(explanation, segment), dpi=200)


def _figure(explanation: Explanation, segment: Segment) -> Figure:
    lines, picture = _caption(segment), None
    parts: list[tuple[float, Any]] = [(0.19 * len(lines) + 0.15, lambda part: _text(part, lines))]
    if segment.get("alignment"):
        parts.append((1.1 + min(0.2 * len(segment["words"]), 9), lambda part: _alignment(part, segment)))
    if segment["picture"] is not None:
        encoded = explanation["pictures"][segment["picture"]].partition(",")[2]
        picture = Image.open(io.BytesIO(base64.b64decode(encoded)))
        maps = _maps(segment)
        across = min(_ACROSS, max(len(maps) + 1, 3))
        height = math.ceil((len(maps) + 1) / across) * (
            _WIDTH / across * min(picture.height / picture.width, 1.5) + 0.25
        )
        parts.append((height, lambda part: _pictures(part, segment, picture, maps, across)))
    heights = [height for height, _ in parts]
    figure = Figure(figsize=(_WIDTH, sum(heights)), layout="constrained")
    for part, (_, draw) in zip(
        figure.subfigures(len(parts), 1, squeeze=False, height_ratios=heights)[:, 0], parts, strict=True
    ):
        draw(part)
    return figure


def _caption(segment: Segment) -> list[str]:
    def marked(words: Sequence[str], changed: Sequence[bool]) -> str:
        return " ".join(f"[{word}]" if is_changed else word for word, is_changed in zip(words, changed, strict=True))

    rows = [("Source", segment["text"]), ("With context", marked(segment["words"], segment["changed"]))]
    rows.append(("Without", marked(segment["alone"], segment["alone_changed"])))
    rows += [
        ("Reading", f"{one['word']}: {one['reading']}, {one['confidence']:.0%}, by the {one['chosen_by']}")
        for one in segment["readings"]
        if one["applied"]
    ]
    return [
        line
        for name, text in rows
        for line in textwrap.wrap(f"{name}: {text}", 115, subsequent_indent="    ", max_lines=8)
    ]


def _text(part: SubFigure, lines: list[str]) -> None:
    part.text(0.01, 0.93, "\n".join(lines), va="top", linespacing=1.45)


def _alignment(part: SubFigure, segment: Segment) -> None:
    bars = {
        title: segment[key]
        for key, title in (("share", "picture's share"), ("gain", "picture's gain, nats"))
        if segment.get(key)
    }
    matrix, *others = part.subplots(1, 1 + len(bars), squeeze=False, sharey=True, width_ratios=[4, *[1] * len(bars)])[0]
    weights, columns = np.array(segment["alignment"]), segment["source"]
    if earlier := segment.get("earlier"):
        before = np.array(earlier["weights"])
        weights, columns = np.hstack([before, weights * (1 - before.sum(1, keepdims=True))]), earlier["words"] + columns
        matrix.axvline(before.shape[1] - 0.5, color="black", linewidth=0.8)
    matrix.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    matrix.set_xticks(
        range(len(columns)), [word[:20] for word in columns], rotation=50, ha="right", rotation_mode="anchor"
    )
    matrix.set_yticks(range(len(weights)), [word[:24] for word in segment["words"]])
    for axes, (title, values) in zip(others, bars.items(), strict=True):
        axes.barh(range(len(values)), values, color="tab:orange")
        axes.set(xlabel=title, xlim=(0, 1) if "share" in title else None)
        axes.locator_params("x", nbins=2)


def _maps(segment: Segment) -> list[tuple[str, np.ndarray]]:
    if not segment.get("heat"):
        return []
    maps = np.array(segment["heat"]["maps"])
    # Occlusion is in nats, so words that hardly depend on the picture are left out.
    least = maps.max() / 20 if segment["heat"]["method"] == "occlusion" else 0
    each = [(word, one) for word, one in zip(segment["words"], maps, strict=True) if one.max() > least]
    return [(f"mean {segment['heat']['method']}", maps.mean(0)), *each[:_MOST_MAPS]]


def _pictures(
    part: SubFigure, segment: Segment, picture: Image.Image, maps: list[tuple[str, np.ndarray]], across: int
) -> None:
    first, *others = panels = part.subplots(math.ceil((len(maps) + 1) / across), across, squeeze=False).flatten()
    for axes in panels:
        axes.set_axis_off()
    first.imshow(picture)
    for region in segment["regions"]:
        _box(first, region, picture.size, " ".join(segment["source"][word] for word in region["words"]))
    # Attention always sums to one, so each map has its own scale. Occlusion's words share one.
    is_shared = bool(maps) and segment["heat"]["method"] == "occlusion"
    strongest = max(values.max() for _, values in maps) if is_shared else 0
    for number, (axes, (title, values)) in enumerate(zip(others, maps, strict=False)):
        most = max(values.max(), strongest if number else 0, 1e-9)
        left, top, right, bottom = np.array(segment["heat"]["extent"]) * np.tile(picture.size, 2)
        axes.imshow(picture.convert("L"), cmap="gray", alpha=0.8)
        glow = np.dstack([np.broadcast_to((1, 0.3, 0), (*values.shape, 3)), 0.8 * values / most])
        axes.imshow(glow, extent=(left, right, bottom, top), interpolation="bilinear")
        axes.set(title=title[:24], xlim=(0, picture.width), ylim=(picture.height, 0))


def _box(axes: Axes, region: dict[str, Any], size: tuple[int, int], words: str) -> None:
    left, top, right, bottom = np.array(region["box"]) * np.tile(size, 2)
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="yellow", linewidth=1.2))
    label = ": ".join(filter(None, [region["label"], words]))[:30]
    axes.text(left, top, label, fontsize=5, va="top", clip_on=True, bbox={"color": "yellow", "pad": 0.5})
