"""Tests the energy of 1, 8 and 64 consecutive samples, whitened by the background's AR model."""

import math

from eefstream.detectors.findings import (
    RELEASE_SCORE,
    Family,
    KindCode,
    set_score,
)
from eefstream.detectors.glrt.adaptive_threshold import add_score, get_threshold
from eefstream.detectors.glrt.state import WARM_UP_STEPS, WHITENING_ORDER, Context, Mode
from eefstream.detectors.glrt.window_description import DB_PER_NEPER, set_band
from eefstream.detectors.trigger import is_event_open
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import (
    LANES32,
    Pointer,
    allocate_lanes,
    allocate_lanes32,
    broadcast_scalar32,
    find_lane_maximum,
    get_pointer,
    load_lanes32,
    store_lanes,
    sum_lanes,
    take_maximum,
    take_minimum,
)
from eefstream.theory.criteria import compute_eef

_GROWTH = 8  # from one tested length to the next
_WHITE_FLOOR = 1e-3  # of the power, so that whitening does not amplify empty bands
_FILTER_INTERVAL = 64  # steps
_MIN_STEPS = 8  # before the variance is used
_VARIANCE_MEMORY = 128  # steps


@register_helper
def update_whitening_filter(context: Context) -> None:
    """Fit the filter to the background's autocorrelation, by Levinson's recursion."""
    width, spectra = context.config.window // 2, context.spectra
    lags = get_pointer(allocate_lanes(WHITENING_ORDER + 1), 0)
    for lag in range(WHITENING_ORDER + 1):
        sums = broadcast_scalar32(0.0)
        for k in range(0, width, LANES32):
            power = load_lanes32(spectra.background, k) + load_lanes32(spectra.floor, k)
            sums += power * load_lanes32(context.bin_tables, lag * width + k)
        # The Nyquist bin is not stored, and counts half.
        lags[lag] = sum_lanes(sums) + 0.5 * spectra.background[width - 1] * (1 - 2 * (lag & 1))
    a, error = context.state.impulse.filter, lags[0] * (1.0 + _WHITE_FLOOR)
    a[0] = 1.0
    for order in range(1, WHITENING_ORDER + 1):
        correlation = a[order] = 0.0
        for k in range(order):
            correlation += a[k] * lags[order - k]
        reflection = min(max(-correlation / error, -0.999), 0.999)
        for k in range(order // 2 + 1):
            a[k], a[order - k] = a[k] + reflection * a[order - k], a[order - k] + reflection * a[k]
        error *= 1.0 - reflection * reflection


@register_inline
def _sum_shifted(target: Pointer, source: Pointer, start: int, stop: int, shift: int) -> float:
    """Sum 8 elements of `source`, `shift` apart, into `target`. Return the largest sum."""
    peak = broadcast_scalar32(0.0)
    for n in range(start, stop, LANES32):
        total = load_lanes32(source, n)
        for term in range(1, _GROWTH):
            total += load_lanes32(source, n - term * shift)
        store_lanes(target, n, total)
        peak = take_maximum(total, peak)
    return find_lane_maximum(peak)


@register_inline
def _score_energy(energy: float, length: int) -> float:
    """Return the EEF of `length` samples whose `energy`, in variances, has an unknown variance."""
    ratio = max(energy / length, 1.0)
    return compute_eef(length * (ratio - 1.0 - math.log(ratio)), 1.0)


@register_helper
def run_impulse_test(context: Context, differences: Pointer) -> None:
    """Test the central step of the window whose scaled first differences are `differences`.

    The samples after that step later tell a click from the start of a longer event.
    """
    config, state, trigger = context.config, context.state.impulse, context.state.trigger
    window, step = config.window, config.window // 4
    is_learning = config.mode != Mode.HOLD.value or state.step_count < WARM_UP_STEPS
    is_learning &= not is_event_open(trigger)
    interval = _MIN_STEPS if state.step_count < WARM_UP_STEPS else _FILTER_INTERVAL
    if is_learning and not state.step_count % interval:
        update_whitening_filter(context)

    lead = 80 if window >= 256 else 16  # samples before the step that the sums reach
    x, count = get_pointer(differences, 3 * window // 8 - lead), lead + step
    squares = get_pointer(allocate_lanes32(count // LANES32), 0)
    sums = get_pointer(allocate_lanes32(count // LANES32), 0)
    taps = allocate_lanes32(WHITENING_ORDER + 1)
    for k in range(WHITENING_ORDER + 1):
        taps[k] = broadcast_scalar32(state.filter[k])
    peak = total = broadcast_scalar32(0.0)
    for n in range(0, count, LANES32):
        residual = load_lanes32(x, n)
        for k in range(1, WHITENING_ORDER + 1):
            residual += taps[k] * load_lanes32(x, n - k)
        square = take_minimum(residual * residual, 1e30)
        store_lanes(squares, n, square)
        if n >= lead:
            peak, total = take_maximum(square, peak), total + square

    quantum = context.state.quality.quantum * context.state.window.gain
    variance = state.variance + quantum * quantum + 1e-14
    energy, length = find_lane_maximum(peak) / variance, 1
    statistic = _score_energy(energy, 1)
    for stage in range(2 if window >= 256 else 1):
        if stage:
            longer = _sum_shifted(squares, sums, lead, count, _GROWTH) / variance
        else:
            longer = _sum_shifted(sums, squares, 16, count, 1) / variance
        longer_length = _GROWTH ** (stage + 1)
        score = _score_energy(longer, longer_length)
        if score > statistic:
            statistic, energy, length = score, longer, longer_length

    finding = trigger.findings[Family.IMPULSE.value]
    threshold = get_threshold(state.threshold, config.impulse_threshold)
    set_score(finding, statistic if state.step_count >= WARM_UP_STEPS else 0.0, threshold)
    if finding.score > RELEASE_SCORE:
        finding.kind, finding.length = KindCode.IMPULSE.value, window
        finding.is_held = config.mode == Mode.HOLD.value
        snr_db = DB_PER_NEPER * math.log(energy / length)
        set_band(finding, context, config.start_bin, config.stop_bin, snr_db)
    if is_learning:
        if state.step_count > _MIN_STEPS and finding.score < 1.0:  # recurring clicks stay events
            add_score(state.threshold, config.impulse_threshold, statistic)
        mean_square = sum_lanes(total) / step
        if state.step_count < 2 * _MIN_STEPS and 16.0 * mean_square < state.variance:
            state.variance = mean_square  # the first steps held a spike
        limit = 4.0 * variance if state.step_count else math.inf
        state.step_count += 1
        rate = 1.0 / min(state.step_count, _VARIANCE_MEMORY)
        state.variance += rate * (min(mean_square, limit) - state.variance)
