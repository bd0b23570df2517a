"""Detections as a Raven selection table or as Audacity labels."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eefstream.formatting import format_change, format_channels, format_magnitude, get_channel_names
from eefstream.log_files import LineFormat, LogFile, find_last_line, has_content
from eefstream.quantities import parse_band
from eefstream.records import Detection
from eefstream.sinks.label_timeline import LabelTimeline, StreamFiles
from eefstream.sinks.lines import LineWriter
from eefstream.sinks.writer import Target
from eefstream.streams import Output
from eefstream.text import escape_control_characters, escape_spreadsheet_formula

_RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
    "Score",
    "Peak Freq (Hz)",
    "Stream",
    "Channel Name",
    "Description",
    "Begin File",
    "Begin Path",
    "File Offset (s)",
    "Clip",
    "UTC",
)
_AUDACITY_FORMAT = LineFormat(first_bytes=tuple(b"%d" % digit for digit in range(10)))
_TONE_MARGIN_DIVISOR = 400  # a tone's label extends rate / 400 to each side of its frequency


def _format_row(*cells: object) -> str:
    texts = (f"{cell:.6f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return "\t".join(texts) + "\n"


def _escape_raven_text(text: str) -> str:
    return escape_spreadsheet_formula(text).replace('"', "'")


def _get_source_name(detection: Detection) -> str:
    """Return the stream name, or the file name where that is a later file of a sequence."""
    file_name = Path(detection.file or "").name
    return detection.stream if file_name in detection.stream else file_name


@dataclass
class _LabelState:
    rate: float = 0.0  # in Hz; unknown until the stream's first block
    files: StreamFiles = field(default_factory=StreamFiles)


class _Box(NamedTuple):
    """A detection's extent. Times are seconds on the `LabelTimeline`."""

    start: float
    end: float
    low_hz: float
    high_hz: float


class _LabelWriter(LineWriter[_LabelState]):
    """Gives each detection a frequency range: its own band, or else an estimate from its kind."""

    ignores_frames = True

    def __init__(self, target: Target, line_format: LineFormat) -> None:
        super().__init__(target, line_format)
        self._band_hz = parse_band(target.settings.detection.band) or (0.0, math.inf)
        settings = target.settings.input
        # With these options, a file's blocks may not have reached its end when the next starts.
        uses_stated_durations = bool(settings.realtime or settings.duration or settings.transform)
        self._timeline = LabelTimeline(uses_stated_durations)

    @abstractmethod
    def format_detection(self, detection: Detection, box: _Box) -> str:
        """Return the lines for `detection`, which spans `box`."""

    def start_stream(self, output: Output) -> _LabelState:
        return _LabelState()

    def encode_output(self, state: _LabelState, output: Output) -> bytes:
        if output.block:
            state.rate = output.block.rate
            self._timeline.add_block(output.block, state.files)
        lines = []
        for event in output.events:
            if isinstance(event, Detection):
                low_hz, high_hz = self._compute_frequency_range(event, state.rate)
                start, end = state.files.convert_interval(event.start, event.end)
                lines.append(self.format_detection(event, _Box(start, end, low_hz, high_hz)))
        return "".join(lines).encode()

    def _compute_frequency_range(self, detection: Detection, rate: float) -> tuple[float, float]:
        low_hz, high_hz = self._band_hz
        if detection.low_hz is not None and detection.high_hz is not None:
            low_hz, high_hz = detection.low_hz, detection.high_hz
        elif detection.kind == "tone":
            margin_hz = rate / _TONE_MARGIN_DIVISOR
            low_hz, high_hz = detection.peak_hz - margin_hz, detection.peak_hz + margin_hz
        return max(low_hz, 0.0), min(high_hz, rate / 2)


class RavenWriter(_LabelWriter):
    """Writes one selection per detection, with one row per channel."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, LineFormat(_format_row(*_RAVEN_COLUMNS).encode()))
        self._selection_count = 0
        if isinstance(self._file, LogFile) and has_content(path := Path(target.location)):
            last_number = find_last_line(path).partition(b"\t")[0]
            self._selection_count = int(last_number) if last_number.isdigit() else 0

    def format_detection(self, detection: Detection, box: _Box) -> str:
        """Return the rows for `detection`, which spans `box`."""
        self._selection_count += 1
        path = Path(detection.file) if detection.file else None
        return "".join(
            _format_row(
                self._selection_count,
                "Spectrogram 1",
                channel + 1,  # Raven counts from 1
                *box,
                detection.kind,
                detection.score,
                detection.peak_hz,
                _escape_raven_text(detection.stream),
                _escape_raven_text(name),
                " ".join(format_change(detection)),
                _escape_raven_text(path.name if path else ""),
                _escape_raven_text(str(path.absolute()) if path else ""),
                detection.start if detection.file_offset is None else detection.file_offset,
                _escape_raven_text(detection.clip or ""),
                detection.time or "",
            )
            for channel, name in get_channel_names(detection).items()
        )


class AudacityWriter(_LabelWriter):
    """Writes one label per detection. The label names its stream if there are several."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, _AUDACITY_FORMAT)
        self._has_multiple_sources = len(target.settings.sources) > 1
        self._first_stream: str | None = None

    def start_stream(self, output: Output) -> _LabelState:
        """Return the state of the stream of `output`, and record the first stream's name."""
        if self._first_stream is None:
            self._first_stream = output.stream
        return super().start_stream(output)

    def format_detection(self, detection: Detection, box: _Box) -> str:
        """Return the time row of `detection`, and the frequency row, from `box`."""
        label = f"{detection.kind} {format_magnitude(detection)}".rstrip()
        if names := format_channels(detection, has_numbers=False, max_count=None):
            label += f" ({names})"
        if self._has_multiple_sources or detection.stream != self._first_stream:
            label += f" in {escape_control_characters(_get_source_name(detection))}"
        if detection.clip:
            label += f", clip {detection.clip}"
        time_row = _format_row(box.start, box.end, label)
        return time_row + _format_row("\\", box.low_hz, box.high_hz)
