"""Every use of rich's undocumented API. The contract test is test_rich_adapter.py."""

from rich.cells import cell_len
from rich.color import Color, ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style


def get_cell_count(text: str) -> int:
    """Return the number of terminal cells that the printable `text` occupies."""
    return cell_len(text)


def get_color_system(console: Console) -> ColorSystem | None:
    """Return the color system of `console`, or None if it has no color or NO_COLOR is set."""
    return None if console.no_color else COLOR_SYSTEMS.get(console.color_system or "")


def get_style_sequence(definition: str, color_system: ColorSystem | None) -> str:
    """Return the escape sequence for a style `definition`; colorless if `color_system` is None."""
    style = Style.parse(definition)
    if color_system is None:
        style = style.without_color
    # A Style caches the codes of the first color system that renders it, so render a copy.
    rendered = style.copy().render("\0", color_system=color_system or ColorSystem.STANDARD)
    return rendered.partition("\0")[0]


def get_color_parameters(rgb: list[int], color_system: ColorSystem) -> tuple[str, str]:
    """Return the foreground and background SGR parameters nearest to `rgb` in `color_system`."""
    color = Color.from_rgb(*rgb).downgrade(color_system)
    return ";".join(color.get_ansi_codes(True)), ";".join(color.get_ansi_codes(False))
