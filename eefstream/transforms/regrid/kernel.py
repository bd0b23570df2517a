"""Assigns a sample index to each stamped row, and follows the source's clock with a PLL.

Residuals, tolerances and offsets are in sample intervals. Times are in seconds.
"""

from typing import Any

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper, register_inline

GRID_CONFIG = np.dtype(
    [
        ("rate", "f8"),  # Hz, which the stream is labelled with
        ("interval", "f8"),  # seconds between the timestamps of adjacent samples
        ("jitter", "f8"),  # the largest residual of a row that is on the grid
        ("max_rate_error", "f8"),  # of the tracked interval, relative to `interval`
        ("max_gap", "f8"),  # samples; a longer jump is a clock step
        ("max_gap_run", "i8"),  # a longer `gap_run` is a misfit; 0 disables the check
        ("epoch_tolerance", "f8"),  # seconds of drift after which the epoch is updated
        ("lookahead_rows", "i8"),  # later rows that classify a row that is off the grid
    ],
    align=True,
)

CLOCK_STATE = np.dtype(
    [
        ("next_index", "i8"),  # of the sample after the latest one
        ("next_time", "f8"),  # the expected timestamp of the sample at `next_index`
        ("tracked_interval", "f8"),  # the PLL's estimate, in seconds
        ("epoch", "f8"),  # the time of index 0 at the labelled rate
        ("misfit_score", "f8"),  # the CUSUM of the rows that do not fit the grid
        ("gap_run", "i8"),  # consecutive rows that each follow a gap
        ("dropped_count", "i8"),  # rows that were resent or arrived too late
        ("backward_step", "f8"),  # the largest backward step of the clock, in seconds
        ("unchecked_rows", "i8"),  # further rows in which no misfit is reported
    ],
    align=True,
)

INDEXED_ROW = np.dtype(
    [
        ("source_row", "i8"),  # in the kernel's `samples`
        ("index", "i8"),  # in the stream
        ("epoch", "f8"),  # `CLOCK_STATE.epoch` at this row
    ],
    align=True,
)

_STATE_WORD_COUNT = CLOCK_STATE.itemsize // 8
_MISFIT_THRESHOLD = 16.0
_MAX_UNCOMMITTED_ROWS = 4096
_MAX_UNCONFIRMED_GAP = 1e5
_DROP, _CLOCK_STEP = -1.0, -2.0  # what `_classify_row` returns instead of a gap length


@register_helper
def _is_row_empty(samples: Floats, row: int) -> bool:
    for column in range(samples.shape[1]):  # noqa: SIM110 (Numba has no generator expressions)
        if not np.isnan(samples[row, column]):
            return False
    return True


@register_helper
def _is_row_repeated(samples: Floats, row: int, previous: Floats) -> bool:
    for column in range(samples.shape[1]):
        if abs(samples[row, column] - previous[column]) > 0:
            return False
    return True


@register_inline
def _compute_residual(time: float, state: Any) -> float:
    return float((time - state.next_time) / state.tracked_interval)


@register_helper
def _find_earliest_row(times: Floats, order: Array, state: Any) -> int:
    """Return the position in `order` of the earliest row that is not in the past."""
    earliest = 0
    for position in range(1, len(order)):
        time = times[order[position]]
        if time < times[order[earliest]] and _compute_residual(time, state) > -0.5:
            earliest = position
    return earliest


@register_helper
def _classify_row(times: Floats, order: Array, state: Any, jitter: float) -> float:
    """Return the gap before row `order[0]`, `_DROP` or `_CLOCK_STEP`, from the rows after it."""
    residual, margin = _compute_residual(times[order[0]], state), max(0.5, jitter / 2)
    if len(order) == 1:
        if residual < -margin:
            return _DROP
        return np.rint(residual) if margin < residual < _MAX_UNCONFIRMED_GAP else 0.0
    following = _compute_residual(times[order[1]], state)
    if abs(following) < min(abs(residual), 0.5):
        return _DROP  # the next row is the one for this index
    if residual < -margin:
        if following - 1 > -margin:
            return 0.0  # a single outlier timestamp
        for position in range(2, len(order)):
            if jitter < 0.5 and abs(_compute_residual(times[order[position]], state)) < 0.5:
                return _DROP  # a few old rows were sent again
        return _CLOCK_STEP
    if residual < margin:
        return 0.0
    is_on_grid = jitter < 0.5 and abs(residual - np.rint(residual)) <= jitter
    if is_on_grid and following >= residual:
        return float(np.rint(residual))
    minimum, total = residual, residual
    for position in range(1, len(order)):
        later_residual = _compute_residual(times[order[position]], state) - position
        minimum, total = min(minimum, later_residual), total + later_residual
    if minimum < margin:
        return 0.0  # a late timestamp: the rows after it are on time
    return float(np.rint(min(residual, total / len(order), minimum + jitter)))


@register_inline
def _advance_clock(time: float, gap: float, state: Any, config: Any) -> float:
    """Move `state` to the row at `time`, after `gap` samples. Return the row's residual."""
    jitter = config.jitter
    if gap == _CLOCK_STEP or gap > config.max_gap:
        state.backward_step = max(state.backward_step, state.next_time - time)
        state.next_time = time
    elif gap > 0:
        # The tracked interval is too noisy to extrapolate, so the gap is rescaled.
        gap = max(1.0, np.rint(gap * state.tracked_interval / config.interval))
        state.next_index += int(gap)
        state.next_time += gap * config.interval
    residual = _compute_residual(time, state)
    if gap > 0 and jitter < abs(residual) < 1:
        state.next_time = time  # sampling resumed at another phase
    elif abs(residual) <= max(jitter, 0.5):
        gain = 0.125 / max(1.0, 2 * jitter)
        # Using `residual` here would make each row wait for the previous row's division.
        error = time - state.next_time
        state.next_time += gain * error
        state.tracked_interval += gain * gain / 4 * error  # critical damping
    epoch = state.next_time - state.next_index / config.rate
    if abs(epoch - state.epoch) > config.epoch_tolerance:
        state.epoch = epoch
    return residual


@register_inline
def _score_misfit(is_misfit: bool, state: Any, config: Any) -> None:
    """Update the CUSUM of the rows that do not fit the grid."""
    rate_error = abs(state.tracked_interval / config.interval - 1)
    if is_misfit or rate_error > config.max_rate_error:
        state.misfit_score += 1
    else:
        state.misfit_score = max(state.misfit_score - 0.5 / max(1.0, 4 * config.jitter), 0.0)


@register_inline
def _copy_state(state_words: Array, source: int, target: int) -> None:
    """Copy one CLOCK_STATE to another by 64-bit words, which is faster than record assignment."""
    for word in range(_STATE_WORD_COUNT):
        value = state_words[source * _STATE_WORD_COUNT + word]
        state_words[target * _STATE_WORD_COUNT + word] = value


@compile_kernel
def assign_indices(
    times: Floats,
    samples: Floats,
    previous: Floats,
    configs: Array,
    states: Array,
    order: Array,
    results: Array,
    is_flush: bool,
) -> tuple[int, int, float, bool, bool]:
    """Assign indices to `samples` (n, channels) at `times` (n,), which follow the row `previous`.

    `configs` (1,) is a GRID_CONFIG, and `states` (2,) the committed CLOCK_STATE and a working copy.
    `order` (>= n,) is workspace, and `results` (>= n,) of INDEXED_ROW is the output. Rows that may
    start a rate change, or that need more look-ahead, stay uncommitted unless `is_flush`.

    Returns the number of rows consumed, the number of results, the initial epoch, whether the
    results are simply the consumed rows at the next indices and that epoch, and whether the grid
    fits no later rows.
    """
    state_words = states.view(np.int64)
    _copy_state(state_words, 0, 1)
    config, state = configs[0], states[1]
    jitter, lookahead, row_count = config.jitter, config.lookahead_rows, len(times)
    consumed_count = result_count = count = last_swapped = 0
    is_contiguous, first_epoch = True, state.epoch
    for position in range(row_count):
        order[position] = position
    for position in range(row_count):
        row, gap = order[position], 0.0
        residual = _compute_residual(times[row], state)
        is_resent = False
        if residual < -0.01 and jitter < 0.5:
            is_resent = _is_row_repeated(samples, row, previous)
        if abs(residual) > jitter or is_resent:
            if position + lookahead >= row_count and not is_flush:
                break
            window = order[position : min(position + lookahead + 1, row_count)]
            earliest = _find_earliest_row(times, window, state)
            if earliest and 0.5 < residual < 2 * lookahead:
                window[0], window[earliest] = window[earliest], window[0]
                row, is_contiguous = window[0], False
                last_swapped = max(last_swapped, position + earliest)
                residual = _compute_residual(times[row], state)
            if is_resent and residual < -0.5 and (residual > -1.5 or len(window) == 1):
                gap = _DROP
            elif abs(residual) > jitter or is_resent:
                gap = _classify_row(times, window, state, jitter)
        is_off_grid = abs(residual - max(gap, 0.0)) > jitter
        if (gap == _DROP or is_off_grid) and _is_row_empty(samples, row):
            is_contiguous = False  # an event row, which is no reading
        elif gap == _DROP:
            is_contiguous = False
            state.dropped_count += 1
            if not is_resent:
                _score_misfit(True, state, config)
        else:
            residual = _advance_clock(times[row], gap, state, config)
            _score_misfit(gap < 0 or abs(residual) > max(jitter, 0.3), state, config)
            state.gap_run = state.gap_run + 1 if gap > 0 and config.max_gap_run else 0
            is_contiguous &= gap <= 0 and state.epoch == first_epoch
            result = results[count]
            result.source_row, result.index, result.epoch = row, state.next_index, state.epoch
            count, previous = count + 1, samples[row]
            state.next_index += 1
            state.next_time += state.tracked_interval
        if state.unchecked_rows > 0:
            state.unchecked_rows -= 1
            state.misfit_score, state.gap_run = 0.0, 0
        if (
            state.misfit_score > _MISFIT_THRESHOLD
            or state.gap_run > config.max_gap_run
            or position - consumed_count > _MAX_UNCOMMITTED_ROWS
        ):
            return consumed_count, result_count, first_epoch, is_contiguous, True
        is_settled = state.misfit_score == 0 and state.gap_run == 0 and position >= last_swapped
        if is_settled or (is_flush and position == row_count - 1):
            consumed_count, result_count = position + 1, count
            _copy_state(state_words, 1, 0)
    return consumed_count, result_count, first_epoch, is_contiguous, False
