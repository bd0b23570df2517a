"""The sliding windows: the newest samples of every channel, as float64 rows."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eefstream.arrays import Array, Floats, allocate_aligned_zeros
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import (
    LANES,
    allocate_lanes,
    broadcast_scalar,
    get_pointer,
    load_lanes,
    pad_count,
    store_lanes,
    sum_lanes,
    transpose_rows,
)

_MIN_SAMPLES_PER_THREAD = 2**18  # summed over its windows; less work does not repay the handover
_COMPILED_DTYPES = frozenset(map(np.dtype, ("f8", "f4", "i2", "i4")))


@compile_kernel
def _deinterleave_samples(block: Array, samples: Floats, start_column: int) -> bool:
    """Copy `block` (n, channels) to the rows of `samples`. Return whether all are finite."""
    row_count, channel_count = block.shape
    source, target = get_pointer(block, 0), get_pointer(samples, start_column)
    width = samples.shape[1]
    tile = allocate_lanes(LANES)
    finite_check = broadcast_scalar(0.0)  # becomes NaN on any value that is not finite
    vector_rows = row_count & -LANES
    vector_channels = 1 if channel_count == 1 else channel_count & -LANES
    if channel_count == 1:
        for n in range(0, vector_rows, LANES):
            values = load_lanes(source, n)
            finite_check = finite_check + (values - values)
            store_lanes(target, n, values)
    else:
        for first_channel in range(0, vector_channels, LANES):
            for n in range(0, vector_rows, LANES):
                for i in range(LANES):
                    tile[i] = load_lanes(source, (n + i) * channel_count + first_channel)
                transpose_rows(tile)
                for i in range(LANES):
                    store_lanes(target, (first_channel + i) * width + n, tile[i])
                    finite_check = finite_check + tile[i] * 0.0
    is_finite = True
    for channel in range(channel_count):
        for n in range(vector_rows if channel < vector_channels else 0, row_count):
            target[channel * width + n] = value = np.float64(source[n * channel_count + channel])
            is_finite &= math.isfinite(value)
    return is_finite and sum_lanes(finite_check) == 0.0


class FrameBuffer:
    """Holds each channel's next window, `history` samples before it, and all samples after it.

    `window`, `hop` and `history` are in samples. Samples before the stream's first are NaN.
    """

    state_names = (
        "samples",
        "start_column",
        "frame_number",
        "end_index",
        "withheld_count",
        "_end_column",
    )

    def __init__(
        self, channel_count: int, window: int, hop: int, history: int, max_threads: int = 1
    ) -> None:
        self.window, self.hop = window, hop
        self._history, self._max_threads = pad_count(history), max_threads
        self.samples = np.full((channel_count, self._history + LANES), np.nan)
        """Shape (channels, columns)."""
        self.start_column = self._end_column = self._history
        """The column at which the next window starts."""
        self.retained_count = self._history + window + hop
        """The number of past samples that a stage can read."""
        self.frame_number = 0
        """The number of the next frame, from 0."""
        self.append_index = self.end_index = 0
        """The index of the first sample of the latest block, and the one after its last."""
        self.withheld_count = 0
        """The number of samples from `end_index` on that are stored, but not yet readable."""

    @property
    def next_end_index(self) -> int:
        """The sample index at which the next window ends (exclusive)."""
        return self.frame_number * self.hop + self.window

    @property
    def column_offset(self) -> int:
        """The column of a sample minus its index."""
        return self.start_column - self.frame_number * self.hop

    def get_samples_before(self, index: int, count: int, channel: int) -> Floats:
        """Return up to `count` samples of `channel` before sample `index`, back to the last gap."""
        column = index + self.column_offset
        samples = self.samples[channel, max(column - count, 0) : column]
        missing = np.flatnonzero(~np.isfinite(samples))
        return samples[missing[-1] + 1 :] if len(missing) else samples

    def get_windows(self, frame_count: int) -> Floats:
        """Return a view of the next windows, of shape (channels, `frame_count`, window)."""
        length = self.window + (frame_count - 1) * self.hop
        span = self.samples[:, self.start_column :][:, :length]
        return sliding_window_view(span, self.window, axis=1)[:, :: self.hop]

    def count_threads(self, frame_count: int) -> int:
        """Return the number of threads that should share the next `frame_count` frames."""
        if self._max_threads == 1:
            return 1
        sample_count = frame_count * self.window * len(self.samples)
        return min(self._max_threads, sample_count // _MIN_SAMPLES_PER_THREAD) or 1

    def count_frames_after(self, sample_count: int) -> int:
        """Return the number of complete windows after `sample_count` more samples."""
        available = self._end_column + sample_count - self.start_column
        return (available - self.window) // self.hop + 1 if available >= self.window else 0

    def append_samples(self, block: Array) -> bool:
        """Append `block`, of shape (n, channels), and return whether all its values are finite.

        Withheld samples become the start of the latest block, and count as not finite.
        """
        withheld_count, count = self.withheld_count, self.withheld_count + len(block)
        if self._end_column + count + LANES > self.samples.shape[1]:
            self._reserve_columns(count)
        if block.dtype not in _COMPILED_DTYPES or not block.flags.carray:
            dtype = block.dtype if block.dtype in _COMPILED_DTYPES else np.float64
            block = np.array(block, dtype, order="C")
        is_finite = _deinterleave_samples(block, self.samples, self._end_column + withheld_count)
        self._end_column, self.withheld_count = self._end_column + count, 0
        self.append_index, self.end_index = self.end_index, self.end_index + count
        return is_finite and not withheld_count

    def withhold_samples(self, count: int) -> None:
        """Remove the last `count` samples from the latest block, until the next one is appended."""
        self.withheld_count = count
        self._end_column -= count
        self.end_index -= count

    def advance_frames(self, frame_count: int) -> None:
        """Move past `frame_count` windows that have been processed."""
        self.start_column += frame_count * self.hop
        self.frame_number += frame_count

    def skip_frames(self, frame_count: int) -> None:
        """Account for `frame_count` hops of lost samples. The retained samples must all be NaN."""
        self.frame_number += frame_count
        self.end_index += frame_count * self.hop

    def _reserve_columns(self, count: int) -> None:
        dropped_count = min(self.start_column, self._end_column) - self._history
        retained = self.samples[:, dropped_count : self._end_column + self.withheld_count]
        base_width = self._history + self.window
        if base_width + count + LANES > self.samples.shape[1]:
            # An odd number of cache lines, so that the rows do not compete for one cache set.
            width = pad_count(base_width + max(count, base_width // 2) + LANES) | 8
            self.samples = allocate_aligned_zeros(len(self.samples), width)
        self.samples[:, : retained.shape[1]] = retained
        self.start_column -= dropped_count
        self._end_column -= dropped_count
