"""Shields local workers from termination signals, so that the command can stop them cleanly.

A terminal or a service manager sends a signal to every process of a command.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

_TERMINATION_SIGNALS = {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGINT)}


def dask_setup(_worker: object) -> None:
    """Ignore the signals. Dask calls this preload hook by name; workers exit with their parent."""
    for signal_number in _TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)


@contextmanager
def block_termination_signals() -> Iterator[None]:
    """Block the signals. New workers inherit the mask, which protects them until their preload."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signals
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINATION_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
