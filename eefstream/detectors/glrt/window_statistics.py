"""The multi-alternative GLRT of one periodogram against the background.

With q the mean ratio to the background over n independent bins, a change of that band's level
has the GLR 2n (q - 1 - ln q). A tone is such a change in one bin, over a window. Real noise
varies more than Gaussian noise, and by a different amount at each frequency. So each alternative
multiplies its ln q by a weight: the inverse fourth root of its fourth moment over that of theory.
"""

import math

from eefstream.detectors.findings import Struct
from eefstream.detectors.glrt.band_bank import (
    ALTERNATIVE_COUNT,
    LONG_GAIN,
    LONG_STEPS,
    MAX_BANDS,
    MAX_CELLS,
    ZONE_COUNT,
    Alternative,
    get_zone_start,
)
from eefstream.detectors.glrt.state import (
    FIRST_SHAPE_SCORE,
    FIRST_TONE_SCORE,
    LEVEL_SCORE,
    Spectra,
)
from eefstream.detectors.glrt.vectors import mask_range, sum_range
from eefstream.kernels.jit import register_helper
from eefstream.kernels.logarithms import approximate_exp, approximate_log
from eefstream.kernels.simd import (
    LANES,
    LANES32,
    Pointer,
    allocate_lanes,
    allocate_lanes32,
    broadcast_scalar,
    broadcast_scalar32,
    find_lane_maximum,
    get_lane,
    get_pointer,
    load_lanes,
    load_lanes32,
    select_lanes,
    store_lanes,
    sum_lanes,
    take_maximum,
    take_minimum,
)
from eefstream.theory.criteria import compute_eef

# By simulation on Gaussian noise: with this shift, the trail's upper tail is that of a mean of
# this many bins, and this is its fourth moment.
TRAIL_SHIFT, TRAIL_BIN_COUNT, TRAIL_MOMENT = 0.3, 3.6, 0.0307
FALL_WEIGHT = 0.5  # bursts raise the mean of real noise, so that its lulls resemble falls

_MAX_RATIO = 1e20
_EULER_GAMMA = 0.5772156649  # the mean of ln q lies this far below 0 for one bin
_FALL, _LONG_RISE = Alternative.FALL.value, Alternative.LONG_RISE.value


@register_helper
def compare_bins(
    scores: Pointer, ratios: Pointer, power: Pointer, spectra: Spectra, config: Struct
) -> tuple[float, float]:
    """Fill each bin's ratio and trail, and the tone scores. Return the typical ln q and the power.

    This also adds ln(power) to the sums of the band test.
    """
    start, stop = config.start_bin, config.stop_bin
    logs = get_pointer(allocate_lanes32(config.window // 2 // LANES32), 0)
    log_sums = power_sums = broadcast_scalar32(0.0)
    for k in range(start & -LANES32, stop, LANES32):
        floored = load_lanes32(power, k) + load_lanes32(spectra.floor, k)
        log_power = approximate_log(floored)
        store_lanes(spectra.log_power_sums, k, load_lanes32(spectra.log_power_sums, k) + log_power)
        ratio = take_minimum(floored * load_lanes32(spectra.whitener, k), _MAX_RATIO)
        log_ratio = log_power - load_lanes32(spectra.log_background, k)
        if k < start or k + LANES32 > stop:
            log_ratio = mask_range(log_ratio, k, start, stop, 0.0)
            floored = mask_range(floored, k, start, stop, 0.0)
        store_lanes(ratios, k, ratio)
        store_lanes(logs, k, log_ratio)
        log_sums, power_sums = log_sums + log_ratio, power_sums + floored
    typical = sum_lanes(log_sums) / (stop - start) + _EULER_GAMMA

    # A tone also stands out from the rest of its window. With few bins that is a rough measure.
    shift = TRAIL_SHIFT - max(typical - 2.0 / math.sqrt(stop - start), 0.0)
    for k in range(start & -LANES32, stop, LANES32):
        current, trail = load_lanes32(logs, k) + shift, load_lanes32(spectra.trail, k)
        # The limit keeps a trail from outlasting its tone.
        trail = take_minimum(trail + 0.25 * (current - trail), take_maximum(current, 0.0) + 2.8)
        store_lanes(spectra.trail, k, trail)
        store_lanes(logs, k, trail * load_lanes32(spectra.bin_weights, k))
    for zone in range(ZONE_COUNT):
        zone_start = max(get_zone_start(zone, config.window), start)
        zone_stop = min(get_zone_start(zone + 1, config.window), stop)
        best = broadcast_scalar32(0.0)
        for k in range(zone_start & -LANES32, zone_stop, LANES32):
            weighted = load_lanes32(logs, k)
            if k < zone_start or k + LANES32 > zone_stop:
                weighted = mask_range(weighted, k, zone_start, zone_stop, 0.0)
            best = take_maximum(weighted, best)
        y = min(find_lane_maximum(best), 46.0)
        glr = 2.0 * TRAIL_BIN_COUNT * (math.exp(y) - 1.0 - y)
        scores[FIRST_TONE_SCORE + zone] = compute_eef(glr, 1.0)
    return typical, sum_lanes(power_sums)


@register_helper
def compare_bands(
    scores: Pointer, logs: Pointer, ratios: Pointer, state: Struct, bank: Struct
) -> float:
    """Fill the scores of level and shape, and `logs` with each alternative's ln q in each band.

    Return the mean of `ratios`.
    """
    means = get_pointer(state.recent_ratios, state.step_count % LONG_STEPS * MAX_BANDS)
    cumulative = get_pointer(allocate_lanes(MAX_CELLS // LANES + 1), 0)
    cumulative[0] = total = 0.0
    for cell in range(bank.cell_count):
        total += sum_range(ratios, bank.edges[cell], bank.edges[cell + 1])
        cumulative[cell + 1] = total
    for band in range(bank.band_count):
        band_sum = cumulative[bank.spans[band, 1]] - cumulative[bank.spans[band, 0]]
        means[band] = max(band_sum * bank.inverse_widths[band], 1e-30)
    shapes = allocate_lanes(ZONE_COUNT)
    for zone in range(ZONE_COUNT):
        shapes[zone] = broadcast_scalar(0.0)
    pair_count = pair_glr = broadcast_scalar(0.0)
    background_count = state.background_count / 2  # independent periodograms
    for j in range(0, bank.padded_count, LANES):
        mean, long_mean = load_lanes(means, j), broadcast_scalar(0.0)
        for step in range(LONG_STEPS):
            long_mean += load_lanes(state.recent_ratios, step * MAX_BANDS + j) * (1 / LONG_STEPS)
        # The limit keeps a long rise from outlasting its event.
        long_mean = take_maximum(take_minimum(long_mean, 1.0 + 5.0 * (mean - 1.0)), 1.0)
        rise, is_pair, best = (
            approximate_log(mean),
            load_lanes(bank.is_pair, j),
            broadcast_scalar(0.0),
        )
        for alternative in range(ALTERNATIVE_COUNT):
            row, sign = alternative * MAX_BANDS + j, -1.0 if alternative == _FALL else 1.0
            y = take_maximum(
                approximate_log(long_mean) if alternative == _LONG_RISE else sign * rise, 0.0
            )
            store_lanes(logs, row, y)
            y = y * load_lanes(state.band_weights, row) * sign
            # The background is an estimate too.
            averaged_count = LONG_GAIN if alternative == _LONG_RISE else 1.0
            weight = background_count / (background_count + averaged_count)
            weight *= FALL_WEIGHT if alternative == _FALL else 1.0
            glr = 2.0 * weight * load_lanes(bank.bin_counts, row) * (approximate_exp(y) - 1.0 - y)
            best = take_maximum(glr, best)
            if alternative != _LONG_RISE:
                pair_glr += is_pair * glr
        pair_count += is_pair
        if not j:
            scores[LEVEL_SCORE] = compute_eef(get_lane(best, 0), 1.0)
        for zone in range(ZONE_COUNT):
            in_zone = select_lanes(load_lanes(bank.zones, j) == zone, best, 0.0)
            shapes[zone] = take_maximum(in_zone, shapes[zone])
    for zone in range(ZONE_COUNT):
        scores[FIRST_SHAPE_SCORE + zone] = compute_eef(find_lane_maximum(shapes[zone]), 1.0)
    # The pairs overlap by half, and together test a change of the whole shape.
    whole_shape = compute_eef(0.5 * sum_lanes(pair_glr), max(0.5 * sum_lanes(pair_count), 1.0))
    first_zone = FIRST_SHAPE_SCORE + max(int(bank.zones[1]), 0)
    scores[first_zone] = max(scores[first_zone], whole_shape)
    return means[0]


@register_helper
def score_power_fall(power_ratio: float, variance: float) -> float:
    """Return the score of a fall of the unwhitened power to `power_ratio`, of usual `variance`.

    A machine that is all tones changes few bins when it stops.
    """
    if power_ratio >= 1.0:
        return 0.0
    return compute_eef((power_ratio - 1.0 - math.log(power_ratio)) / (variance + 0.015), 1.0)
