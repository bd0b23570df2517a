"""Render a screenshot of `eefstream demo` for the README. Needs the `test` and `bench` extras."""

import sys
from pathlib import Path

import matplotlib
import pyte
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.support.terminals import TerminalCommand

WIDTH, HEIGHT, PADDING = 10, 20, 12  # pixels
BACKGROUND, FOREGROUND = "#0d1117", "#d5dbe2"
NAMED_COLOURS = {"red": "#ff6b5e", "green": "#58c878", "brown": "#e8b84a", "cyan": "#4fc4d8"}
NAMED_COLOURS |= {"blue": "#4a7fd0", "white": "#7d8794"}
FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"
REGULAR, BOLD = (ImageFont.truetype(FONTS / f"DejaVuSansMono{w}.ttf", 16) for w in ("", "-Bold"))

pyte.graphics.FG_ANSI[2] = "white"  # pyte does not support "dim", so it is shown as a colour


def resolve_colour(name, default):
    return default if name == "default" else NAMED_COLOURS.get(name, f"#{name}")


def draw_cell(drawing, x, y, cell):
    foreground, background = (
        resolve_colour(cell.fg, FOREGROUND),
        resolve_colour(cell.bg, BACKGROUND),
    )
    foreground, background = (background, foreground) if cell.reverse else (foreground, background)

    def fill_rectangle(left, top, right, bottom, fill=foreground):
        drawing.rectangle((x + left, y + top, x + right - 1, y + bottom - 1), fill)

    # Terminals draw blocks themselves, so that they join.
    fill_rectangle(0, 0, WIDTH, HEIGHT, background)
    if cell.data == "▀":
        fill_rectangle(0, 0, WIDTH, HEIGHT // 2)
    elif cell.data and cell.data in "▁▂▃▄▅▆▇█":
        fill_rectangle(0, HEIGHT - HEIGHT * (ord(cell.data) - 0x2580) // 8, WIDTH, HEIGHT)
    else:
        is_line = "─" <= cell.data <= "╿"
        drawing.text((x, y), cell.data, foreground, BOLD if cell.bold and not is_line else REGULAR)


def render_image(screen):
    size = WIDTH * screen.columns + 2 * PADDING, HEIGHT * screen.lines + 2 * PADDING
    image = Image.new("RGB", size, BACKGROUND)
    drawing = ImageDraw.Draw(image)
    for row in range(screen.lines):
        for column in range(screen.columns):
            draw_cell(
                drawing,
                PADDING + WIDTH * column,
                PADDING + HEIGHT * row,
                screen.buffer[row][column],
            )
    return image


if __name__ == "__main__":
    with TerminalCommand("demo", size=(124, 38)) as terminal:
        terminal.wait_for("0:30 of")
        terminal.wait_for("0:50 of")
        terminal.read_screen(0.05)
        render_image(terminal.screen).quantize(256).save(ROOT / "docs/dashboard.png", optimize=True)
