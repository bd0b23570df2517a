"""Groups the lines of one spectrum into harmonic families.

A comb's likelihood is compared with that of unrelated lines at the same local density. Each line
gains by how well the lower ones predict it. The comb pays for the search over fundamentals, and
for stating which harmonics are present. So half the fundamental loses by its absent harmonics,
and twice the fundamental by the lines that it leaves. Only ratios of frequencies matter.
"""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline
from eefstream.theory.criteria import compute_eef

MAX_FAMILIES = 8
MAX_HARMONIC = 512
MAX_DRIFT = 0.03  # relative change of a followed fundamental from one frame to the next

_MIN_LINES = 3
_MAX_ABSENT_RUN = 16  # consecutive harmonics
_MAX_FIRST_HARMONIC = 8  # higher ones are tried only at the spacing of adjacent lines
_NEIGHBOUR_COUNT = 3  # that give a line's density and spacings
_MAX_SEEDS = 4  # lines from which a fundamental that is roughly known is refitted
# Multiples of a fundamental that may be families of their own.
_SPLIT_RATIOS = np.union1d(np.arange(3, 25) / 2, np.arange(4, 25) / 3)
_DENSE_OCCUPANCY = 0.7  # a sparser comb may be the common divisor of several families
# Scales of a line's Cauchy-distributed error, as fractions of the fundamental.
_ERROR_SCALES = (1e-4, 1e-3, 5e-3, 2e-2)
_GATE_SCALES = 6.0
_MIN_MEMBER_GATE = 0.01  # of the fundamental
_DUPLICATE_TOLERANCE = 5e-4  # relative difference of two fundamentals
_SEARCH_COST = math.log(5.0)  # nats: the fundamental is log-uniform over 5 e-folds
_PARAMETER_COUNT = 2.0  # the fundamental and the error scale
_MIN_EEF = 1.0
_CERTAIN_LOG_RATIO = 20.0  # nats
_FOLLOWED_BONUS = 5.0  # nats: a followed fundamental needs no search


class Comb(NamedTuple):
    """A fitted family."""

    log_ratio: float  # penalised log-likelihood ratio against unrelated lines, in nats
    hz: float
    error_scale: float
    last_harmonic: int
    occupancy: float  # the share of the observable harmonics up to that one which have a line


class Grouping(NamedTuple):
    """The inputs, results and scratch arrays of `group_lines`."""

    min_hz: float  # harmonics below it cannot be observed
    followed_hz: Floats  # (MAX_FAMILIES,): the fundamentals of earlier frames, or NaN
    bonuses: Floats  # (MAX_FAMILIES,): 1 for a confirmed one of `followed_hz`, or else 0
    fundamentals_hz: Floats  # (MAX_FAMILIES,): the result, strongest first
    scores: Floats  # (MAX_FAMILIES,): the EEF of each, given the stronger ones
    harmonics: Array  # (MAX_FAMILIES, MAX_HARMONIC + 1): whether each is present
    spacings_hz: Floats  # (max lines,): the inverse of the density of lines at each
    is_free: Array  # (max lines,): whether a line is in no family yet
    was_free: Array  # (max lines,): a copy of `is_free` during `_split_comb`
    log_factorials: Floats  # (MAX_HARMONIC + 2,)


class HarmonicFamily(NamedTuple):
    """Tones at the `harmonic_numbers` of `fundamental` Hz, which itself may be absent."""

    fundamental: float
    harmonic_numbers: tuple[int, ...]
    score: float
    """The EEF of the family, given the stronger ones."""


def allocate_grouping(max_lines: int, min_hz: float) -> Grouping:
    """Return a `Grouping` for up to `max_lines` lines that were sought above `min_hz`."""
    return Grouping(
        min_hz=float(min_hz),
        followed_hz=np.full(MAX_FAMILIES, np.nan),
        bonuses=np.zeros(MAX_FAMILIES),
        fundamentals_hz=np.zeros(MAX_FAMILIES),
        scores=np.zeros(MAX_FAMILIES),
        harmonics=np.zeros((MAX_FAMILIES, MAX_HARMONIC + 1), np.uint8),
        spacings_hz=np.zeros(max_lines),
        is_free=np.zeros(max_lines, np.uint8),
        was_free=np.zeros(max_lines, np.uint8),
        log_factorials=np.append(0.0, np.log(np.arange(1, MAX_HARMONIC + 2)).cumsum()),
    )


@register_inline
def _estimate_spacing(lines: Floats, index: int) -> float:
    """Return the mean spacing of `lines` around `index`, from its nearest neighbours."""
    low = high = index
    for _ in range(min(_NEIGHBOUR_COUNT, len(lines) - 1)):
        below = lines[index] - lines[low - 1] if low else math.inf
        above = lines[high + 1] - lines[index] if high + 1 < len(lines) else math.inf
        if below < above:
            low -= 1
        else:
            high += 1
    return (lines[high] - lines[low]) / (high - low)


@register_inline
def _compute_pattern_cost(log_factorials: Floats, present: int, total: int) -> float:
    """Return the nats that state `total`, and which `present` of so many harmonics have lines."""
    subsets = log_factorials[total + 1] - log_factorials[present] - log_factorials[total - present]
    return subsets + log_factorials[total] - log_factorials[total - 1]


@register_inline
def _compute_thinning_gain(member_count: int, free_count: int, line_count: int) -> float:
    """Return the nats gained because fewer than `line_count` lines are unrelated.

    They are `free_count` without the comb, and `member_count` fewer with it (Poisson densities).
    """
    rest = free_count - member_count
    gain = member_count * (1 + math.log(line_count / free_count))
    return gain + (rest * math.log(rest / free_count) if rest else 0.0)


@register_helper
def _fit_comb(lines: Floats, grouping: Grouping, seed: int, first: int, scale: float) -> Comb:
    """Return the best comb whose lowest line, at index `seed`, is the harmonic `first`."""
    hz, weight = lines[seed] / first, float(first * first)
    unobserved = min(int(grouping.min_hz / hz), first - 1)
    log_ratio = math.log(min(grouping.spacings_hz[seed] / lines[seed], 1.0)) - _SEARCH_COST
    best, inverse_hz = Comb(-math.inf, hz, scale, first, 0.0), 1 / hz
    last, count, free_count = first, 1, 0
    for i in range(seed + 1, len(lines)):
        free_count += grouping.is_free[i]
        harmonic = int(min(lines[i] * inverse_hz + 0.5, MAX_HARMONIC + 1.0))
        if harmonic > min(last + _MAX_ABSENT_RUN + 1, MAX_HARMONIC):
            break
        error = lines[i] - harmonic * hz
        variance = (scale * hz) ** 2 * (weight + harmonic * harmonic)  # times `weight`
        if harmonic == last or error * error * weight > _GATE_SCALES**2 * variance:
            continue
        if i + 1 < len(lines) and abs(lines[i + 1] - harmonic * hz) < abs(error):
            continue
        if not grouping.is_free[i]:  # a line of a stronger family is no evidence either way
            last, unobserved = harmonic, unobserved + 1
            continue
        variance /= weight
        robust_weight = variance / (variance + error * error)
        ratio = grouping.spacings_hz[i] * robust_weight / (math.pi * math.sqrt(variance))
        if ratio < 1:
            continue
        weight += robust_weight * harmonic * harmonic
        hz += robust_weight * harmonic * error / weight
        log_ratio += math.log(ratio)
        last, count, inverse_hz = harmonic, count + 1, 1 / hz
        total = log_ratio - _compute_pattern_cost(grouping.log_factorials, count, last - unobserved)
        total += _compute_thinning_gain(count - 1, free_count, i - seed)
        if count >= _MIN_LINES and total > best.log_ratio:
            best = Comb(total, hz, scale, last, count / (last - unobserved))
    return best


@register_helper
def _select_comb(lines: Floats, grouping: Grouping, seed: int, first: int, best: Comb) -> Comb:
    """Return the better of `best` and the combs in which line `seed` is the harmonic `first`."""
    bonus = 0.0
    for j in range(MAX_FAMILIES):
        if abs(lines[seed] - first * grouping.followed_hz[j]) < MAX_DRIFT * lines[seed]:
            bonus = max(bonus, _FOLLOWED_BONUS * grouping.bonuses[j])
    for scale in _ERROR_SCALES:
        comb = _fit_comb(lines, grouping, seed, first, scale)
        if comb.log_ratio + bonus > best.log_ratio:
            best = Comb(comb.log_ratio + bonus, comb.hz, scale, comb.last_harmonic, comb.occupancy)
    return best


@register_inline
def _create_null_comb() -> Comb:
    return Comb(0.0, 0.0, 0.0, 0, 0.0)


@register_helper
def _refit_comb(lines: Floats, grouping: Grouping, hz: float, best: Comb) -> Comb:
    """Return the better of `best` and the combs with a fundamental within MAX_DRIFT of `hz`."""
    seed_count = 0
    for seed in range(len(lines)):
        first = int(min(lines[seed] / hz + 0.5, MAX_HARMONIC))
        is_near = abs(lines[seed] - first * hz) < min(MAX_DRIFT * lines[seed], 0.25 * hz)
        if grouping.is_free[seed] and is_near:
            comb = _select_comb(lines, grouping, seed, first, _create_null_comb())
            best, seed_count = comb if comb.log_ratio > best.log_ratio else best, seed_count + 1
            if comb.occupancy >= _DENSE_OCCUPANCY or seed_count == _MAX_SEEDS:
                break
    return best


@register_helper
def _search_combs(lines: Floats, grouping: Grouping, best: Comb) -> Comb:
    """Return the better of `best` and the combs of any fundamental."""
    if best.occupancy >= _DENSE_OCCUPANCY and best.log_ratio > _CERTAIN_LOG_RATIO:
        hz = best.hz  # only a divisor can explain these lines better
        for divisor in range(2, _MAX_FIRST_HARMONIC + 1):
            best = _refit_comb(lines, grouping, hz / divisor, best)
        return best
    for seed in range(len(lines) - _MIN_LINES + 1):
        if not grouping.is_free[seed]:
            continue
        for first in range(1, _MAX_FIRST_HARMONIC + 1):
            best = _select_comb(lines, grouping, seed, first, best)
        for i in range(seed + 1, min(seed + _NEIGHBOUR_COUNT + 1, len(lines))):
            ratio = lines[seed] / (lines[i] - lines[seed])
            if _MAX_FIRST_HARMONIC + 0.5 < ratio < MAX_HARMONIC:
                best = _select_comb(lines, grouping, seed, int(ratio + 0.5), best)
    return best


@register_helper
def _claim_lines(lines: Floats, is_free: Array, comb: Comb, harmonics: Array) -> None:
    """Clear `is_free` for the lines of `comb`, and set their `harmonics`."""
    gate = max(_GATE_SCALES * comb.error_scale, _MIN_MEMBER_GATE) * comb.hz
    for i in range(len(lines)):
        harmonic = int(min(lines[i] / comb.hz + 0.5, MAX_HARMONIC))
        error = abs(lines[i] - harmonic * comb.hz)
        is_nearest = (i == 0 or error <= abs(lines[i - 1] - harmonic * comb.hz)) and (
            i + 1 == len(lines) or error <= abs(lines[i + 1] - harmonic * comb.hz)
        )
        if 1 <= harmonic <= comb.last_harmonic and error < gate and is_nearest:
            is_free[i], harmonics[harmonic] = False, True


@register_helper
def _split_comb(lines: Floats, grouping: Grouping, comb: Comb, scratch: Array) -> Comb:
    """Return `comb`, or the best of its multiples if those explain the lines better together.

    Otherwise families of 50 and 60 Hz would be one of 10 Hz.
    """
    for i in range(len(lines)):
        grouping.was_free[i] = grouping.is_free[i]
    strongest, total = comb, 0.0
    for index in range(MAX_FAMILIES):
        part = _create_null_comb()
        for multiple in _SPLIT_RATIOS:
            candidate = _refit_comb(lines, grouping, multiple * comb.hz, part)
            is_multiple = abs(candidate.hz - multiple * comb.hz) < _MIN_MEMBER_GATE * candidate.hz
            if is_multiple and candidate.occupancy >= _DENSE_OCCUPANCY:
                part = candidate
        if not part.last_harmonic:
            break
        if index == 0:
            strongest = part
        total += part.log_ratio
        _claim_lines(lines, grouping.is_free, part, scratch)
    for i in range(len(lines)):
        grouping.is_free[i] = grouping.was_free[i]
    return strongest if total > comb.log_ratio else comb


@register_inline
def _clear_bonus(grouping: Grouping, hz: float) -> None:
    """Clear the bonus nearest to `hz`, so that a followed fundamental supports only one comb."""
    nearest, min_distance = -1, MAX_DRIFT * hz
    for j in range(MAX_FAMILIES):
        if grouping.bonuses[j] and abs(grouping.followed_hz[j] - hz) < min_distance:
            nearest, min_distance = j, abs(grouping.followed_hz[j] - hz)
    if nearest >= 0:
        grouping.bonuses[nearest] = 0.0


@compile_kernel
def group_lines(lines: Floats, grouping: Grouping, is_search: bool) -> int:
    """Fill in the results of `grouping` for `lines`, ascending in Hz. Return the family count.

    Families are added while the EEF of the next passes a threshold. Without `is_search`, only
    fundamentals near `grouping.followed_hz` are tried.
    """
    if len(lines) < _MIN_LINES:
        return 0
    for i in range(len(lines)):
        grouping.spacings_hz[i], grouping.is_free[i] = _estimate_spacing(lines, i), lines[i] > 0
    count = 0
    for _ in range(MAX_FAMILIES):
        comb = _create_null_comb()
        for hz in grouping.followed_hz:
            if hz > 0:
                comb = _refit_comb(lines, grouping, hz, comb)
        if is_search:
            comb = _search_combs(lines, grouping, comb)
            if 0 < comb.occupancy < _DENSE_OCCUPANCY:
                comb = _split_comb(lines, grouping, comb, grouping.harmonics[count])
        score = compute_eef(2 * comb.log_ratio, _PARAMETER_COUNT)
        if score < _MIN_EEF:
            break
        for harmonic in range(MAX_HARMONIC + 1):
            grouping.harmonics[count, harmonic] = False
        grouping.fundamentals_hz[count], grouping.scores[count] = comb.hz, score
        # The harmonics beyond a long absent run join the family that has their fundamental.
        index = 0
        while abs(grouping.fundamentals_hz[index] - comb.hz) > _DUPLICATE_TOLERANCE * comb.hz:
            index += 1
        _claim_lines(lines, grouping.is_free, comb, grouping.harmonics[index])
        if grouping.harmonics[index].sum() >= _MIN_LINES:
            count = max(count, index + 1)
            _clear_bonus(grouping, comb.hz)
    return count


def find_families(frequencies: Floats) -> tuple[HarmonicFamily, ...]:
    """Return the families among `frequencies`, of shape (lines,), by ascending fundamental."""
    grouping = allocate_grouping(len(frequencies), 0.0)
    families = [
        HarmonicFamily(
            fundamental=float(grouping.fundamentals_hz[index]),
            harmonic_numbers=tuple(np.flatnonzero(grouping.harmonics[index]).tolist()),
            score=float(grouping.scores[index]),
        )
        for index in range(group_lines(np.sort(frequencies), grouping, True))
    ]
    return tuple(sorted(families))
