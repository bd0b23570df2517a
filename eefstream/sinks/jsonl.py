"""JSON Lines: one record per line."""

import msgspec

from eefstream.log_files import LineFormat
from eefstream.sinks.frames import build_records
from eefstream.sinks.lines import LineWriter
from eefstream.sinks.writer import Target
from eefstream.streams import Output

_ENCODER = msgspec.json.Encoder()


class JsonLinesWriter(LineWriter[None]):
    """Writes the events, and with `--frames` the frames too."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, LineFormat(first_bytes=(b"{",)))
        self._include_frames = target.settings.output.frames

    def start_stream(self, output: Output) -> None:
        """Keep no state, because each record names its stream."""

    def encode_output(self, state: None, output: Output) -> bytes:
        """Return a line for each record of `output`."""
        return _ENCODER.encode_lines(build_records(output, self._include_frames))
