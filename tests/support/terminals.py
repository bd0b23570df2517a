"""eefstream on a pseudo-terminal, read back through an independent terminal emulator."""

import os
import pty
import select
import subprocess
import termios
import time

import pyte

from tests.support.commands import EEFSTREAM

ENTER_ALTERNATE_SCREEN, LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


class TerminalCommand:
    def __init__(self, *arguments, size=(80, 24), stdin=None, command=EEFSTREAM, **env):
        self._master, self._tty = pty.openpty()
        self.screen, self.raw = pyte.Screen(*size), bytearray()
        self._stream = pyte.ByteStream(self.screen)
        termios.tcsetwinsize(self._tty, size[::-1])
        self._modes = termios.tcgetattr(self._tty)
        default_env = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8"}
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdin=stdin or self._tty,
            stdout=self._tty,
            stderr=self._tty,
            env=os.environ | default_env | {"NO_COLOR": ""} | env,
            start_new_session=True,
            # Opening the terminal makes it the controlling terminal of the new session.
            preexec_fn=lambda: os.close(os.open(os.ttyname(1), os.O_RDWR)),
        )

    def read_screen(self, seconds=0.02):
        """Feed the output of the next `seconds` to the emulator, and return the screen's text."""
        end = time.monotonic() + seconds
        while select.select([self._master], [], [], max(end - time.monotonic(), 0))[0]:
            data = os.read(self._master, 2**20)
            self.raw += data
            self._stream.feed(data.replace(LEAVE_ALTERNATE_SCREEN, b"\x1b[2J\x1b[H"))
            if time.monotonic() > end:
                break
        return "\n".join(self.screen.display)

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text not in (screen_text := self.read_screen()):
            assert time.monotonic() < deadline, screen_text
        return screen_text

    def press_keys(self, keys):
        os.write(self._master, keys.encode())

    def resize_screen(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self._tty, (rows, columns))

    def wait_for_exit(self):
        """Return the exit status, and assert that the terminal state is restored."""
        deadline = time.monotonic() + 60
        while self.process.poll() is None:
            assert time.monotonic() < deadline, self.read_screen()
            self.read_screen()
        self.read_screen(0.2)
        assert termios.tcgetattr(self._master) == self._modes
        assert self.raw.count(ENTER_ALTERNATE_SCREEN) == self.raw.count(LEAVE_ALTERNATE_SCREEN)
        assert not self.screen.cursor.hidden
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._tty)
