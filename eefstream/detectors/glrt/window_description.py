"""The kind, band and size of a change that the window test has found."""

import math

from eefstream.detectors.findings import KindCode, Struct
from eefstream.detectors.glrt.state import WHITENING_ORDER, Context
from eefstream.detectors.glrt.vectors import sum_range
from eefstream.kernels.jit import register_helper
from eefstream.kernels.simd import Pointer, get_pointer

DB_PER_NEPER = 10 / math.log(10)  # of a power ratio

_MIN_FALL = -0.2  # of ln(mean ratio); a smaller one is not what crossed the threshold
_TONE_HALF_WIDTH = 2  # bins: the main lobe of the Hann taper


@register_helper
def set_band(finding: Struct, context: Context, start: int, stop: int, snr_db: float) -> None:
    """Set the band of `finding` to bins `start` to `stop`, at `snr_db` over the background."""
    window, spectra = context.config.window, context.spectra
    difference_gains = get_pointer(context.bin_tables, (WHITENING_ORDER + 1) * window // 2)
    power = 0.0
    for k in range(start, stop):
        power += (spectra.background[k] + spectra.floor[k]) / difference_gains[k]
    # One-sided, and the mean square of a Hann taper is 3/8.
    log_power = math.log(power * 16 / (3 * window**2)) - 2 * math.log(context.state.window.gain)
    finding.low, finding.high = (start - 0.5) / window, (stop - 0.5) / window
    finding.snr_db, finding.level_db = snr_db, DB_PER_NEPER * log_power + snr_db


@register_helper
def _set_measured_band(
    finding: Struct, context: Context, ratios: Pointer, start: int, stop: int
) -> None:
    mean_ratio = sum_range(ratios, start, stop) / (stop - start)
    set_band(finding, context, start, stop, DB_PER_NEPER * math.log(mean_ratio + 1e-30))


@register_helper
def _find_changed_bins(ratios: Pointer, bank: Struct, peak: int, sign: float) -> tuple[int, int]:
    """Return the run of cells round bin `peak` whose ln q is at least a third of that at it."""
    edges, first = bank.edges, 0
    while edges[first + 1] <= peak:
        first += 1
    last = first
    limit = sign * _compute_cell_log(ratios, edges, first) / 3
    while first and sign * _compute_cell_log(ratios, edges, first - 1) > limit:
        first -= 1
    while last + 1 < bank.cell_count and sign * _compute_cell_log(ratios, edges, last + 1) > limit:
        last += 1
    return edges[first], edges[last + 1]


@register_helper
def _compute_cell_log(ratios: Pointer, edges: Struct, cell: int) -> float:
    start, stop = edges[cell], edges[cell + 1]
    return math.log(sum_range(ratios, start, stop) / (stop - start) + 1e-30)


@register_helper
def interpolate_peak(left: float, middle: float, right: float) -> float:
    """Return the offset in bins of the parabola through three log powers, or 0 if it is far."""
    offset = 0.5 * (left - right) / (left - 2 * middle + right)
    return offset if abs(offset) <= 1.0 else 0.0


@register_helper
def describe_change(
    finding: Struct,
    context: Context,
    ratios: Pointer,
    power: Pointer,
    typical: float,
    is_tonal: bool,
    power_fall: float,
) -> None:
    """Set the kind, frequency and band of `finding`.

    `typical` is the mean ln q of the bins, and `is_tonal` whether a tone score is high.
    `power_fall` is the unwhitened power ratio if its fall has the best score, and otherwise 0.
    """
    config, background = context.config, context.spectra.background
    start, stop = config.start_bin, config.stop_bin
    peak = trough = start
    largest_loss = 0.0
    for k in range(start, stop):
        peak = k if ratios[k] > ratios[peak] else peak
        loss = (background[k] - power[k]) / (k * k)  # undoes the tilt of the difference
        trough = k if loss > largest_loss else trough
        largest_loss = max(loss, largest_loss)
    core_start, core_stop = (
        max(peak - _TONE_HALF_WIDTH, start),
        min(peak + _TONE_HALF_WIDTH + 1, stop),
    )
    near_start, near_stop = max(peak - 12, start), min(peak + 13, stop)
    core_excess = sum_range(ratios, core_start, core_stop) - (core_stop - core_start)
    near_excess = sum_range(ratios, near_start, near_stop) - (near_stop - near_start)
    mean = math.log(sum_range(ratios, start, stop) / (stop - start) + 1e-30)

    frequency = float(peak)
    if power_fall or (mean < min(0.5 * typical, _MIN_FALL) and typical < 0.0):
        finding.kind, frequency = KindCode.LEVEL_DOWN.value, float(trough)
        log_ratio = math.log(power_fall) if power_fall else mean
        set_band(finding, context, start, stop, DB_PER_NEPER * log_ratio)
    elif is_tonal and core_excess > 0.7 * near_excess:
        finding.kind = KindCode.TONE.value
        _set_measured_band(finding, context, ratios, core_start, core_stop)
        if start < peak < stop - 1:
            left, right = math.log(power[peak - 1] + 1e-30), math.log(power[peak + 1] + 1e-30)
            frequency += interpolate_peak(left, math.log(power[peak] + 1e-30), right)
    elif 0.0 < 0.5 * mean < typical:  # a change of level moves the typical bin, not just the mean
        finding.kind = KindCode.LEVEL_UP.value
        set_band(finding, context, start, stop, DB_PER_NEPER * mean)
    else:
        centre, sign = (peak, 1.0) if mean > _MIN_FALL else (trough, -1.0)
        finding.kind, frequency = KindCode.SHAPE.value, float(centre)
        start, stop = _find_changed_bins(ratios, config.bank, centre, sign)
        _set_measured_band(finding, context, ratios, start, stop)
    finding.frequency = frequency / config.window
