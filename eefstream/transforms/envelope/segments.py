"""Cuts an envelope into overlapping segments of equal shaft angle."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Floats
from eefstream.transforms.envelope.spectrum import (
    BINS_PER_CYCLE,
    HOPS_PER_SEGMENT,
    SEGMENT_CYCLES,
    compute_modulation_power,
    round_fft_length,
)

_MAX_SEGMENT_SAMPLES = 2**18  # a slower shaft counts as stopped
_MIN_CYCLES_PER_SAMPLE = SEGMENT_CYCLES / _MAX_SEGMENT_SAMPLES
_MAX_CYCLES_PER_SAMPLE = 0.25
_MIN_SHORT_SEGMENT_CYCLES = SEGMENT_CYCLES / 4


class Segment(NamedTuple):
    """The spectrum of one segment."""

    end_index: int  # of the sample after the one that completed it
    power: Floats  # (columns, bins); NaN for a column with a missing sample
    cycles_per_sample: float


class Segmenter:
    """Resamples each segment at equal steps of angle, so that a change of speed does not smear."""

    def __init__(self, column_count: int) -> None:
        self._rows = np.empty((0, column_count + 1))  # the last column is the speed
        self._has_segment = False

    def add_samples(self, envelope: Floats, speeds: Floats, index: int) -> Iterator[Segment]:
        """Yield the segments that `envelope` (n, columns) completes, whose first is at `index`.

        `speeds` (n,) are in cycles per sample. A missing row or speed ends the run.
        """
        rows = np.column_stack([envelope, speeds])
        is_valid = (speeds >= _MIN_CYCLES_PER_SAMPLE) & (speeds <= _MAX_CYCLES_PER_SAMPLE)
        is_valid &= np.isfinite(envelope).any(axis=1)
        edges = [0, *(1 + np.flatnonzero(np.diff(is_valid))).tolist(), len(rows)]
        for start, stop in pairwise(edges):
            if is_valid[start]:
                self._rows = np.concatenate([self._rows, rows[start:stop]])
                yield from self._take_segments(index + stop)
            else:
                yield from self.end_run(index + start + 1)

    def end_run(self, end_index: int) -> Iterator[Segment]:
        """Discard the pending samples. A burst too short for a segment yields a shorter one."""
        rows, had_segment = self._rows, self._has_segment
        self._rows, self._has_segment = rows[:0], False
        if not had_segment and rows[:, -1].sum() >= _MIN_SHORT_SEGMENT_CYCLES:
            yield self._build_segment(rows, end_index)

    def _take_segments(self, end_index: int) -> Iterator[Segment]:
        while self._rows[:_MAX_SEGMENT_SAMPLES, -1].sum() >= SEGMENT_CYCLES - 1:
            angles = self._rows[: _MAX_SEGMENT_SAMPLES + 1, -1].cumsum()
            hop, last = angles.searchsorted([SEGMENT_CYCLES / HOPS_PER_SEGMENT, SEGMENT_CYCLES])
            if last == len(angles):
                return
            rows, self._rows, self._has_segment = self._rows, self._rows[hop:], True
            yield self._build_segment(rows[: last + 1], end_index - len(rows) + int(last) + 1)

    def _build_segment(self, rows: Floats, end_index: int) -> Segment:
        angles = rows[:, -1].cumsum() - rows[0, -1]
        speed = float(rows[:, -1].mean())
        length = round_fft_length(round(SEGMENT_CYCLES / speed))
        grid = np.arange(0, angles[-1], SEGMENT_CYCLES / length)
        resampled = np.array([np.interp(grid, angles, column) for column in rows.T[:-1]])
        fft_size = length * BINS_PER_CYCLE // SEGMENT_CYCLES
        return Segment(end_index, compute_modulation_power(resampled, fft_size), speed)
