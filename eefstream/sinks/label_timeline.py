"""The time axis of Raven and Audacity: all files end to end, without the pauses between them."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from eefstream.streams import Block


@dataclass
class StreamFiles:
    """For each file of one stream: its start in stream time, and the shift to label time."""

    start_times: list[float] = field(default_factory=list)
    shifts_seconds: list[float] = field(default_factory=list)

    def convert_interval(self, start: float, end: float) -> tuple[float, float]:
        """Return the label times of the stream times `start` and `end`, all in seconds."""
        if not self.start_times:
            return start, end
        first = max(bisect_right(self.start_times, start) - 1, 0)
        last = max(bisect_left(self.start_times, end) - 1, first)
        return self._convert_time(start, first), self._convert_time(end, last)

    def _convert_time(self, seconds: float, index: int) -> float:
        label_seconds = seconds + self.shifts_seconds[index]
        if index + 1 == len(self.start_times):
            return label_seconds
        # A time in a pause maps to the boundary between the two files.
        return min(label_seconds, self.start_times[index + 1] + self.shifts_seconds[index + 1])


class LabelTimeline:
    """Appends each file to the time axis when its first block arrives.

    A file is as long as its blocks, or with `uses_stated_durations` at least as long as it states.
    """

    def __init__(self, uses_stated_durations: bool) -> None:
        self._uses_stated_durations = uses_stated_durations
        self._offset_by_path: dict[str, float] = {}
        self._end_seconds = 0.0

    def add_block(self, block: Block, stream_files: StreamFiles) -> None:
        """Extend the axis by `block`, and record its file in `stream_files`."""
        file = block.file
        if file is None:
            return
        offset_seconds = self._offset_by_path.setdefault(file.path, self._end_seconds)
        if stream_files.start_times[-1:] != [file.start_seconds]:
            stream_files.start_times.append(file.start_seconds)
            stream_files.shifts_seconds.append(offset_seconds - file.start_seconds)
        duration_seconds = block.end / block.rate - file.start_seconds
        if self._uses_stated_durations:
            duration_seconds = max(duration_seconds, file.duration_seconds or 0.0)
        self._end_seconds = max(self._end_seconds, offset_seconds + duration_seconds)
