"""A channel's measured spectrum over time. A model's spectrum would omit the lines it misses."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.fft import (
    MAX_FFT_SIZE,
    build_fft_table,
    compute_differences,
    compute_periodogram,
)
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.simd import (
    LANES,
    LANES32,
    Pointer,
    allocate_lanes,
    allocate_lanes32,
    broadcast_scalar,
    find_lane_maximum,
    get_pointer,
    load_lanes,
    pad_count,
    take_maximum,
)
from eefstream.monitoring.timeline import Timeline, merge_column

_MIN_WINDOW, _MAX_BINS = 32, 512
_RETAINED_WINDOWS = 4
_CHUNK_SAMPLES = 2**15  # bounds the size of the frame buffer
_INITIAL_MEAN_VALUE = 128  # the first spectrum's mean, among 255 steps of 1 dB
_MIN_POWER = 1e-15  # below float32 rounding noise, for differences scaled to a peak of 1

_AVERAGER_STATE = np.dtype([("window_count", "i8"), ("zero_db", "f8")], align=True)


class _Averager(NamedTuple):
    """The arrays with which periodograms are averaged within a column."""

    fft_table: Array
    gains: Floats  # by FFT bin
    power_sums: Floats  # by FFT bin
    state: Array  # one _AVERAGER_STATE
    values: Array  # scratch space for one column


@register_helper
def _find_peak_difference(x: Pointer, count: int) -> float:
    """Return the maximum of |x[n] - x[n - 1]| for n below `count`, ignoring NaN."""
    peak = broadcast_scalar(0.0)
    for n in range(0, count, LANES):
        difference = load_lanes(x, n) - load_lanes(x, n - 1)
        peak = take_maximum(take_maximum(difference, 0.0 - difference), peak)
    return find_lane_maximum(peak)


@compile_kernel
def _add_windows(
    cells: Array,
    newest_column: Array,
    averager: _Averager,
    samples: Floats,
    first_end: float,
    stride: float,
) -> None:
    """Add the half-overlapping windows of `samples`. `first_end` and `stride` are in columns."""
    fft_table, gains, power_sums, states, values = averager
    state, hop, bin_count = states[0], len(gains), len(values)
    differences = get_pointer(allocate_lanes32(2 * hop // LANES32), 0)
    power = get_pointer(allocate_lanes32(hop // LANES32), 0)
    levels_db = get_pointer(allocate_lanes(pad_count(bin_count) // LANES), 0)
    for frame in range(len(samples) // hop - 1):
        x = get_pointer(samples, frame * hop)
        peak = _find_peak_difference(x, 2 * hop)  # normalises any scale to the float32 range
        compute_differences(differences, x, 2 * hop, 1 / peak)
        compute_periodogram(power, differences, 2 * hop, get_pointer(fft_table, 0))
        if 1e-140 < peak < 1e140 and math.isfinite(power[1]):
            state.window_count += 1
            power[0] = power[1]
            for k in range(hop):
                power_sums[k] += max(power[k], _MIN_POWER) * peak**2 * gains[k]
        end = first_end + frame * stride
        if int(end + stride) == int(end) or not state.window_count:
            continue
        mean_db = 0.0
        for k in range(bin_count):
            max_power = 1e-300
            for j in range(k * hop // bin_count, (k + 1) * hop // bin_count):
                max_power, power_sums[j] = max(max_power, power_sums[j]), 0.0
            levels_db[k] = 10 * math.log10(max_power / state.window_count)
            mean_db += levels_db[k] / bin_count
        if math.isnan(state.zero_db):
            state.zero_db = math.floor(mean_db) - _INITIAL_MEAN_VALUE
        for k in range(bin_count):
            values[k] = int(min(max(levels_db[k] - state.zero_db + 0.5, 1.0), 255.0))
        merge_column(cells, newest_column, int(end), values)
        state.window_count = 0


class Spectra(Timeline):
    """Values are dB above `zero_db`, on a scale where a sine of amplitude 1 is 0 dB.

    The FFT size is the supported power of 2 nearest to `window`, in samples at `rate` Hz.
    """

    def __init__(
        self, rate: float, window: int, step: float, capacity: int, level_count: int
    ) -> None:
        fft_size = min(max(2 ** round(math.log2(window)), _MIN_WINDOW), MAX_FFT_SIZE)
        self._fft_size, self._hop = fft_size, fft_size // 2
        self.rate, self.bin_count = rate, min(self._hop, _MAX_BINS)
        super().__init__(max(step, self._hop / rate), self.bin_count, capacity, level_count)
        bins = np.maximum(np.arange(self._hop), 1)
        self._averager = _Averager(
            fft_table=build_fft_table(fft_size),
            # Compensates for the first difference and for the taper's gain.
            gains=(2 / fft_size / np.sin(np.pi * bins / fft_size)) ** 2,
            power_sums=np.zeros(self._hop),
            state=np.array([(0, math.nan)], _AVERAGER_STATE),
            values=np.zeros(self.bin_count, np.uint8),
        )
        self.start_time = math.inf
        self._reset_buffer(0)

    def _reset_buffer(self, index: int) -> None:
        self._buffer = FrameBuffer(1, self._fft_size, self._hop, _RETAINED_WINDOWS * self._fft_size)
        self._window_start_index = self._next_index = index
        self._averager.state["window_count"] = 0
        self._averager.power_sums[:] = 0.0

    @property
    def zero_db(self) -> float:
        """The level of value 0, or NaN before the first spectrum."""
        return float(self._averager.state["zero_db"][0])

    def add_samples(self, samples: Array, index: int) -> None:
        """Add `samples`, shaped (n, 1), of which the first has stream index `index`."""
        self.start_time = min(self.start_time, index / self.rate)
        if index != self._next_index:
            self._reset_buffer(index)
        buffer, samples_per_column = self._buffer, self.step * self.rate
        for first in range(0, len(samples), _CHUNK_SAMPLES):
            chunk = samples[first : first + _CHUNK_SAMPLES]
            frame_count = buffer.count_frames_after(len(chunk))
            buffer.append_samples(chunk)
            start = buffer.start_column
            _add_windows(
                self.cells,
                self.newest_column,
                self._averager,
                buffer.samples[0, start : start + (frame_count + 1) * self._hop],
                (self._window_start_index + self._fft_size) / samples_per_column,
                self._hop / samples_per_column,
            )
            buffer.advance_frames(frame_count)
            self._window_start_index += frame_count * self._hop
        self._next_index += len(samples)

    def get_latest_samples(self) -> Floats:
        """Return a view of the last few windows of samples, back to the last gap."""
        end = self._buffer.start_column + self._next_index - self._window_start_index
        samples = self._buffer.samples[0, max(end - _RETAINED_WINDOWS * self._fft_size, 0) : end]
        missing = np.flatnonzero(~np.isfinite(samples))
        return samples[missing[-1] + 1 :] if len(missing) else samples

    def read_rows_before(self, level: int, end: float, count: int) -> Array:
        """Return `count` spectra of `level` up to time `end` in seconds, newest first."""
        last = int(end / self.get_column_seconds(level))
        if last == (int(self.newest_column[0]) >> level) + 1:  # it has no complete window yet
            last -= 1
        return self.read_columns(level, last + 1 - count, count)[::-1]

    def fit_color_range(self, rows: Array, headroom_db: float) -> tuple[int, int]:
        """Return the values, at multiples of 10 dB, that span `rows` plus `headroom_db`."""
        median_spectrum = np.median(rows[rows[:, 0] > 0], axis=0)
        low, high = np.percentile(median_spectrum, [3, 100]) + self.zero_db
        low = 10 * math.floor(low / 10)
        high = max(10 * math.ceil((high + headroom_db) / 10), low + 40)
        return int(max(low, high - 90) - self.zero_db), int(high - self.zero_db)
