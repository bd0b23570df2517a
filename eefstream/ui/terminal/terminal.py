"""The terminal device: its modes, its keyboard, and writes that never block the tracker."""

import locale
import os
import queue
import re
import sys
import termios
import threading
import tty
from contextlib import suppress

import numpy as np
from rich.console import Console

from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.rich_adapter import get_color_system
from eefstream.ui.terminal.styles import TerminalCapabilities

_STDOUT_FD = 1
# Alternate screen, hidden cursor, and no auto-wrap in case a character is wider than expected.
_ENTER_SEQUENCE = "\x1b[?1049h\x1b[?25l\x1b[?7l"
_LEAVE_SEQUENCE = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
_KEY_PATTERN = re.compile(r"\x1b[\[O][\d;]*[@-~]|.", re.DOTALL)
_KEY_BY_SEQUENCE_SUFFIX = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "H": "home",
    "F": "end",
    "Z": "back tab",
    "1~": "home",
    "4~": "end",
    "5~": "page up",
    "6~": "page down",
}
_KEY_BY_CONTROL_CHARACTER = {"\t": "tab", "\n": "enter", "\r": "enter", "\x1b": "escape"}


def _detect_capabilities(console: Console) -> TerminalCapabilities:
    # Python coerces the C locale to UTF-8, which the terminal may not support.
    is_c_locale = (os.environ.get("LC_ALL") or os.environ.get("LANG")) in ("C", "POSIX")
    encodings = locale.getencoding(), sys.stdout.encoding
    has_unicode = not is_c_locale and all("utf" in encoding.lower() for encoding in encodings)
    return TerminalCapabilities(get_color_system(console), has_unicode)


def _open_keyboard() -> int:
    """Return a file descriptor that reads from the terminal on stdout."""
    try:
        # kqueue, the selector on macOS, rejects /dev/tty but accepts the device's own path.
        return os.open(os.ttyname(_STDOUT_FD), os.O_RDONLY | os.O_NOCTTY)
    except OSError:  # after su, the device belongs to another user
        return os.dup(_STDOUT_FD)


class Terminal:
    """The terminal on stdout. Keys are read from it too, because stdin may carry samples."""

    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.capabilities = _detect_capabilities(self.console)
        self.keyboard_fd = _open_keyboard()
        self._original_modes = termios.tcgetattr(self.keyboard_fd)
        self._displayed_canvas: Canvas | None = None
        self._write_queue: queue.SimpleQueue[tuple[str, threading.Event]] = queue.SimpleQueue()
        self._last_write_done = threading.Event()
        self._last_write_done.set()
        threading.Thread(target=self._run_writer, daemon=True).start()

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, in cells."""
        with suppress(OSError):
            width, height = os.get_terminal_size(_STDOUT_FD)
            return width or 80, height or 24
        return 80, 24

    def wait_for_writes(self, timeout: float | None) -> bool:
        """Return whether all queued text was written within `timeout` seconds."""
        return self._last_write_done.wait(timeout)

    def enable_cbreak_mode(self) -> None:
        """Deliver each key immediately, without echo."""
        tty.setcbreak(self.keyboard_fd, termios.TCSANOW)

    def read_keys(self) -> list[str]:
        """Return the pending keys. Raise EOFError if the terminal has closed."""
        with suppress(OSError):
            text = os.read(self.keyboard_fd, 1024).decode(errors="replace")
            if keys := _KEY_PATTERN.findall(text):
                return [
                    _KEY_BY_SEQUENCE_SUFFIX.get(key[2:]) or _KEY_BY_CONTROL_CHARACTER.get(key, key)
                    for key in keys
                ]
        raise EOFError

    def show_canvas(self, canvas: Canvas, is_full_redraw: bool = False) -> None:
        """Write the rows of `canvas` that have changed, or all if `is_full_redraw`."""
        previous, is_changed = self._displayed_canvas, np.ones(canvas.height, bool)
        if previous and previous.chars.shape == canvas.chars.shape and not is_full_redraw:
            differences = (previous.chars != canvas.chars) | (previous.styles != canvas.styles)
            is_changed = differences.any(axis=1)
        parts = [] if previous else [_ENTER_SEQUENCE]
        for row in np.flatnonzero(is_changed):
            text = self.capabilities.encode_row(canvas.chars[row], canvas.styles[row])
            parts.append(f"\x1b[{row + 1}H{text}")
        self.write_text("".join(parts))
        self._displayed_canvas = canvas

    def restore_modes(self) -> None:
        """Restore the original terminal modes, and leave the alternate screen."""
        with suppress(termios.error):
            termios.tcsetattr(self.keyboard_fd, termios.TCSANOW, self._original_modes)
        if self._displayed_canvas:
            self.write_text(_LEAVE_SEQUENCE)
        self._displayed_canvas = None

    def write_text(self, text: str) -> None:
        """Queue `text` for the writer thread."""
        self._last_write_done = threading.Event()
        self._write_queue.put((text, self._last_write_done))

    def _run_writer(self) -> None:
        while True:
            text, done = self._write_queue.get()
            with suppress(OSError), open(_STDOUT_FD, "wb", closefd=False) as stdout:
                stdout.write(text.encode(errors="replace"))
            done.set()
