"""Band-pass, magnitude and decimation of one run of consecutive samples."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import LANES, broadcast_scalar, get_pointer, load_lanes, sum_lanes

_KAISER_BETA = 9.0  # the stopband is 90 dB down
_BAND_PASS_CYCLES = 24  # filter length times bandwidth: each transition is a quarter of the band
_LOW_PASS_OUTPUTS = 24  # filter length in output samples
_OVERSAMPLING = 1.5  # of the magnitude, relative to the bandwidth


@compile_kernel
def _filter_rows(samples: Floats, starts: Array, taps: Floats, outputs: Floats) -> None:
    """Four outputs share each load of `taps`, and their sums do not wait for each other."""
    last, weights = outputs.shape[1] - 1, get_pointer(taps, 0)
    for channel in range(outputs.shape[0]):
        x = get_pointer(samples, channel * samples.shape[1])
        for n0 in range(0, last + 1, 4):
            n1, n2, n3 = min(n0 + 1, last), min(n0 + 2, last), min(n0 + 3, last)
            start0, start1, start2, start3 = starts[n0], starts[n1], starts[n2], starts[n3]
            sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0.0)
            for i in range(0, len(taps), LANES):
                weight = load_lanes(weights, i)
                sum0 += weight * load_lanes(x, start0 + i)
                sum1 += weight * load_lanes(x, start1 + i)
                sum2 += weight * load_lanes(x, start2 + i)
                sum3 += weight * load_lanes(x, start3 + i)
            outputs[channel, n0], outputs[channel, n1] = sum_lanes(sum0), sum_lanes(sum1)
            outputs[channel, n2], outputs[channel, n3] = sum_lanes(sum2), sum_lanes(sum3)


def _build_low_pass(width: float, min_length: float) -> tuple[Floats, Array]:
    """Return taps that pass `width` cycles per sample about 0, and their offsets in samples."""
    length = LANES * math.ceil(min_length / LANES)
    offsets = np.arange(length) - length // 2
    taps = np.sinc(width * offsets) * np.kaiser(length + 1, _KAISER_BETA)[:-1]
    return taps / taps.sum(), offsets


class _DecimatingFilter:
    """Evaluates FIR filters, centred on each multiple of `factor` from the input index `start`.

    `taps` is (filters, length). Within half a length of either end of the run, the outputs mirror
    those further inside, because padding the input would cause a transient.
    """

    def __init__(self, taps: Floats, factor: int, start: int, channel_count: int) -> None:
        self._taps, self._factor, self._start = taps, factor, start
        self._half_length = taps.shape[1] // 2
        self._samples, self._end = np.empty((channel_count, 0)), start
        self.next_index = -(-start // factor)

    def filter_samples(self, samples: Array, is_final: bool) -> Floats:
        """Append `samples` (channels, n), and return the new outputs (filters, channels, m)."""
        half, factor = self._half_length, self._factor
        self._end += samples.shape[1]
        buffer = np.ascontiguousarray(np.concatenate([self._samples, samples], axis=1))
        self._samples = buffer[:, -(3 * half + factor) :].copy()
        first, last = self._start + half, self._end - half  # the range of valid centres
        stop = self._end if is_final else last if last >= first + half else 0
        centres = np.arange(self.next_index * factor, stop, factor)
        self.next_index += len(centres)
        is_at_edge = is_final or (len(centres) > 0 and centres[0] < first)
        outputs = np.full((len(self._taps), len(buffer), len(centres)), np.nan)
        if first <= last:
            if is_at_edge:
                centres = first + np.abs(centres - first)
                centres = np.maximum(last - np.abs(last - centres), first)
            starts = centres - (half + self._end - buffer.shape[1])
            for taps, output in zip(self._taps, outputs, strict=True):
                _filter_rows(buffer, starts, taps, output)
        return outputs


def build_filters(low: float, high: float, factor: int) -> list[tuple[Floats, int]]:
    """Return the taps and the decimation factor of the band-pass and of the low-pass.

    `low` and `high` are the band's edges in cycles per sample. The factors multiply to `factor`.
    """
    width = high - low
    limit = max(int(1 / (_OVERSAMPLING * width)), 1)
    first_factor = max(n for n in range(1, max(min(limit, factor // 2), 1) + 1) if factor % n == 0)
    # The lower transition must end above 0 Hz, where an offset or shaft orders dominate.
    transition_scale = min(width, max(8 * low, width / 8))
    taps, offsets = _build_low_pass(width, _BAND_PASS_CYCLES / transition_scale)
    analytic = 2 * taps * np.exp(1j * math.pi * (low + high) * offsets)
    analytic -= taps * analytic.sum()  # an exact zero at 0 Hz
    second_factor = factor // first_factor
    low_pass, _ = _build_low_pass(1 / second_factor, _LOW_PASS_OUTPUTS * second_factor)
    return [
        (np.array([analytic.real, analytic.imag]), first_factor),
        (low_pass[None], second_factor),
    ]


class Demodulator:
    """The envelope of a run that begins at the input index `start`. See `build_filters`.

    The filters are centred, so output `n` is the envelope at the input index `n * factor`.
    """

    def __init__(self, filters: list[tuple[Floats, int]], start: int, channel_count: int) -> None:
        self._band_pass = _DecimatingFilter(*filters[0], start, channel_count)
        self._low_pass = _DecimatingFilter(*filters[1], self._band_pass.next_index, channel_count)

    @property
    def next_index(self) -> int:
        """The index of the next output."""
        return self._low_pass.next_index

    def demodulate_samples(self, samples: Array, is_final: bool = False) -> Floats:
        """Return the outputs (m, channels) that `samples` (n, channels) complete."""
        real, imaginary = self._band_pass.filter_samples(samples.T, is_final)
        with np.errstate(over="ignore"):  # an infinite sample counts as missing
            magnitudes = np.sqrt(real * real + imaginary * imaginary)
        return np.ascontiguousarray(self._low_pass.filter_samples(magnitudes, is_final)[0].T)


def load_envelope_kernel() -> None:
    """Compile the filter kernel, or load it from the cache."""
    Demodulator(build_filters(0.2, 0.4, 4), 0, 1).demodulate_samples(np.zeros((512, 1)))
