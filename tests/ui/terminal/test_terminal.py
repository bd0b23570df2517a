import sys

import pytest

from tests.support.terminals import TerminalCommand

# Like kqueue on macOS, this selector rejects a descriptor of /dev/tty.
KQUEUE_SIMULATION = """
import errno, os, selectors

class Selector(selectors.DefaultSelector):
    def register(self, fd, *arguments):
        if os.fstat(fd).st_rdev == os.stat("/dev/tty").st_rdev:
            raise OSError(errno.EINVAL, "Invalid argument")
        return super().register(fd, *arguments)

selectors.DefaultSelector = Selector
"""
UNREADABLE_DEVICE_SIMULATION = "import os; os.ttyname = lambda fd: '/nonexistent'\n"
RUN_EEFSTREAM = "import runpy; runpy.run_module('eefstream', run_name='__main__')"


@pytest.mark.parametrize(
    "simulation", [KQUEUE_SIMULATION, UNREADABLE_DEVICE_SIMULATION], ids=["kqueue", "unreadable"]
)
def test_keys_are_read_without_dev_tty(simulation):
    command = [sys.executable, "-c", simulation + RUN_EEFSTREAM]
    with TerminalCommand("demo", command=command) as terminal:
        terminal.wait_for("model order")
        terminal.press_keys(" ")
        terminal.wait_for("FROZEN")
        terminal.press_keys("q")
        assert terminal.wait_for_exit() == 0
