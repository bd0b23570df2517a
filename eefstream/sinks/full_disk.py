"""Lets the file targets of a live run continue after a full disk."""

import asyncio
import errno
import logging
from collections.abc import Callable
from pathlib import Path

from eefstream.output_files import is_stream
from eefstream.sinks.writer import Target

log = logging.getLogger(__name__)


class FullDiskGuard:
    """Runs the writes of `target`. In a live run, a full disk is logged once and not raised."""

    def __init__(self, target: Target) -> None:
        self._location = target.location
        # A partial write to a stream cannot be undone, so it must not be repeated.
        is_repeatable = Path(target.location).is_dir() or not is_stream(target.location)
        self._is_enabled = target.is_live and is_repeatable
        self._is_full = False

    async def run_write(self, write: Callable[[], None]) -> bool:
        """Call `write` on a thread, and return whether it succeeded."""
        try:
            await asyncio.to_thread(write)
        except OSError as error:
            if not (self._is_enabled and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                raise
            if not self._is_full:
                log.error("%s: %s; tracking continues", self._location, error.strerror)
            self._is_full = True
            return False
        if self._is_full:
            log.info("%s is being written again", self._location)
        self._is_full = False
        return True
