"""DEMON: a propeller's shaft rate and blade count, from the lines of its noise's envelope."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.transforms.envelope.spectrum import (
    MIN_EVIDENCE,
    SpectralLine,
    SpectrumAnalysis,
    find_strongest_line,
)

REFERENCE_HZ = 4.0
"""The unit of the lines' frequencies, which makes a segment 8 s long."""
MAX_LINE_HZ = 400.0

_MIN_SHAFT_HZ, _MAX_SHAFT_HZ = 0.8, 25.0
_HARMONIC_COUNT = 14  # twice the highest blade count
_BLADE_COUNTS = range(3, 8)
_TOLERANCE_HZ, _RELATIVE_TOLERANCE = 0.035, 0.003
_MAX_CANDIDATE_LINES = 6
_MIN_TOTAL_EVIDENCE = 32.0
_MIN_SECOND_EVIDENCE = 9.0  # noise has a line of MIN_EVIDENCE at one of the harmonics too often
_MISSING_HARMONIC_PENALTY = 0.4
_MIN_SUBMULTIPLE_EVIDENCE = 40.0
_MIN_RELATIVE_DEPTH = 0.5  # of the deepest higher line, which in a bearing is no shaft harmonic
_MIN_COMB_EVIDENCE = 10.0
_COMB_LENGTH = 6  # in multiples of the fundamental under test
_MIN_BLADE_MARGIN = 1.5  # over the next best count
_MIN_BLADE_EVIDENCE = 15.0

Harmonics = dict[int, SpectralLine]


class PropellerEstimate(NamedTuple):
    """The shaft rate that the lines show."""

    shaft_hz: float
    blades: int | None
    harmonic_count: int
    line: SpectralLine  # the harmonic with the most evidence


def _match_harmonics(lines: list[SpectralLine], fundamental: float) -> Harmonics:
    harmonics = {}
    for k in range(1, _HARMONIC_COUNT + 1):
        tolerance = _TOLERANCE_HZ / REFERENCE_HZ + _RELATIVE_TOLERANCE * k * fundamental
        if line := find_strongest_line(lines, k * fundamental, tolerance):
            harmonics[k] = line
    return harmonics


def _score_harmonics(harmonics: Harmonics) -> float:
    """Return the score of a family, or 0 if it does not determine its fundamental."""
    evidence = sorted(line.evidence for line in harmonics.values())
    if len(evidence) < 2 or evidence[-2] < _MIN_SECOND_EVIDENCE or math.gcd(*harmonics) > 1:
        return 0.0
    if sum(evidence) < _MIN_TOTAL_EVIDENCE:
        return 0.0
    # Any two lines are harmonics of some low frequency, so absent low harmonics count against it.
    missing_count = sum(k not in harmonics for k in range(1, min(max(harmonics), 8)))
    score = sum(0.5 + math.log(value / MIN_EVIDENCE) for value in evidence)
    has_adjacent_pair = any(k + 1 in harmonics for k in harmonics)
    is_determined = 1 in harmonics or (has_adjacent_pair and len(harmonics) > 2)
    return score - _MISSING_HARMONIC_PENALTY * missing_count if is_determined else 0.0


def _fit_fundamental(harmonics: Harmonics) -> float:
    """Return the least-squares fundamental, with each line weighted by its evidence."""
    moment = sum(k * line.evidence * line.frequency for k, line in harmonics.items())
    return moment / sum(k * k * line.evidence for k, line in harmonics.items())


def _list_divisors(fundamental: float) -> range:
    return range(2, min(int(fundamental * REFERENCE_HZ / _MIN_SHAFT_HZ), max(_BLADE_COUNTS)) + 1)


def _find_lowest_family(lines: list[SpectralLine], harmonics: Harmonics) -> Harmonics:
    """Return the family of a submultiple if strong lines need it, or else `harmonics`."""
    fundamental = _fit_fundamental(harmonics)
    max_evidence, best = _MIN_SUBMULTIPLE_EVIDENCE, harmonics
    for divisor in _list_divisors(fundamental):
        family = _match_harmonics(lines, fundamental / divisor)
        evidence = sum(line.evidence for k, line in family.items() if k % divisor)
        if evidence > max_evidence and _score_harmonics(family) > 0:
            max_evidence, best = evidence, family
    return best


def _count_blades(harmonics: Harmonics) -> int | None:
    """Return the harmonic that, with its double, clearly dominates, or None."""
    depths = {k: line.depth for k, line in harmonics.items()}
    scores = {n: depths[n] + depths.get(2 * n, 0) if n in depths else 0 for n in _BLADE_COUNTS}
    best, second = sorted(scores, key=lambda n: -scores[n])[:2]
    if best not in harmonics or harmonics[best].evidence < _MIN_BLADE_EVIDENCE:
        return None
    # The harmonics of a modulation at the shaft rate alone decrease with their number.
    is_prominent = depths[best] > depths.get(best - 1, 0)
    return best if is_prominent and scores[best] >= _MIN_BLADE_MARGIN * scores[second] else None


def _find_comb_divisor(spectra: list[SpectrumAnalysis], fundamental: float) -> int:
    """Return the n for which lines too weak to find singly lie at `fundamental` / n, or 1."""
    max_evidence, best = _MIN_COMB_EVIDENCE, 1
    for divisor in _list_divisors(fundamental):
        multiples = np.array([k for k in range(1, _COMB_LENGTH * divisor) if k % divisor])
        evidence = max(each.measure_comb(multiples * fundamental / divisor) for each in spectra)
        if evidence > max_evidence:
            max_evidence, best = evidence, divisor
    return best


def find_propeller(spectra: list[SpectrumAnalysis]) -> PropellerEstimate | None:
    """Return the best harmonic family in the `spectra` of all bands, or None if there is none.

    The blade count is from the last band that has a harmonic from the third on.
    """
    lines = sorted(line for spectrum in spectra for line in spectrum.lines)
    strongest = sorted(lines, key=lambda line: -line.evidence)[:_MAX_CANDIDATE_LINES]
    candidates = [line.frequency / k for line in strongest for k in range(1, 9)]
    families = [
        _match_harmonics(lines, fundamental)
        for fundamental in candidates
        if _MIN_SHAFT_HZ <= fundamental * REFERENCE_HZ <= _MAX_SHAFT_HZ
    ]
    best = max(families, key=_score_harmonics, default={})
    if _score_harmonics(best) <= 0:
        return None
    best = _find_lowest_family(lines, best)
    fundamental = _fit_fundamental(best)
    higher = [line.depth for line in lines if line.frequency > _HARMONIC_COUNT * fundamental]
    if max(line.depth for line in best.values()) < _MIN_RELATIVE_DEPTH * max(higher, default=0):
        return None
    fundamental /= _find_comb_divisor(spectra, fundamental)
    by_band = [_match_harmonics(spectrum.lines, fundamental) for spectrum in reversed(spectra)]
    blade_harmonics = next((h for h in by_band if h.keys() & set(_BLADE_COUNTS)), {})
    line = max(best.values(), key=lambda line: line.evidence)
    blades = _count_blades(blade_harmonics)
    return PropellerEstimate(fundamental * REFERENCE_HZ, blades, len(best), line)
