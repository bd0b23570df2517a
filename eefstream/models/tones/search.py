"""Greedy search for the tones of one spectrum: add the strongest, refit its neighbours, repeat."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline
from eefstream.kernels.simd import Pointer, get_pointer
from eefstream.models.noise_floor import (
    Spectrum,
    adjust_glr_for_floor,
    allocate_spectrum,
    compute_hann_power,
    estimate_noise_floor,
    interpolate_peak,
    is_peak,
    load_spectrum,
    map_spectrum,
    update_power,
)
from eefstream.models.tones.fit import (
    DEGREES_OF_FREEDOM,
    MAX_GROUP_SIZE,
    TONE,
    add_tone,
    build_tangent_table,
    fit_tones,
)

_MIN_PEAK_FRACTION = 0.3  # of a tone's GLR, that its bin shows after taper and scalloping losses
_GROUP_RADIUS_BINS = 3.5
_MIN_SEPARATION_BINS = 0.1
_MAX_NOISE_MISFIT = 1.25  # chi-squared per degree of freedom
_MAX_ROUNDS = 12
# Of the GLR threshold, before the final pass: tones not yet subtracted raise the noise floor.
_PROVISIONAL_FRACTION = 0.7


class _Stage(IntEnum):
    """The pass of the search in which a tone is tested."""

    ADD = 0
    REFIT = 1
    FINAL = 2


class SearchResult(NamedTuple):
    """What `search_tones` finds. Tones are `TONE` records in ascending frequency."""

    tones: Array
    provisional_tones: Array  # before the final pass, which drops those that fit their bins badly
    power: Floats  # of the record by bin, under a Hann taper


class _Workspace(NamedTuple):
    """The memory behind the fields of `_Search` that have the same names."""

    spectrum: Floats
    tangents: Floats
    scratch_tones: Array
    peak_bins: Array
    centres: Floats


class _Search(NamedTuple):
    """The configuration and arrays of one search."""

    min_glr: float
    spectrum: Spectrum  # the residual: the accepted tones are subtracted from it
    tangents: Pointer  # from `build_tangent_table`
    tones: Array  # (max tones,) of TONE, the accepted ones first
    scratch_tones: Array  # (MAX_GROUP_SIZE,) of TONE
    peak_bins: Pointer  # candidates of `_add_peaks`
    centres: Pointer  # (max tones,): the frequencies at the start of `_refit_tones`


@register_inline
def _get_threshold(search: _Search, stage: _Stage) -> float:
    return search.min_glr if stage == _Stage.FINAL else _PROVISIONAL_FRACTION * search.min_glr


@register_inline
def _restore_group(search: _Search, count: int, centre: float) -> int:
    """Add the tones near `centre` back to the spectrum, and return how many there are.

    They move to the end of the first `count` tones, the nearest last.
    """
    tones, scratch, group_size = search.tones, search.scratch_tones, 0
    while group_size < min(MAX_GROUP_SIZE - 1, count):
        nearest, last = 0, count - 1 - group_size
        for j in range(last + 1):
            if abs(tones[j]["frequency"] - centre) < abs(tones[nearest]["frequency"] - centre):
                nearest = j
        if abs(tones[nearest]["frequency"] - centre) > _GROUP_RADIUS_BINS:
            break
        scratch[0] = tones[nearest]
        tones[nearest] = tones[last]
        tones[last] = scratch[0]
        add_tone(search.spectrum, tones[last], 1.0, search.tangents)
        group_size += 1
    return group_size


@register_helper
def _test_tone(search: _Search, count: int, centre: float, stage: _Stage) -> int:
    """Fit the group at `centre` with and without one tone, and keep the better fit.

    That tone is a new one at stage ADD, and otherwise the nearest. Return the new tone count.
    """
    spectrum, tangents = search.spectrum, search.tangents
    start = count - _restore_group(search, count, centre)
    neighbour_count = count - start if stage == _Stage.ADD else count - start - 1
    group = search.tones[start : start + neighbour_count + 1]
    neighbours, tested = search.scratch_tones[:neighbour_count], group[neighbour_count]
    for j in range(neighbour_count):
        neighbours[j] = group[j]
    if stage == _Stage.ADD:
        tested["frequency"], tested["cosine"], tested["sine"] = centre, 0.0, 0.0
    misfit_without = fit_tones(neighbours, centre, spectrum, tangents)
    misfit_with = fit_tones(group, centre, spectrum, tangents)
    glr = misfit_without - misfit_with
    # In a deep stop band the baseline does not fit the leakage, which inflates the GLR.
    if stage == _Stage.FINAL:
        glr /= max(misfit_with / (_MAX_NOISE_MISFIT * DEGREES_OF_FREEDOM), 1.0)
    elif stage == _Stage.ADD and neighbour_count == 0:
        k = int(centre + 0.5)
        glr = min(glr, spectrum.power[k] / (_MIN_PEAK_FRACTION * spectrum.floor[k]) * 1.25)
    tested["glr"] = adjust_glr_for_floor(glr, spectrum.size)
    is_accepted = tested["glr"] > _get_threshold(search, stage)
    for j in range(neighbour_count):
        is_accepted &= abs(group[j]["frequency"] - tested["frequency"]) > _MIN_SEPARATION_BINS
    accepted = group if is_accepted else neighbours
    for j in range(len(accepted)):
        group[j] = accepted[j]
        add_tone(spectrum, group[j], -1.0, tangents)
    return start + len(accepted)


@register_inline
def _add_peaks(search: _Search, count: int) -> int:
    """Test the residual's peaks, strongest first. Return the new tone count."""
    spectrum, peak_bins, peak_count = search.spectrum, search.peak_bins, 0
    power, floor = spectrum.power, spectrum.floor
    min_ratio = _MIN_PEAK_FRACTION * _get_threshold(search, _Stage.ADD)
    for k in range(2, spectrum.size // 2):
        if power[k] > min_ratio * floor[k] and is_peak(power, k, spectrum.size):
            peak_bins[peak_count] = k
            peak_count += 1
    while peak_count and count < len(search.tones):
        strongest = 0
        for i in range(peak_count):
            if power[peak_bins[i]] > power[peak_bins[strongest]]:
                strongest = i
        k = peak_bins[strongest]
        peak_count -= 1
        peak_bins[strongest] = peak_bins[peak_count]
        # A peak that has since halved was leakage from a tone that is now subtracted.
        if compute_hann_power(spectrum, k) > 0.5 * power[k]:
            count = _test_tone(search, count, interpolate_peak(power, k), _Stage.ADD)
    return count


@register_helper
def _refit_tones(search: _Search, count: int, stage: _Stage) -> int:
    """Refit each tone with its neighbours, and drop it if redundant. Return the new tone count."""
    tones, centres = search.tones, search.centres
    for j in range(count):
        centres[j] = tones[j]["frequency"]
    for j in range(count):
        centre, has_tone = centres[j], False
        for i in range(count):
            has_tone |= abs(tones[i]["frequency"] - centre) < _GROUP_RADIUS_BINS
        if has_tone:
            count = _test_tone(search, count, centre, stage)
    return count


@register_inline
def _update_floor(spectrum: Spectrum, min_floor: float) -> None:
    update_power(spectrum)
    estimate_noise_floor(spectrum, min_floor)


@compile_kernel
def _run_search(
    dft: Floats, size: int, min_glr: float, workspace: _Workspace, result: SearchResult
) -> tuple[int, int]:
    """Fill in `result`, and return the counts of its final and provisional tones."""
    tones, power = result.tones, result.power
    spectrum, count = map_spectrum(workspace.spectrum, size), 0
    search = _Search(
        min_glr=min_glr,
        spectrum=spectrum,
        tangents=get_pointer(workspace.tangents, 0),
        tones=tones,
        scratch_tones=workspace.scratch_tones,
        peak_bins=get_pointer(workspace.peak_bins, 0),
        centres=get_pointer(workspace.centres, 0),
    )
    min_floor = load_spectrum(spectrum, get_pointer(dft, 0))
    for k in range(1, len(power)):
        power[k] = compute_hann_power(spectrum, k)
    for _ in range(_MAX_ROUNDS):
        previous_count = count
        _update_floor(spectrum, min_floor)
        count = _add_peaks(search, count)
        if not count:
            return 0, 0
        _update_floor(spectrum, min_floor)
        count = _refit_tones(search, count, _Stage.REFIT)
        if count <= previous_count:
            break
    _update_floor(spectrum, min_floor)
    for j in range(count):
        result.provisional_tones[j] = tones[j]
    return _refit_tones(search, count, _Stage.FINAL), count


def search_tones(record: Floats, max_tones: int, min_glr: float) -> SearchResult:
    """Find up to `max_tones` tones with a GLR above `min_glr` in `record`, of shape (samples,)."""
    size = len(record)
    result = SearchResult(np.zeros(max_tones, TONE), np.zeros(max_tones, TONE), np.zeros(size // 2))
    workspace = _Workspace(
        spectrum=allocate_spectrum(size),
        tangents=build_tangent_table(size),
        scratch_tones=np.zeros(MAX_GROUP_SIZE, TONE),
        peak_bins=np.empty(size // 2, np.int64),
        centres=np.empty(max_tones),
    )
    dft = np.fft.rfft(record).view(np.float64)
    count, provisional_count = _run_search(dft, size, min_glr, workspace, result)
    tones, provisional = result.tones[:count], result.provisional_tones[:provisional_count]
    return result._replace(
        tones=tones.take(tones["frequency"].argsort()),
        provisional_tones=provisional.take(provisional["frequency"].argsort()),
    )
