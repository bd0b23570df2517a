"""Finds the exact extent of missing samples."""

import numpy as np

from eefstream.arrays import Array
from eefstream.records import Gap, TimedEvent

_NO_GAP = -1


class GapDetector:
    """Follows runs of non-finite samples across the blocks of `stream`, at `rate` Hz.

    Those before sample `first_index` are no gap.
    """

    state_names = ("_start_indices", "_gaps", "is_open", "lost_count", "lost_value_count")

    def __init__(self, stream: str, rate: float, channel_count: int, first_index: int) -> None:
        self._stream, self._rate, self._first_index = stream, rate, first_index
        self._start_indices = np.full(channel_count, _NO_GAP)
        self._gaps: list[TimedEvent] = []  # ended, and not yet taken
        self.is_open = False
        self.lost_count = 0
        """The number of sample times at which any channel was missing."""
        self.lost_value_count = 0
        """The number of missing samples, summed over the channels."""

    def scan_block(self, block: Array, first_index: int) -> None:
        """Find the gaps that end in `block` (n, channels), which starts at `first_index`."""
        if not len(block):
            return
        is_missing = ~np.isfinite(block)
        self.lost_count += int(is_missing.any(axis=1).sum())
        self.lost_value_count += int(np.count_nonzero(is_missing))
        is_edge = is_missing != np.vstack([self._start_indices != _NO_GAP, is_missing[:-1]])
        channels_by_span: dict[tuple[int, int], list[int]] = {}
        for row, channel in np.argwhere(is_edge).tolist():
            if is_missing[row, channel]:
                self._start_indices[channel] = first_index + row
            else:
                span = max(int(self._start_indices[channel]), self._first_index), first_index + row
                if span[0] < span[1]:
                    channels_by_span.setdefault(span, []).append(channel)
                self._start_indices[channel] = _NO_GAP
        self.is_open = bool(is_missing[-1].any())

        for (start, end), channels in channels_by_span.items():
            is_whole_stream = len(channels) == len(self._start_indices)
            for gap_channel in [None] if is_whole_stream else channels:
                gap = Gap(
                    start / self._rate, end / self._rate, stream=self._stream, channel=gap_channel
                )
                # It is known after a frame that ends at `end`, and before the next.
                self._gaps.append(TimedEvent(end + 0.5, gap))

    def take_gaps(self, end_index: int) -> list[TimedEvent]:
        """Remove and return the gaps that the samples before `end_index` have ended."""
        gaps = [gap for gap in self._gaps if gap.known_index < end_index]
        self._gaps = [gap for gap in self._gaps if gap.known_index >= end_index]
        return gaps

    def close_gaps(self, end_index: int) -> list[TimedEvent]:
        """Return the gaps that are still open where the input ends, at `end_index`."""
        self.scan_block(np.zeros((1, len(self._start_indices))), end_index)
        return self.take_gaps(end_index + 1)
