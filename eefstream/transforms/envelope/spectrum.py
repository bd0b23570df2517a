"""The averaged spectrum of an envelope, and its significant lines."""

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Floats

SEGMENT_CYCLES = 32
"""The segment length in cycles of the reference frequency, which is the unit of frequencies."""
BINS_PER_CYCLE = 4 * SEGMENT_CYCLES  # zero padding by 4
HOPS_PER_SEGMENT = 4

_MAX_AVERAGED_SEGMENTS = 16
_FLOOR_BINS = 192  # in each median
_MIN_BIN = 12  # the taper's main lobe about 0 Hz ends at bin 8
MIN_EVIDENCE = 6.0
_MIN_DEPTH = 0.003  # weaker modulation is rounding error or filter ripple
_MAX_COMB_RATIO = 3.0
_SIDELOBE_BINS = 24
_SIDELOBE_RATIO = 0.002  # a Hann taper's first sidelobe has 0.0007 of the line's power


class SpectralLine(NamedTuple):
    """A peak of an envelope's spectrum."""

    frequency: float  # in multiples of the reference frequency
    depth: float  # its amplitude over the envelope's mean
    snr: float  # its power over the local noise floor
    evidence: float  # the log likelihood ratio against that floor


def round_fft_length(count: int) -> int:
    """Return the next length from `count` on that has only small prime factors."""
    step = 1 << max(count.bit_length() - 4, 0)
    return -(-count // step) * step


def compute_modulation_power(envelope: Floats, fft_size: int) -> Floats:
    """Return the squared modulation depth by bin of `envelope` (channels, n).

    The row of a channel with a missing sample, or with a mean of 0, is NaN.
    """
    taper = np.hanning(envelope.shape[1])
    with np.errstate(all="ignore"):
        modulation = envelope / envelope.mean(axis=1, keepdims=True) - 1
        spectrum = np.fft.rfft(modulation * (taper * 2 / taper.sum()), fft_size)
    return np.square(np.abs(spectrum))


def _estimate_floor(power: Floats, average_count: float) -> Floats:
    """Return the mean noise power at each bin of `power`, from running medians."""
    step = _FLOOR_BINS // 2
    padded = np.pad(power, _FLOOR_BINS // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _FLOOR_BINS)
    medians = np.median(windows[::step, ::3], axis=1)  # zero padding makes adjacent bins redundant
    median_over_mean = (1 - 1 / (9 * average_count)) ** 3  # Wilson-Hilferty
    floor = np.interp(np.arange(len(power)), step * np.arange(len(medians)), medians)
    return np.maximum(floor / median_over_mean, 1e-30)


def _compute_evidence(ratios: Floats, average_count: float) -> Floats:
    """Return the log likelihood ratio for means of `average_count` powers, over their floor."""
    return average_count * (ratios - 1 - np.log(ratios))


class SpectrumAnalysis:
    """The `lines` of `power`, a mean of `average_count` independent spectra, lowest first."""

    def __init__(self, power: Floats, average_count: float) -> None:
        self._ratios = ratios = power / _estimate_floor(power, average_count)
        self._average_count = average_count
        is_peak = (power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])
        bins = 1 + np.flatnonzero(is_peak & (ratios[1:-1] > 2) & (power[1:-1] > _MIN_DEPTH**2))
        evidence = _compute_evidence(ratios[bins], average_count)
        bins = bins[(evidence >= MIN_EVIDENCE) & (bins >= _MIN_BIN)]
        neighbours = bins[:, None] + np.arange(-_SIDELOBE_BINS, _SIDELOBE_BINS)
        strongest = power[neighbours.clip(_MIN_BIN, len(power) - 1)].max(axis=1)
        bins = bins[power[bins] > _SIDELOBE_RATIO * strongest]
        before, peak, after = np.sqrt([power[bins - 1], power[bins], power[bins + 1]])
        frequencies = (bins + (after - before) / (2 * (2 * peak - before - after))) / BINS_PER_CYCLE
        columns = frequencies, peak, ratios[bins], _compute_evidence(ratios[bins], average_count)
        self.lines = list(map(SpectralLine._make, np.transpose(columns).tolist()))

    def measure_comb(self, frequencies: Floats) -> float:
        """Return the evidence that `frequencies` together have more power than the floor.

        Each counts as at most a weak line, so that no single line decides.
        """
        bins = np.round(frequencies * BINS_PER_CYCLE).astype(int)
        ratios = np.minimum(self._ratios[bins[bins < len(self._ratios)]], _MAX_COMB_RATIO)
        return float(
            _compute_evidence(np.fmax(ratios.mean(), 1), self._average_count * len(ratios))
        )


def find_strongest_line(
    lines: list[SpectralLine], frequency: float, tolerance: float
) -> SpectralLine | None:
    """Return the deepest of the sorted `lines` within `tolerance` of `frequency`, or None."""
    start = bisect_left(lines, (frequency - tolerance,))
    stop = bisect_left(lines, (frequency + tolerance,), start)
    return max(lines[start:stop], key=attrgetter("depth")) if stop > start else None


class AveragedSpectrum:
    """The exponential mean of one channel's spectra, each of `bin_count` bins."""

    def __init__(self, bin_count: int) -> None:
        self._power = np.zeros(bin_count)
        self._squared_weight = 0.0  # the sum over the segments
        self.segment_count = 0

    def add_power(self, power: Floats) -> None:
        """Add a segment's `power`. Bins above its Nyquist frequency get its median."""
        self.segment_count += 1
        weight = 1 / min(self.segment_count, _MAX_AVERAGED_SEGMENTS)
        power = np.pad(power, (0, max(len(self._power) - len(power), 0)), "median")
        self._power += weight * (power[: len(self._power)] - self._power)
        self._squared_weight = (1 - weight) ** 2 * self._squared_weight + weight**2

    def analyse_mean(self) -> SpectrumAnalysis:
        """Return the analysis of the mean so far."""
        # At an overlap of 3/4, two Hann segments are worth one independent segment.
        return SpectrumAnalysis(self._power, (1 + 1 / self._squared_weight) / 2)
