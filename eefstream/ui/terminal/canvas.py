"""A grid of styled cells. Drawing is clipped to it, and control characters are escaped."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.text import escape_control_characters
from eefstream.ui.terminal.rich_adapter import get_cell_count
from eefstream.ui.terminal.styles import Style

Span = tuple[str, Style]

_BLOCK_BY_EIGHTHS = np.array([ord(char) for char in " ▁▂▃▄▅▆▇█"], np.uint32)


@lru_cache(maxsize=2048)
def _encode_cells(text: str) -> Array:
    """Return the code point of each cell of `text`. The second cell of a wide character is 0."""
    if not (text.isascii() and text.isprintable()):
        normalized = unicodedata.normalize("NFC", escape_control_characters(text))
        text = "".join((char + "\0")[: get_cell_count(char)] for char in normalized)
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def get_text_width(text: str) -> int:
    """Return the number of cells that `text` occupies on a canvas."""
    return len(_encode_cells(text))


def truncate_middle(text: str, width: int) -> str:
    """Shorten `text` to `width` cells in the middle, because topics differ at either end."""
    text = escape_control_characters(text)
    length = min(len(text), width)
    while get_text_width(text) > width and length > 2:
        length -= 1
        text = text[: length // 3] + "…" + text[-(length - length // 3) :]
    return text


class Canvas:
    """Code points and style codes, shaped (rows, columns). A slice shares its parent's cells."""

    def __init__(self, chars: Array, styles: Array) -> None:
        self.chars, self.styles = chars, styles
        self.height, self.width = chars.shape

    @classmethod
    def create_blank(cls, width: int, height: int) -> "Canvas":
        """Return a canvas of spaces."""
        shape = height, width
        return cls(np.full(shape, ord(" "), np.uint32), np.full(shape, Style.PLAIN, np.uint16))

    def __getitem__(self, area: slice | tuple[slice, slice]) -> "Canvas":
        return Canvas(self.chars[area], self.styles[area])

    def fill_cells(self, char: str, style: Style, index: Any = ...) -> None:
        """Set the cells at the NumPy `index`, by default all, to `char` in `style`."""
        self.chars[index], self.styles[index] = ord(char), int(style)

    def draw_text(self, row: int, column: int, text: str, style: Style = Style.PLAIN) -> int:
        """Draw `text`, truncated at the right edge, and return the column after it."""
        codes, max_width = _encode_cells(text), self.width - column
        if not (0 <= row < self.height and column >= 0 and max_width > 0):
            return column
        if len(codes) > max_width:
            splits_wide_character = max_width > 1 and codes[max_width - 1] == 0
            codes = np.append(codes[: max_width - 1], ord("…"))
            if splits_wide_character:
                codes[-2] = ord(" ")
        end = column + len(codes)
        self.chars[row, column:end], self.styles[row, column:end] = codes, int(style)
        return end

    def draw_text_right(self, row: int, text: str, style: Style = Style.PLAIN) -> int:
        """Draw `text` right-aligned, and return its first column."""
        column = max(self.width - get_text_width(text), 0)
        self.draw_text(row, column, text, style)
        return column

    def draw_spans(self, row: int, column: int, spans: Iterable[Span], spacing: int = 3) -> None:
        """Draw the first of `spans`, and each later one that fits, `spacing` cells apart."""
        for index, (text, style) in enumerate(span for span in spans if span[0]):
            if index == 0 or column + get_text_width(text) <= self.width:
                column = self.draw_text(row, column, text, style) + spacing

    def draw_bars(self, heights: Floats, styles: Array | Style) -> None:
        """Draw a vertical bar in each column. `heights` are in rows."""
        self.draw_blocks(heights - np.arange(self.height - 1, -1, -1)[:, None], styles)

    def draw_blocks(self, fractions: Floats, styles: Array | Style) -> None:
        """Fill each cell from the bottom, by its entry in `fractions`, shaped like the canvas."""
        eighths = np.clip(np.ceil(8 * fractions), 0, 8).astype(int)
        np.copyto(self.chars, _BLOCK_BY_EIGHTHS[eighths], where=eighths > 0)
        np.copyto(self.styles, styles, where=eighths > 0, casting="unsafe")

    def get_lines(self) -> list[str]:
        """Return the text of each row."""
        return [row.tobytes().decode("utf-32-le").replace("\0", "") for row in self.chars]
