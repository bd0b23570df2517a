"""Gaps, quantisation, constant runs and clipping: what decides whether samples can be tested."""

import math
from typing import NamedTuple

from eefstream.detectors.findings import Struct
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import (
    LANES,
    Pointer,
    broadcast_scalar,
    find_lane_maximum,
    get_pointer,
    has_any_lane,
    load_lanes,
    select_lanes,
    sum_lanes,
    take_maximum,
    take_minimum,
)

MAX_MAGNITUDE = 1e140  # a larger sample cannot be squared and summed, and counts as missing

_COARSE_REPEATS = 8  # with runs this long, the signal moves by less than its resolution
_REPEAT_MEMORY = 1e4  # runs
_MIN_CLIPPED_QUANTA = 32  # the range of a clipped step
_CLIPPED_HOLD_WINDOWS = 4


class BlockSummary(NamedTuple):
    """The statistics of one block of samples."""

    mean: float  # NaN or infinite if a sample is
    variance: float
    smallest_step: float  # between two different samples; infinite if all repeat
    has_repeats: bool


@register_inline
def summarise_block(x: Pointer, length: int) -> BlockSummary:
    """Return the statistics of x[0:length]. x[-1] is read, and may be NaN."""
    first, total, squares, smallest = x[0], 0.0, 0.0, math.inf
    has_repeats = False
    if length < LANES:
        for n in range(length):
            total, squares = total + (x[n] - first), squares + (x[n] - first) ** 2
            step = abs(x[n] - x[n - 1])
            smallest = step if 0.0 < step < smallest else smallest
            has_repeats |= step == 0.0
    else:
        totals = square_sums = broadcast_scalar(0.0)
        steps = repeats = broadcast_scalar(math.inf)
        for n in range(0, length, LANES):
            values = load_lanes(x, n)
            centred, difference = values - first, values - load_lanes(x, n - 1)
            totals, square_sums = totals + centred, square_sums + centred * centred
            square = difference * difference
            steps = take_minimum(select_lanes(square > 0.0, square, math.inf), steps)
            repeats = take_minimum(square, repeats)
        total, squares = sum_lanes(totals), sum_lanes(square_sums)
        smallest = math.sqrt(-find_lane_maximum(0.0 - steps))
        has_repeats = has_any_lane(repeats == 0.0)
    offset = total / length
    return BlockSummary(first + offset, squares / length - offset * offset, smallest, has_repeats)


@register_inline
def _count_repeats(x: Pointer, start: int, direction: int, limit: int) -> int:
    """Count the samples from x[start], forward or back, that equal the one before."""
    count = 0
    while count < limit and x[start + direction * count] == x[start + direction * count - 1]:
        count += 1
    return count


@register_inline
def get_repeat_limit(quality: Struct) -> float:
    """Return the number of repeats from which a constant run is unusual for this signal."""
    factor = 4.0 if quality.usual_repeats < _COARSE_REPEATS else 20.0
    return factor * (quality.usual_repeats + 0.75)


@register_helper
def update_runs(
    quality: Struct, x: Pointer, length: int, smallest_step: float, is_armed: bool
) -> None:
    """Update the quantum and the current constant run with the block x[0:length]."""
    if not quality.quantum:
        # Until the signal has moved, a step of 1, or of a sixteenth of its value, is one code.
        quality.quantum = max(abs(x[0]) / 16, 1.0)
    quality.quantum = min(quality.quantum, smallest_step)
    leading_count = _count_repeats(x, 0, 1, length)
    quality.repeat_count += leading_count
    if leading_count == length:
        return
    is_next_code = abs(x[leading_count] - x[leading_count - 1]) <= 1.5 * quality.quantum
    quality.usual_repeats *= 1.0 - 1.0 / _REPEAT_MEMORY
    if quality.is_stuck:
        quality.is_stuck, quality.stuck_length = False, quality.repeat_count
        quality.stuck_value, quality.burst_range = x[leading_count - 1], 0.0
        quality.burst_start = quality.next_index + leading_count
        # A run that ends at the next code shows coarse quantisation, unless the signal is noisy.
        if is_next_code and (quality.usual_repeats >= 2 or not is_armed):
            quality.usual_repeats = max(quality.usual_repeats, quality.repeat_count)
    else:
        quality.usual_repeats = max(quality.usual_repeats, quality.repeat_count)
    quality.repeat_count = _count_repeats(x, length - 1, -1, length - leading_count - 1)


@register_helper
def check_clipping(quality: Struct, x: Pointer, window: int) -> None:
    """Mark the channel as clipped if the step before `x` stays at its highest or lowest value."""
    step = window // 4
    x = get_pointer(x, -step)
    repeats = extreme_repeats = broadcast_scalar(0.0)
    for n in range(0, step, LANES):
        repeats += select_lanes(load_lanes(x, n) == load_lanes(x, n - 1), 1.0, 0.0)
    repeat_count, min_count = sum_lanes(repeats), 2 + step / 128
    if repeat_count < min_count:
        return
    highs, negated_lows = load_lanes(x, 0), 0.0 - load_lanes(x, 0)
    for n in range(0, step, LANES):
        values = load_lanes(x, n)
        highs, negated_lows = take_maximum(values, highs), take_maximum(0.0 - values, negated_lows)
    highest, lowest = find_lane_maximum(highs), -find_lane_maximum(negated_lows)
    if highest - lowest < _MIN_CLIPPED_QUANTA * quality.quantum:
        return
    for n in range(0, step, LANES):
        values = load_lanes(x, n)
        is_extreme = (values == highest) | (values == lowest)
        extreme_repeats += select_lanes((values == load_lanes(x, n - 1)) & is_extreme, 1.0, 0.0)
    # Silence beside a one-sided burst is a constant run, not a rail.
    is_beside_run = max(_count_repeats(x, 0, 1, step), _count_repeats(x, step - 1, -1, step)) >= 15
    if sum_lanes(extreme_repeats) >= max(min_count, 0.75 * repeat_count) and not is_beside_run:
        quality.clipped_until = quality.next_index + _CLIPPED_HOLD_WINDOWS * window
