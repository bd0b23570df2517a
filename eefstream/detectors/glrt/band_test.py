"""Tests band levels in dB at every time scale from 8 windows up.

A level is the mean of ln(power) over its bins and steps, so that clicks hardly move it. Feature 0
is the whole band, feature 1 its unwhitened power, and the others are groups of cells.
"""

import math

from eefstream.detectors.findings import RELEASE_SCORE, Family, KindCode
from eefstream.detectors.glrt.band_bank import MAX_CELLS
from eefstream.detectors.glrt.scale_tests import report_best_scale, update_scale_tests
from eefstream.detectors.glrt.state import TRAINING_STEPS, Context
from eefstream.detectors.glrt.vectors import fill_vector, sum_range
from eefstream.detectors.glrt.window_description import DB_PER_NEPER, set_band
from eefstream.kernels.jit import register_helper
from eefstream.kernels.simd import LANES, allocate_lanes, get_pointer

_WHOLE_BAND, _TOTAL_POWER = 0, 1


@register_helper
def clear_band_block(context: Context) -> None:
    """Empty the block of steps that the next levels are averaged over."""
    state = context.state.bands
    state.step_count, state.log_power_sum = 0, 0.0
    fill_vector(context.spectra.log_power_sums, context.config.window // 2, 0.0)


@register_helper
def _report_feature(context: Context, feature: int) -> None:
    config, pyramids = context.config, context.state.bands.pyramids
    finding = context.state.trigger.findings[Family.BANDS.value]
    report_best_scale(finding, pyramids[feature], config.shape)
    change_db, level = finding.value_after - finding.value_before, 0
    while config.shape.value_length << 2 * level < finding.length:
        level += 1
    if pyramids[_WHOLE_BAND].scales[level].deviation / change_db > 0.5:
        feature = _WHOLE_BAND
        change_db = pyramids[_WHOLE_BAND].scales[level].deviation
    finding.kind = KindCode.SHAPE.value
    if feature <= _TOTAL_POWER:
        finding.kind = KindCode.LEVEL_UP.value if change_db > 0 else KindCode.LEVEL_DOWN.value
    start = config.bank.edges[config.feature_cells[feature, 0]]
    stop = config.bank.edges[config.feature_cells[feature, 1]]
    finding.frequency = 0.5 * (start + stop - 1) / config.window
    # The window test's background has already absorbed a part of a slow change.
    logs, present = context.spectra.log_power_sums, context.spectra.log_background
    log_ratio = sum_range(logs, start, stop) / TRAINING_STEPS - sum_range(present, start, stop)
    set_band(finding, context, start, stop, DB_PER_NEPER * (log_ratio / (stop - start) + 0.5772))
    finding.snr_db = change_db


@register_helper
def run_band_test(context: Context, total_power: float) -> None:
    """Count one step of `total_power`, and test the levels if that completes a block."""
    config, state, trigger = context.config, context.state.bands, context.state.trigger
    state.log_power_sum += math.log(total_power)
    state.step_count += 1
    if state.step_count < TRAINING_STEPS:
        return
    bank, gain_db = config.bank, 2 * DB_PER_NEPER * math.log(context.state.window.gain)
    cell_levels = get_pointer(allocate_lanes(MAX_CELLS // LANES), 0)
    for cell in range(bank.cell_count):
        start, stop = bank.edges[cell], bank.edges[cell + 1]
        cell_levels[cell] = sum_range(context.spectra.log_power_sums, start, stop) / (stop - start)

    best_feature, best_score = 0, 0.0
    for feature in range(config.feature_count):
        level = weight = 0.0
        for cell in range(config.feature_cells[feature, 0], config.feature_cells[feature, 1]):
            level += config.cell_weights[cell] * cell_levels[cell]
            weight += config.cell_weights[cell]
        level = state.log_power_sum if feature == _TOTAL_POWER else level / weight
        level_db = DB_PER_NEPER * level / TRAINING_STEPS - gain_db
        is_whole = feature == _WHOLE_BAND
        score = update_scale_tests(
            state.pyramids[feature],
            state.level_thresholds if is_whole else state.shape_thresholds,
            config.level if is_whole else config.shape,
            trigger,
            level_db,
        )
        if score > best_score:
            best_feature, best_score = feature, score
    trigger.findings[Family.BANDS.value].score = 0.0
    if best_score > RELEASE_SCORE:
        _report_feature(context, best_feature)
    clear_band_block(context)
