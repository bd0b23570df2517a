"""Maps a stream's time in seconds to the source's clock, which can drift or be set."""

from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

_MAX_SEGMENTS = 4096
_MIN_TOLERANCE_SECONDS = 1e-6  # the resolution of a record's `time`


class _Segment(NamedTuple):
    start_seconds: float
    epoch: float


def _merge_segments(segments: list[_Segment], max_count: int) -> list[_Segment]:
    """Return at most `max_count` of `segments`, dropping the smallest changes of epoch."""
    merged, tolerance_seconds = segments, _MIN_TOLERANCE_SECONDS
    while len(merged) > max_count:
        merged = segments[:1]
        for segment in segments:
            if abs(segment.epoch - merged[-1].epoch) > tolerance_seconds:
                merged.append(segment)
        tolerance_seconds *= 2
    return merged


class StreamClock:
    """The history of `Block.epoch`, in bounded memory. The latest 2,048 changes are exact."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self.epoch: float | None = None
        """The latest epoch, or None if the stream has had no clock."""

    def set_epoch(self, start_seconds: float, epoch: float) -> None:
        """Record that `epoch`, a Unix time, holds from the stream time `start_seconds` on."""
        segments, self.epoch = self._segments, epoch
        while segments and segments[-1].start_seconds >= start_seconds:
            segments.pop()
        segments.append(_Segment(start_seconds, epoch))
        if len(segments) > _MAX_SEGMENTS:
            old_count = _MAX_SEGMENTS // 2
            segments[:old_count] = _merge_segments(segments[:old_count], old_count // 2)

    def get_epoch(self, seconds: float) -> float | None:
        """Return the epoch that held at the stream time `seconds`, or None without a clock."""
        index = bisect_right(self._segments, seconds, key=attrgetter("start_seconds"))
        return self._segments[max(index - 1, 0)].epoch if self._segments else None
