"""The help page."""

import textwrap

from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.styles import Style

# Each term has a long and a short definition.
_TERMS = {
    "Model order": (
        "How many past samples it takes to predict the next. White noise is 0, and each "
        "resonance adds about 2. When it changes, the sound has changed in kind.",
        "past samples that predict the next; about 2 for each resonance.",
    ),
    "Score": (
        "How unlike its usual self the signal is. At ×1 it crosses the threshold and raises an "
        "alarm. The usual is learned as it goes.",
        "how unusual the signal is. ×1 raises an alarm.",
    ),
    "EEF": (
        "The rule that picks the order: it rewards a close fit and charges for each parameter. "
        "The bars show how far each order is behind the best.",
        "",
    ),
    "╱╱╱": ("No samples came. △ ALARMED stays until it is acknowledged.", ""),
}
_KEYS = [
    ("q", "quit"),
    ("space", "freeze, resume"),
    ("← →", "scroll in time"),
    ("+ -", "zoom in time"),
    ("a A", "acknowledge, all"),
    ("c", "accept as normal"),
    ("↑ ↓", "scroll a list"),
    ("tab", "next channel"),
    ("l", "list of streams"),
    ("enter", "open a stream"),
    ("s", "fit the dB scale"),
]


def draw_help_page(area: Canvas) -> None:
    """Draw the terms and the keys, with the long definitions if `area` is large enough."""
    width, is_large = min(area.width, 92), area.height >= 19 and area.width >= 76
    row = row_spacing = 1 if is_large else 0
    for term, (long_text, short_text) in _TERMS.items():
        lines = textwrap.wrap(long_text if is_large else short_text, max(width - 13, 1))
        if lines:
            area.draw_text(row, 0, term, Style.BOLD_ACCENT)
        for line in lines:
            area.draw_text(row, 13, line)
            row += 1
        row += row_spacing
    key_width = 13 if is_large else 6
    for index, (key, action) in enumerate(_KEYS):
        key_row, left = row + index // 2, index % 2 * min(width // 2, 36)
        area.draw_text(key_row, left, key, Style.BOLD)
        area.draw_text(key_row, left + key_width, action)
