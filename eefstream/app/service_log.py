"""The log lines of a live run: what started, and which streams appeared."""

import logging
import time
from collections.abc import Sequence

from eefstream import __version__
from eefstream.formatting import format_count, format_frequency
from eefstream.sinks.writer import StreamWriter
from eefstream.streams import Output
from eefstream.text import redact_target

log = logging.getLogger(__name__)

_MAX_LINES_PER_PERIOD, _PERIOD_SECONDS = 100, 60.0


def log_start(sources: Sequence[str], targets: Sequence[str]) -> None:
    """Log the version, the `sources` and the `targets`. The log handler redacts passwords."""
    names = ["stdout" if target == "-" else redact_target(target) for target in targets]
    log.info("version %s: tracking %s to %s", __version__, " ".join(sources), " ".join(names))


class NewStreamLogger(StreamWriter[None]):
    """A view that logs each new stream, or only counts it if many have appeared recently."""

    requires_block = True

    def __init__(self) -> None:
        self._period_end = time.monotonic() + _PERIOD_SECONDS
        self._stream_count = 0  # in this period

    def start_stream(self, output: Output) -> None:
        """Log the name, rate and channel count of the stream of `output`."""
        assert output.block
        self._stream_count += 1
        if self._stream_count <= _MAX_LINES_PER_PERIOD:
            channels = format_count(output.block.samples.shape[1], "channel")
            rate = format_frequency(output.block.rate)
            log.info("new stream %s: %s, %s", output.stream, rate, channels)

    def write_output(self, state: None, output: Output) -> None:
        """Ignore `output`, because only a stream's start is logged."""

    async def flush_batch(self) -> None:
        """Start a new period if that is due."""
        if time.monotonic() >= self._period_end:
            await self.finish_run()
            self._period_end, self._stream_count = time.monotonic() + _PERIOD_SECONDS, 0

    async def finish_run(self) -> None:
        """Log the number of this period's streams that were not logged by name."""
        if (unlisted_count := self._stream_count - _MAX_LINES_PER_PERIOD) > 0:
            log.info("%s appeared", format_count(unlisted_count, "more stream"))
