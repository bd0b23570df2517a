"""`find_tones`: the sinusoids of one record."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Array, Floats, to_records
from eefstream.errors import check_input
from eefstream.framing.geometry import MAX_RATE
from eefstream.models.ar.selection import select_order
from eefstream.models.tones.combs import HarmonicFamily, find_families
from eefstream.models.tones.search import SearchResult, search_tones
from eefstream.models.tones.wander import Component, merge_wandering_tones
from eefstream.quantities import to_integer
from eefstream.theory.criteria import compute_eef
from eefstream.theory.thresholds import compute_search_threshold

MAX_TONES = 512
MIN_SAMPLES, MAX_SAMPLES = 32, 2**24
_MAX_AR_ORDER = 8
_MIN_RESOLVED_BINS = 1.5
_FIT_RADIUS_BINS = 20  # of the bins that a tone is fitted to
_CERTAIN_PEAK_RATIO = 1000.0  # of a peak to adjacent bins; no resonance of noise reaches it


@dataclass(frozen=True)
class Tones:
    """Tones A cos(2 pi f t + phase) in ascending frequency, with t = 0 at the first sample."""

    frequencies: Floats
    amplitudes: Floats
    phases: Floats
    scores: Floats
    """The EEF of each tone, given the others."""
    threshold: float
    widths: Floats
    """The width in Hz of a tone that wanders, or else 0: the span of a linear sweep that has the
    same standard deviation of frequency."""

    @cached_property
    def families(self) -> tuple[HarmonicFamily, ...]:
        """The harmonic families of the tones, by ascending fundamental."""
        return find_families(self.frequencies)

    @property
    def order(self) -> int:
        """The number of tones."""
        return len(self.frequencies)


def _synthesise_tones(tones: Array, size: int) -> Floats:
    """Return `size` samples of the sum of `tones`."""
    samples, offsets = np.zeros(size), np.arange(-size / 2, size / 2)
    for frequency, cosine, sine, _ in tones.tolist():
        angles = (2 * np.pi * frequency / size) * offsets + math.atan2(sine, cosine)
        samples += math.hypot(cosine, sine) * np.cos(angles)
    return samples


def _compute_description_length(x: Floats) -> float:
    """Return twice the description length, in nats, of `x` as AR noise (Kay 2005, eq. 37)."""
    variances = select_order(x, min(_MAX_AR_ORDER, len(x) // 8), pfa=1).variances
    lengths = len(x) * np.log(variances + 1e-300) + np.arange(len(variances)) * math.log(len(x))
    return float(lengths.min())


def _is_certain_tone(frequency: float, power: Floats) -> bool:
    k = min(round(frequency), len(power) - 1)
    adjacent = np.append(power[max(k - 8, 1) : max(k - 2, 1)], power[k + 3 : k + 9])
    return bool(power[k] > _CERTAIN_PEAK_RATIO * np.median(adjacent))


def _reject_resonances(record: Floats, tones: Array, is_certain: Array, min_glr: float) -> Array:
    """Return a mask of the sorted `tones`: False where AR noise explains one equally well.

    The noise floor is too smooth to follow a sharp resonance, which then passes as a tone.
    """
    frequencies, size = tones["frequency"].tolist(), len(record)
    is_accepted = np.ones(len(tones), bool)
    # Unresolved tones can cancel each other, so each group is accepted or rejected as a whole.
    group_starts = np.flatnonzero(np.diff(frequencies) > _MIN_RESOLVED_BINS) + 1
    groups = [slice(*bounds) for bounds in pairwise([0, *group_starts.tolist(), len(tones)])]
    certain = [group for group in groups if any(is_certain[group])]
    uncertain = [group for group in groups if not any(is_certain[group])]
    if not uncertain:
        return is_accepted
    residual = record - sum(_synthesise_tones(tones[group], size) for group in certain)

    def compute_length_with(group: slice) -> float:
        remainder = residual - _synthesise_tones(tones[group], size)
        return _compute_description_length(remainder) + min_glr * len(tones[group])

    if len(uncertain) > 1:
        uncertain.sort(key=compute_length_with)
    lengths, penalty = [_compute_description_length(residual)], 0.0
    for group in uncertain:
        residual = residual - _synthesise_tones(tones[group], size)
        penalty += min_glr * len(tones[group])
        lengths.append(_compute_description_length(residual) + penalty)
    for group in uncertain[int(np.argmin(lengths)) :]:
        is_accepted[group] = False
    return is_accepted


def _list_components(tones: Array) -> list[Component]:
    bins = tones["frequency"]
    phasors = (tones["cosine"] + 1j * tones["sine"]) * np.exp(-1j * np.pi * bins)
    return list(map(Component, bins.tolist(), phasors.tolist(), tones["glr"].tolist()))


def _combine_passes(
    record: Floats, found: SearchResult, min_glr: float
) -> tuple[list[Component], Array]:
    """Return the lines of `found`, and the tones that they consist of, in the same order.

    Steady tones fit a wandering line badly, so the final pass drops its tones and those near it.
    There the provisional tones are used.
    """
    provisional = found.provisional_tones
    merged = merge_wandering_tones(_list_components(provisional), record)
    if len(merged) == len(provisional):
        return _list_components(found.tones), found.tones
    parts = np.split(provisional, np.cumsum([line.tone_count for line in merged])[:-1])
    pairs = [pair for pair in zip(merged, parts, strict=True) if pair[1]["glr"].max() > min_glr]
    # One tone beside a provisional peak of noise is no evidence of wander.
    parts = [part for _, part in pairs if len(part) > 2 or (part["glr"] > min_glr).sum() > 1]
    wandering = np.array([frequency for part in parts for frequency in part["frequency"]])

    def is_near_wander(line: Component) -> bool:
        return bool((np.abs(wandering - line.frequency) < _FIT_RADIUS_BINS).any())

    pairs = [(line, part) for line, part in pairs if is_near_wander(line)]
    for index, line in enumerate(_list_components(found.tones)):
        if not is_near_wander(line):
            pairs.append((line, found.tones[index : index + 1]))
    pairs.sort(key=lambda pair: pair[0].frequency)
    tones = np.concatenate([provisional[:0], *(part for _, part in pairs)])
    return [line for line, _ in pairs], tones


def _select_lines(record: Floats, found: SearchResult, min_glr: float) -> list[Component]:
    """Return the steady and wandering lines of `found`, without the resonances of noise."""
    lines, tones = _combine_passes(record, found, min_glr)
    if not lines:
        return []
    line_indices = np.repeat(np.arange(len(lines)), [line.tone_count for line in lines])
    is_certain = np.array([line.is_certain for line in lines])[line_indices]
    is_certain |= [_is_certain_tone(f, found.power) for f in tones["frequency"].tolist()]
    is_accepted = _reject_resonances(record, tones, is_certain, min_glr)
    return [lines[index] for index in np.unique(line_indices[is_accepted]).tolist()]


def find_tones(x: ArrayLike, rate: float = 1.0, max_tones: int = 64, pfa: float = 0.01) -> Tones:
    """Count the sinusoids of unknown frequency in noise of any smooth spectrum, and fit them.

    A tone whose GLR against the noise around it is l scores l - 2 (ln(l / 2) + 1) (Kay 2005,
    eq. 32). It counts if that passes a threshold which the best of all frequencies passes in noise
    with probability `pfa`. Tones are fitted jointly, so they may be closer than a bin. A line
    that wanders is one tone, with its mean frequency and a width.

    `x` has the shape (samples,), with 32 to 2**24 samples at `rate` Hz. At most `max_tones` are
    returned. Frequencies are in Hz, amplitudes in the unit of `x`, and phases in radians.

    >>> t = np.arange(512) / 8000
    >>> x = np.cos(2 * np.pi * 1000 * t) + 0.5 * np.cos(2 * np.pi * 1008 * t + 1)
    >>> tones = find_tones(x + np.random.default_rng(0).normal(0, 0.01, 512), rate=8000)
    >>> tones.frequencies.round(), tones.amplitudes.round(1)
    (array([1000., 1008.]), array([1. , 0.5]))
    """
    record, max_tones = to_records(x, min_length=MIN_SAMPLES), to_integer(max_tones, "max_tones")
    size = len(record)
    check_input(record.ndim == 1, f"x must be one record, got shape {record.shape}")
    check_input(size <= MAX_SAMPLES, f"x must have at most {MAX_SAMPLES:,} samples, got {size:,}")
    check_input(0 < rate <= MAX_RATE, f"rate must be in (0, {MAX_RATE:g}] Hz, got {rate}")
    check_input(1 <= max_tones <= MAX_TONES, f"max_tones must be 1 to {MAX_TONES}, got {max_tones}")
    min_glr, scale = compute_search_threshold(pfa, size), float(np.abs(record).max()) or 1.0
    record = record / scale
    found = search_tones(record, min(max_tones, size // 6), min_glr)
    lines = _select_lines(record, found, min_glr)
    phasors = scale * np.array([line.phasor for line in lines], complex)
    return Tones(
        frequencies=np.array([line.frequency for line in lines]) * rate / size,
        amplitudes=np.abs(phasors),
        phases=np.angle(phasors),
        scores=compute_eef(np.array([line.glr for line in lines]), 2),
        threshold=float(compute_eef(min_glr, 2)),
        widths=np.array([line.width for line in lines]) * rate / size,
    )
