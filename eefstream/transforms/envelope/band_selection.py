"""Chooses the band of `--envelope auto`."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.transforms.envelope.spectrum import (
    MIN_EVIDENCE,
    AveragedSpectrum,
    compute_modulation_power,
    round_fft_length,
)

Band = tuple[float, float]
"""The low and the high edge in Hz."""

_OCTAVE_COUNT = 6
_HIGHEST_EDGE = 0.44  # cycles per sample, below a recorder's anti-alias filter
_MAX_CHANNELS = 8
_MIN_SAMPLES = 1024
_MIN_WIDTH_BINS = 64
_SEGMENT_SECONDS = 4.0
_MAX_LINE_HZ = 1000.0
_MIN_MODULATION = 3.0  # noise stays below
_MIN_EXCESS_KURTOSIS = 0.5
_MIN_RELATIVE_SCORE = 2 / 3


def _build_band(rate: float, low: float, high: float) -> Band:
    """Return the band for edges in cycles per sample, rounded so that a user can type it."""
    return float(f"{low * rate:.3g}"), float(f"{min(high, _HIGHEST_EDGE) * rate:.3g}")


def get_default_band(rate: float) -> Band:
    """Return the top two octaves at `rate` Hz, where impacts and cavitation dominate."""
    return _build_band(rate, 1 / 8, 1 / 2)


def _list_bands(rate: float) -> list[Band]:
    """Return each band of two octaves and of one, the highest first."""
    return [
        _build_band(rate, 2.0 ** -(top + width), 2.0**-top)
        for top in range(1, _OCTAVE_COUNT + 1)
        for width in (2, 1)
        if top + width <= _OCTAVE_COUNT + 1
    ]


def _measure_modulation(envelope: Floats, seconds: float) -> float:
    """Return a score that rises with the number of lines, and slowly with their strength."""
    length = round(len(envelope) * min(_SEGMENT_SECONDS / seconds, 0.5))
    fft_size = round_fft_length(4 * length)
    bin_count = min(round(_MAX_LINE_HZ * seconds * fft_size / len(envelope)), fft_size // 4)
    segments = np.lib.stride_tricks.sliding_window_view(envelope, length)[:: length // 4]
    spectrum = AveragedSpectrum(max(bin_count, _MIN_WIDTH_BINS))
    for power in compute_modulation_power(segments, fft_size):
        if np.isfinite(power[0]):
            spectrum.add_power(power)
    lines = spectrum.analyse_mean().lines if spectrum.segment_count else []
    return sum(max(math.log(line.evidence / (2 * MIN_EVIDENCE)), 0) for line in lines)


def _measure_band(dft: Array, band: Band, seconds: float) -> tuple[float, float]:
    """Return the modulation score and the excess kurtosis of `band` in one channel's `dft`."""
    bins = dft[round(band[0] * seconds) : round(band[1] * seconds)]
    if len(bins) < _MIN_WIDTH_BINS or not bins.any():
        return 0.0, 0.0
    bins = (bins / np.abs(bins).max()).astype(np.complex64)
    power = np.square(np.abs(np.fft.ifft(bins, round_fft_length(3 * len(bins) // 2))), dtype=float)
    power = power[len(power) // 64 : -len(power) // 64]  # the ends of the record cause transients
    kurtosis = np.mean(np.square(power)) / power.mean() ** 2 - 2
    group = max(int(len(power) / (4 * _MAX_LINE_HZ * seconds)), 1)
    envelope = np.sqrt(power[: len(power) // group * group]).reshape(-1, group).mean(axis=1)
    return _measure_modulation(envelope, seconds), float(kurtosis)


def choose_band(samples: Array, rate: float, min_width_hz: float = 0.0) -> Band:
    """Return the most modulated band of `samples` (n, channels), or else the most impulsive one.

    For featureless noise it is the default band. No band under `min_width_hz` is considered.
    """
    bands = [band for band in _list_bands(rate) if band[1] - band[0] >= min_width_hz]
    if len(samples) < _MIN_SAMPLES or not bands:
        return get_default_band(rate)
    step = 1 << max(len(samples).bit_length() - 6, 0)  # a length with small factors is fast
    samples = samples[: len(samples) // step * step]
    scores = np.zeros((len(bands), 2))
    for channel in samples.T[:_MAX_CHANNELS]:
        is_finite = np.isfinite(channel)
        if is_finite.any():
            dft = np.fft.rfft(np.where(is_finite, channel - channel[is_finite].mean(), 0.0))
            measures = [_measure_band(dft, band, len(samples) / rate) for band in bands]
            scores = np.fmax(scores, measures)
    for values, minimum in zip(scores.T, (_MIN_MODULATION, _MIN_EXCESS_KURTOSIS), strict=True):
        if values.max() >= minimum:
            # Shaft and gear vibration weaken with frequency, so the highest good band is best.
            return bands[np.argmax(values >= _MIN_RELATIVE_SCORE * values.max())]
    return get_default_band(rate)
