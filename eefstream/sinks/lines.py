"""The base class of sinks that append lines to one file."""

import time
from abc import abstractmethod

from eefstream.errors import check_input
from eefstream.log_files import LineFormat
from eefstream.sinks.full_disk import FullDiskGuard
from eefstream.sinks.writer import StateT, StreamWriter, Target
from eefstream.streams import Output

_RETRY_INTERVAL_SECONDS = 2.0
_MAX_UNWRITTEN_BYTES = 2**26


class LineWriter(StreamWriter[StateT]):
    """Appends each batch in one write. The header is written once there are samples or lines.

    While the disk of a live run is full, lines wait in memory.
    """

    def __init__(self, target: Target, line_format: LineFormat) -> None:
        self._file, self._header = target.open_file(line_format), line_format.header
        self._guard = FullDiskGuard(target)
        self._buffer = bytearray()
        self._retry_time: float | None = None  # by time.monotonic, while the disk is full
        self._dropped_line_count = 0
        self._has_samples = False

    @abstractmethod
    def encode_output(self, state: StateT, output: Output) -> bytes:
        """Return the complete lines for one `output` of the stream that has `state`."""

    def write_output(self, state: StateT, output: Output) -> None:
        """Buffer the lines of `output`."""
        lines = self.encode_output(state, output)
        if self._retry_time is not None and len(self._buffer) >= _MAX_UNWRITTEN_BYTES:
            self._dropped_line_count += lines.count(b"\n")
        else:
            self._buffer += lines
        self._has_samples |= output.block is not None

    async def flush_batch(self) -> None:
        """Append the buffered lines."""
        if self._retry_time is not None and time.monotonic() < self._retry_time:
            return
        # An earlier result is not replaced by an empty one before the run has ended.
        if self._buffer or (self._is_header_due() and not self._file.has_old_content):
            await self._append_buffer()

    async def finish_run(self) -> None:
        """Write what remains. Raise `InputError` if a full disk has caused a loss of lines."""
        if self._buffer or self._is_header_due():
            await self._append_buffer()
        lost_count = self._dropped_line_count + self._buffer.count(b"\n")
        check_input(
            not lost_count,
            f"{self._file.name}: {lost_count:,} lines were not written, because the disk was full",
        )

    async def _append_buffer(self) -> None:
        lines = bytes(self._buffer)
        if await self._guard.run_write(lambda: self._file.append_lines(lines, self._header)):
            self._buffer.clear()
            self._retry_time = None
        else:
            self._retry_time = time.monotonic() + _RETRY_INTERVAL_SECONDS

    def _is_header_due(self) -> bool:
        return self._has_samples and not self._file.is_used
