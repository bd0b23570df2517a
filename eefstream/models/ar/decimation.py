"""Lowers the rate of the windows that the AR model fits, so that its orders describe a band."""

from copy import copy

import numpy as np

from eefstream.arrays import allocate_aligned_zeros
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.simd import LANES
from eefstream.models.decimation_filter import SAMPLES_PER_CYCLE, build_filter, decimate_rows

_MAX_FACTOR = 64  # which bounds the default window, and so the time to the first frame


def choose_factor(rate: float, high_hz: float, max_factor: float, multiple: int) -> int:
    """Return the largest factor up to `max_factor` that keeps `high_hz`, and divides `multiple`."""
    limit = max(int(min(rate / (SAMPLES_PER_CYCLE * high_hz), max_factor, _MAX_FACTOR)), 1)
    return next(factor for factor in range(limit, 0, -1) if multiple % factor == 0)


class Decimator:
    """Decimates windows by `factor`, with `lead` more output samples before the first.

    A further `margin` output samples before those are readable, and 0. It has no state.
    """

    def __init__(self, factor: int, lead: int, margin: int) -> None:
        self._factor, self._lead, self._margin = factor, lead, margin
        self._taps = build_filter(factor)
        self.history = len(self._taps) + lead * factor
        """The number of input samples before a window that are read."""

    def decimate_windows(self, buffer: FrameBuffer, frame_count: int) -> FrameBuffer:
        """Return `buffer` with the `samples` and `start_column` of its next windows decimated."""
        count = self._lead + (buffer.window + (frame_count - 1) * buffer.hop) // self._factor
        outputs = np.empty((len(buffer.samples), count))
        start = buffer.start_column - self.history + self._factor
        samples, origin = buffer.samples, buffer.column_offset
        if start < origin:  # the filter reaches before sample 0, which would make a gap
            first_window = samples[:, origin : origin + buffer.window]
            mirrored = np.pad(first_window, ((0, 0), (origin - start, 0)), "reflect")
            samples = samples.copy()
            samples[:, start:origin] = mirrored[:, : origin - start]
        decimate_rows(samples, start, self._taps, self._factor, outputs)
        decimated = copy(buffer)
        decimated.samples = allocate_aligned_zeros(len(outputs), self._margin + count + 2 * LANES)
        decimated.samples[:, self._margin :][:, :count] = outputs
        decimated.start_column = self._margin + self._lead
        return decimated
