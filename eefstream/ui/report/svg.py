"""SVG elements for the report's charts. Coordinates are in pixels."""

import base64
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.ui.colormap import compute_colormap

PLOT_LEFT, PLOT_WIDTH = 70, 1024
_LOG_SCORE_RANGE = -1, 3
_COLOR_COUNT = 48
_COLORMAP = compute_colormap(_COLOR_COUNT)


class Rectangle(NamedTuple):
    """By default it spans the width of the plots."""

    top: int
    height: int
    left: float = PLOT_LEFT
    width: float = PLOT_WIDTH

    @property
    def bottom(self) -> int:
        """The y coordinate of the lower edge."""
        return self.top + self.height

    @property
    def attributes(self) -> str:
        """The position and the size, as SVG attributes."""
        return f'x="{self.left:.1f}" y="{self.top}" width="{self.width:.1f}" height="{self.height}"'


def render_figure(parts: Iterable[str], last_panel: Rectangle) -> str:
    """Return an SVG element that contains `parts`, with space for an axis below `last_panel`."""
    size = f"{PLOT_LEFT + PLOT_WIDTH + 20} {last_panel.bottom + 26}"
    return f'<svg viewBox="0 0 {size}" role="img">{"".join(parts)}</svg>'


def _encode_png_chunk(tagged_data: bytes) -> bytes:
    length, checksum = len(tagged_data) - 4, zlib.crc32(tagged_data)
    return struct.pack(">I", length) + tagged_data + struct.pack(">I", checksum)


def _encode_png_url(color_indexes: Array, palette: Array) -> str:
    height, width = color_indexes.shape
    scanlines = np.pad(color_indexes.astype(np.uint8), ((0, 0), (1, 0)))  # filter type 0
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),  # 8-bit palette
        b"PLTE\0\0\0" + palette.tobytes(),
        b"tRNS\0",
        b"IDAT" + zlib.compress(scanlines.tobytes()),
        b"IEND",
    ]
    content = b"\x89PNG\r\n\x1a\n" + b"".join(map(_encode_png_chunk, chunks))
    return "data:image/png;base64," + base64.b64encode(content).decode()


def render_image(color_indexes: Array, area: Rectangle, palette: Array = _COLORMAP) -> str:
    """Return an image that fills `area`. Index 0 is transparent, and 1 is `palette[0]`."""
    url = _encode_png_url(color_indexes, palette)
    return f'<image {area.attributes} preserveAspectRatio="none" href="{url}"/>'


def render_label(x: float, y: float, escaped_text: str, css_class: str = "") -> str:
    """Return a text element. The caller must escape `escaped_text`."""
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{css_class}">{escaped_text}</text>'


def render_panel(area: Rectangle, title: str, ticks: Iterable[tuple[float, str]]) -> Iterator[str]:
    """Yield a frame with `title`. Each of `ticks` is a fraction of the height and a label."""
    left, width = area.left, area.width
    yield render_label(left, area.top - 8, title, "title")
    yield f'<rect class="frame" x="{left}" y="{area.top}" width="{width}" height="{area.height}"/>'
    for fraction, label in ticks:
        y = area.top + area.height * (1 - fraction)
        yield f'<path class="grid" d="M{left - 4} {y:.0f}h{width + 4}"/>'
        yield render_label(left - 8, y + 4, label, "end")


def render_step_line(edges: Floats, fractions: Floats, area: Rectangle, css_class: str) -> str:
    """Return steps between x coordinates `edges`, at `fractions` of the height. NaN is a break."""
    xs = edges.round(1).tolist()
    ys = (area.top + area.height * (1 - np.clip(fractions, 0, 1))).round(1).tolist()
    commands, previous_y = list[str](), math.nan
    for left, right, y in zip(xs, xs[1:], ys, strict=False):
        if y == previous_y:
            commands[-1] = f"H{right:g}"
        elif not math.isnan(y):
            commands.append(f"M{left:g} {y:g}" if math.isnan(previous_y) else f"V{y:g}")
            commands.append(f"H{right:g}")
        previous_y = y
    return f'<path class="{css_class}" d="{"".join(commands)}"/>'


def render_scores(edges: Floats, scores: Floats, area: Rectangle) -> Iterator[str]:
    """Yield a panel at `area` with `scores` between x coordinates `edges`, on a log axis."""
    low, high = _LOG_SCORE_RANGE
    ticks = (((k - low) / (high - low), f"×{10.0**k:g}") for k in range(low, high + 1))
    yield from render_panel(area, "Score ÷ threshold", ticks)
    fractions = (np.log10(np.maximum(scores, 1e-9)) - low) / (high - low)
    yield render_step_line(edges, fractions, area, "score")
    threshold = np.array([-low / (high - low)])
    yield render_step_line(edges[[0, -1]], threshold, area, "threshold")


def compute_color_indexes(levels: Array, low: float, high: float) -> Array:
    """Map `levels` from `low` to `high` onto the colormap. NaN becomes transparent."""
    indexes = 1 + (levels - float(low)) * _COLOR_COUNT / (high - low)
    return np.nan_to_num(np.clip(indexes, 1, _COLOR_COUNT))


def render_legend(low_db: float, high_db: float) -> Iterator[str]:
    """Yield the color scale from `low_db` to `high_db`, at the top right."""
    right = PLOT_LEFT + PLOT_WIDTH
    yield render_label(right - 176, 16, f"{low_db:.0f}", "end")
    area = Rectangle(top=7, height=10, left=right - 170, width=110)
    yield render_image(np.arange(1, _COLOR_COUNT + 1)[None], area)
    yield render_label(right, 16, f"{high_db:.0f} dB", "end")
