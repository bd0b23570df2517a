"""One track's update: peak association and the score that confirms or deletes it.

A peak above the noise floor starts a tentative track. Its score is a CUSUM of its peaks' EEF
values, with a drift above the mean for noise. At CONFIRMATION_SCORE the track becomes a line, and
at 0 it is deleted. So a line survives a fade, and an impulse creates none.
"""

import math
from typing import NamedTuple

import numpy as np

from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import Pointer
from eefstream.models.noise_floor import Spectrum, interpolate_peak, is_peak
from eefstream.theory.criteria import compute_eef

TRACK = np.dtype(
    [
        ("frequency", "f8"),  # in bins
        ("power", "f8"),  # of this frame's peak, or 0 without one
        ("mean_power", "f8"),  # exponential moving average of `power`
        ("mean_prominence", "f8"),  # the same of the peak's SNR against the adjacent bins
        ("floor", "f8"),  # noise power at `frequency`
        ("score", "f8"),  # CUSUM of EEF values
        ("id", "i8"),  # 0 while tentative
        ("first_index", "i8"),  # sample index at the end of the first frame with a peak
        ("last_index", "i8"),  # the same for the last frame with a peak
    ],
    align=True,
)

# Ratios of peak power to the noise floor.
DETECTION_SNR = 5.0
_STRONG_SNR = 10.0

CONFIRMATION_SCORE = 36.0  # EEF, summed over independent windows
# EEF per frame.
_MAX_INCREMENT = 18.0
_DROPOUT_PENALTY = 8.0

_DROPOUT_FRACTION = 0.1  # of `mean_power`, below which a peak is not the line's
_MATURITY_WINDOWS = 60  # the age by which the cap on a score has about doubled
_WEAK_GATE_BINS, _STRONG_GATE_BINS = 1.5, 4.5  # maximum frequency change in a quarter window
_NEIGHBOURHOOD_BINS = 7  # on each side of a peak
_LOCAL_LEVEL_FACTOR = 1.3  # on the geometric mean of the neighbourhood


class Scoring(NamedTuple):
    """The parameters of a track's CUSUM."""

    tentative_drift: float  # EEF per frame
    confirmed_drift: float
    gain: float  # a factor on the increments


@register_helper
def has_steady_peak(track: np.void, spectrum: Spectrum) -> bool:
    """Return whether `spectrum` has a detected peak within a bin of `track`."""
    power, nearest = spectrum.power, int(track["frequency"])
    for k in range(max(nearest, 2), min(nearest + 2, spectrum.size // 2)):
        if power[k] > DETECTION_SNR * spectrum.floor[k] and is_peak(power, k, spectrum.size):
            return True
    return False


@register_inline
def _correct_scalloping(power: float, offset_bins: float) -> float:
    """Return the power of a tone that shows `power` at `offset_bins` under a Hann taper."""
    offset = abs(offset_bins) + 1e-9
    return power * (math.pi * offset * (1 - offset * offset) / math.sin(math.pi * offset)) ** 2


@register_inline
def _compute_local_snr(power: Pointer, floor: float, k: int, size: int) -> float:
    """Return power[k] over `floor`, or over its neighbourhood if a broad peak raises that."""
    log_sum, count = 0.0, 0
    for i in range(max(k - _NEIGHBOURHOOD_BINS, 1), min(k + _NEIGHBOURHOOD_BINS + 1, size // 2)):
        if abs(i - k) > 1:
            log_sum += math.log(power[i] / floor + 0.1)
            count += 1
    return power[k] / (floor * max(_LOCAL_LEVEL_FACTOR * math.exp(log_sum / count), 1.0))


@register_inline
def _is_sideband(power: Pointer, k: int, size: int) -> bool:
    """Return whether bin `k` is masked by a stronger peak, as a modulated line's sidebands are."""
    for i in range(max(k - _NEIGHBOURHOOD_BINS, 1), min(k + _NEIGHBOURHOOD_BINS + 1, size // 2)):
        if power[i] > power[k] * (1.0 if abs(i - k) < 3 else 2.0 ** (abs(i - k) - 2)):
            return True
    return False


@register_inline
def _associate_peak(track: np.void, spectrum: Spectrum, is_free: Pointer, hop_ratio: float) -> int:
    """Return the bin of the best free peak within the gate of `track`, or 0 if there is none."""
    power, floor = spectrum.power, spectrum.floor
    frequency, gate = track["frequency"], _WEAK_GATE_BINS
    if track["mean_power"] > _STRONG_SNR * track["floor"]:
        gate = _STRONG_GATE_BINS * max(4 * min(hop_ratio, 1.0), 1.0)
    start = max(int(frequency - gate + 1), 2)
    stop = min(int(frequency + gate + 1), spectrum.size // 2)
    best_bin, best_merit = 0, 0.0
    for k in range(start, stop):
        if is_free[k] and is_peak(power, k, spectrum.size):
            distance = abs(k - frequency)
            min_power = max(_STRONG_SNR * floor[k], _DROPOUT_FRACTION * track["mean_power"])
            merit = power[k] / (1 + distance)
            if (distance <= _WEAK_GATE_BINS or power[k] > min_power) and merit > best_merit:
                best_bin, best_merit = k, merit
    return best_bin


@register_helper
def update_track(
    track: np.void, spectrum: Spectrum, is_free: Pointer, hop: int, end_index: int, scoring: Scoring
) -> None:
    """Associate a peak of `spectrum` with `track`, a `TRACK` record, and update its score.

    `is_free` marks the bins that can be associated, and the chosen one is cleared. The frame
    ends at the sample `end_index`, `hop` samples after the previous one.
    """
    power, floor = spectrum.power, spectrum.floor
    size, hop_ratio, snr = spectrum.size, hop / spectrum.size, 0.0
    k = _associate_peak(track, spectrum, is_free, hop_ratio)
    track["power"] = 0.0
    track["floor"] = floor[min(int(track["frequency"] + 0.5), size // 2 - 1)]
    if k:
        is_free[k] = False
        frequency = interpolate_peak(power, k)
        smoothing_gain = min(power[k] / (_STRONG_SNR * floor[k]), 1.0)
        track["power"] = _correct_scalloping(power[k], frequency - k)
        track["frequency"] += (frequency - track["frequency"]) * smoothing_gain
        if not _is_sideband(power, k, size):
            snr = _compute_local_snr(power, floor[k], k, size)

    dropout_power = _DROPOUT_FRACTION * track["mean_power"]
    is_dropout = snr < DETECTION_SNR and dropout_power > max(track["power"], 2 * track["floor"])
    drift = scoring.confirmed_drift if track["id"] else scoring.tentative_drift
    increment = min(compute_eef(2 * snr, 2.0), _MAX_INCREMENT) - drift
    if is_dropout:
        increment -= _DROPOUT_PENALTY
    increment *= scoring.gain
    maturity = min((end_index - track["first_index"]) / (_MATURITY_WINDOWS * size), 1.0)
    max_score = CONFIRMATION_SCORE * (1.1 + maturity)
    # Overlapping frames are not independent, so their increments are weighted down.
    track["score"] = min(track["score"] + increment * min(1.5 * hop_ratio, 1.0), max_score)
    if snr > DETECTION_SNR and track["power"] > dropout_power:
        track["last_index"] = end_index
    if not is_dropout:
        track["mean_prominence"] += (snr - track["mean_prominence"]) * min(0.5 * hop_ratio, 0.5)
        track["mean_power"] += (track["power"] - track["mean_power"]) * min(0.5 * hop_ratio, 0.5)
