"""Cell styles and their escape sequences. Color never carries information on its own."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache

from rich.color import ColorSystem

from eefstream.arrays import Array
from eefstream.ui.colormap import compute_colormap
from eefstream.ui.terminal.rich_adapter import get_color_parameters, get_style_sequence

HEATMAP_LEVEL_COUNT = 32


class Style(IntEnum):
    """The style code of a cell. Higher codes come from `get_heatmap_styles`."""

    PLAIN = 0
    DIM = auto()
    BOLD = auto()
    ACCENT = auto()
    BOLD_ACCENT = auto()
    SECONDARY = auto()
    WARNING = auto()
    ALARM = auto()
    SELECTED = auto()
    OK_BADGE = auto()
    WARNING_BADGE = auto()
    ALARM_BADGE = auto()
    INFO_BADGE = auto()


# Named colors follow the terminal's theme, so they suit light and dark backgrounds.
_DEFINITIONS = {
    Style.PLAIN: "none",
    Style.DIM: "dim",
    Style.BOLD: "bold",
    Style.ACCENT: "cyan",
    Style.BOLD_ACCENT: "bold cyan",
    Style.SECONDARY: "blue",
    Style.WARNING: "yellow",
    Style.ALARM: "bold red",
    Style.SELECTED: "reverse",
    Style.OK_BADGE: "bold reverse green",
    Style.WARNING_BADGE: "bold reverse yellow",
    Style.ALARM_BADGE: "bold reverse red",
    Style.INFO_BADGE: "bold reverse cyan",
}
_ASCII_TRANSLATION = str.maketrans(
    "▁▂▃▄▅▆▇█░▒▓─━│┃┤┬┴├┼┏┓┗┛┄╱▲△◆●►▼·×→←↑↓…µ÷■\0",
    "_..::|##.:%-=|||++++++++-/!^*o>v.x><^v~u/#?",
)


def get_heatmap_styles(upper_levels: Array, lower_levels: Array) -> Array:
    """Return the style codes that color the two halves of cells. Levels count from 0."""
    return len(Style) + HEATMAP_LEVEL_COUNT * upper_levels + lower_levels


@dataclass(frozen=True)
class TerminalCapabilities:
    """The colors and the characters that a terminal supports."""

    color_system: ColorSystem | None = ColorSystem.TRUECOLOR
    has_unicode: bool = True

    @property
    def has_heatmap_colors(self) -> bool:
        """Whether heatmaps are drawn in color. Otherwise they use shade characters."""
        has_colors = self.color_system in (ColorSystem.TRUECOLOR, ColorSystem.EIGHT_BIT)
        return self.has_unicode and has_colors

    @property
    def pixels_per_row(self) -> int:
        """The number of heatmap rows in one row of cells."""
        return 2 if self.has_heatmap_colors else 1

    def convert_text(self, text: str) -> str:
        """Return `text` in characters that the terminal supports, with the same width."""
        if self.has_unicode:
            return text.replace("\0", "")
        return text.translate(_ASCII_TRANSLATION).encode("ascii", "replace").decode()

    def encode_row(self, chars: Array, styles: Array) -> str:
        """Return a canvas row with escape sequences, without a rich Segment for each run."""
        text = chars.tobytes().decode("utf-32-le")
        sequences = _build_escape_sequences(self.color_system)
        starts = [0, *((styles[1:] != styles[:-1]).nonzero()[0] + 1).tolist()]
        runs = zip(styles[starts].tolist(), starts, [*starts[1:], len(text)], strict=True)
        parts = [sequences[style] + text[start:end] for style, start, end in runs]
        return self.convert_text("".join(parts))


@cache
def _build_escape_sequences(color_system: ColorSystem | None) -> list[str]:
    """Return the escape sequence of every style code."""
    named = ["\x1b[0m" + get_style_sequence(_DEFINITIONS[style], color_system) for style in Style]
    colors = [
        get_color_parameters(rgb, color_system or ColorSystem.STANDARD)
        for rgb in compute_colormap(HEATMAP_LEVEL_COUNT).tolist()
    ]
    return named + [f"\x1b[0;{upper};{lower}m" for upper, _ in colors for _, lower in colors]
