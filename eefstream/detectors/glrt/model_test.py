"""The two-sample GLRT of the AR model: one model since the last change, against two.

For a split into n1 and n2 rows the GLR is n ln s - n1 ln s1 - n2 ln s2, with s the least-squares
residual variance of order MODEL_ORDER and a constant. Covariances add, so each of up to 15 split
points, spaced geometrically in age, costs one matrix. They are factorised side by side in lanes.
"""

import math

from eefstream.detectors.findings import (
    CLEAR_SCORE,
    RELEASE_SCORE,
    Family,
    KindCode,
    Struct,
    set_score,
)
from eefstream.detectors.glrt.adaptive_threshold import add_score, get_threshold
from eefstream.detectors.glrt.state import (
    MODEL_CELLS,
    MODEL_COLUMNS,
    MODEL_ORDER,
    OCTAVE_COUNT,
    SPLIT_COUNT,
    Context,
)
from eefstream.detectors.trigger import is_event_open
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.logarithms import compute_log
from eefstream.kernels.simd import (
    LANES,
    Pointer,
    allocate_lanes,
    get_pointer,
    load_lanes,
    store_lanes,
    take_maximum,
)
from eefstream.models.ar.lag_sums import (
    HEADER_SIZE,
    build_row_weights,
    count_lags,
    get_header,
    get_summary_size,
    summarise_rows,
)
from eefstream.theory.criteria import compute_eef

_UNIT_WEIGHTS = build_row_weights(1.0)
_MIN_PREFIX_BLOCKS, _WARM_UP_BLOCKS = 2, 8
_DISPERSION_MEMORY = 64.0  # independent blocks
_MAX_DISPERSION_GROWTH = 3.0


@register_inline
def _get_cell(row: int, column: int) -> int:
    return row * (row + 1) // 2 + column


@register_helper
def compute_covariance(matrix: Pointer, x: Pointer, row_count: int, origin: float) -> None:
    """Fill the packed `matrix` with the sum of v v' over `row_count` rows of `x`.

    v is (1, x[n-P], ... x[n]), with `origin` subtracted from the samples.
    """
    summary = get_pointer(allocate_lanes(get_summary_size(MODEL_ORDER) // LANES), 0)
    summarise_rows(summary, x, row_count, MODEL_ORDER, get_pointer(_UNIT_WEIGHTS, 0), True)
    header, last = get_header(summary), MODEL_COLUMNS - 1
    level, shift = header.level, header.level - origin
    totals = get_pointer(summary, HEADER_SIZE + count_lags(MODEL_ORDER) - 1)
    matrix[0] = row_count
    for lag in range(MODEL_ORDER + 1):
        matrix[_get_cell(last - lag, 0)] = (
            totals[lag] if lag else header.total
        ) + row_count * shift
    for distance in range(MODEL_ORDER + 1):
        product = summary[HEADER_SIZE - 1 + distance] if distance else header.energy
        for lag in range(MODEL_ORDER + 1 - distance):
            row, column = last - lag, last - lag - distance
            total = matrix[_get_cell(row, 0)] + matrix[_get_cell(column, 0)]
            matrix[_get_cell(row, column)] = product + shift * (total - row_count * shift)
            if column > 1:  # one lag further back gains an older product, and loses the newest
                older, newest = get_pointer(x, -1 - lag), get_pointer(x, row_count - 1 - lag)
                product += (older[0] - level) * (older[-distance] - level)
                product -= (newest[0] - level) * (newest[-distance] - level)


@register_helper
def compute_costs(costs: Pointer, covariances: Pointer, noise_variance: float) -> None:
    """Fill `costs` with n ln(residual variance) of each slot of `covariances`.

    White noise of `noise_variance` is added, which stands for quantisation.
    """
    a, scaled = allocate_lanes(MODEL_CELLS), allocate_lanes(MODEL_COLUMNS)
    inverses = allocate_lanes(MODEL_COLUMNS)
    for slot in range(0, SPLIT_COUNT, LANES):
        row_count = take_maximum(load_lanes(covariances, slot), float(MODEL_COLUMNS))
        pivot = row_count
        for i in range(MODEL_COLUMNS):  # L D L'
            first = _get_cell(i, 0)
            for j in range(i):
                value = load_lanes(covariances, (first + j) * SPLIT_COUNT + slot)
                other = _get_cell(j, 0)
                for k in range(j):
                    value -= scaled[k] * a[other + k]
                scaled[j], a[first + j] = value, value * inverses[j]
            diagonal = pivot = load_lanes(covariances, (first + i) * SPLIT_COUNT + slot)
            for k in range(i):
                pivot -= scaled[k] * a[first + k]
            loading = 1e-9 * diagonal + (noise_variance if i else 0.0) * row_count + 1e-290
            pivot = take_maximum(pivot, 0.0) + loading
            inverses[i] = 1.0 / pivot
        variance = pivot / (row_count - (MODEL_COLUMNS - 1))
        store_lanes(costs, slot, row_count * compute_log(variance))


@register_helper
def _choose_free_slot(state: Struct) -> int:
    """Return an unused slot, or else the one whose split is nearest to an older one."""
    best_slot, best_gap = 1, math.inf
    for slot in range(1, SPLIT_COUNT):
        age = state.ages[slot]
        if not age:
            return slot
        older, newer = state.ages[0], 0
        for other in range(1, SPLIT_COUNT):
            if age < state.ages[other] < older:
                older = state.ages[other]
            elif newer < state.ages[other] < age:
                newer = state.ages[other]
        gap = (older - newer) / (age + 2.0) ** 0.75
        if gap < best_gap and slot != state.best_slot:
            best_slot, best_gap = slot, gap
    return best_slot


@register_helper
def _add_block(context: Context, row_count: int) -> None:
    """Start a split point, and add the latest `row_count` rows to every slot."""
    state, start = context.state.model, context.state.trigger.index - row_count
    slot = 0
    if not state.ages[0]:
        state.origin = context.samples[start]
    elif state.ages[0] >= _MIN_PREFIX_BLOCKS:
        slot = _choose_free_slot(state)
    if slot or not state.ages[0]:
        state.ages[slot], state.start_indices[slot] = 0, start
        state.prefix_costs[slot] = state.total_cost
        for cell in range(MODEL_CELLS):
            state.covariances[cell, slot] = 0.0
    for other in range(SPLIT_COUNT):
        if state.ages[other] or other == slot:
            state.ages[other] += 1
    matrix = get_pointer(allocate_lanes(MODEL_CELLS // LANES + 1), 0)
    compute_covariance(matrix, get_pointer(context.samples, start), row_count, state.origin)
    for cell in range(MODEL_CELLS):
        for first in range(cell * SPLIT_COUNT, (cell + 1) * SPLIT_COUNT, LANES):
            store_lanes(
                state.covariances, first, load_lanes(state.covariances, first) + matrix[cell]
            )


@register_helper
def _get_dispersion(state: Struct, octave: int) -> float:
    """Return the usual GLR per parameter at `octave`. The octave below is the prior."""
    dispersion = 1.0
    for lower in range(octave + 1):
        count = state.dispersion_counts[lower]
        dispersion = max((count * state.dispersions[lower] + dispersion) / (count + 1.0), 1.0)
    return dispersion


@register_helper
def run_model_test(context: Context, row_count: int) -> None:
    """Add the latest `row_count` samples as one block, and test every split point."""
    config, state, trigger = context.config, context.state.model, context.state.trigger
    finding, is_learning = trigger.findings[Family.MODEL.value], not is_event_open(trigger)
    previous_score, finding.score = finding.score, 0.0
    if 0 < trigger.clear_length <= config.window and trigger.peaks[Family.MODEL.value].score <= 1:
        return
    # One outlier would pass for another model for as long as it is in a short suffix.
    if trigger.index - context.state.mean.pyramid.outlier_index < row_count + MODEL_ORDER:
        finding.score = previous_score
        return
    _add_block(context, row_count)
    costs = get_pointer(allocate_lanes(SPLIT_COUNT // LANES), 0)
    compute_costs(costs, get_pointer(state.covariances, 0), context.state.quality.quantum**2 / 4)
    state.total_cost, state.best_slot, statistic = costs[0], 0, 0.0
    for slot in range(1, SPLIT_COUNT):
        age = state.ages[slot]
        if not age:
            continue
        # Unbiased variances remove the mean of the GLR, which is the number of parameters.
        ratio = (costs[0] - state.prefix_costs[slot] - costs[slot]) / MODEL_COLUMNS + 1.0
        octave = min(int(math.log2(age)), OCTAVE_COUNT - 1)
        dispersion = _get_dispersion(state, octave)
        score = compute_eef(MODEL_COLUMNS * ratio / dispersion, float(MODEL_COLUMNS))
        if score > statistic:
            statistic, state.best_slot = score, slot
        if is_learning and age == 1 << octave:
            count = min(state.dispersion_counts[octave] + 1.0, _DISPERSION_MEMORY)
            is_first = not octave and count <= 2
            limited = ratio if is_first else min(ratio, _MAX_DISPERSION_GROWTH * dispersion)
            state.dispersions[octave] += (limited - state.dispersions[octave]) / count
            state.dispersion_counts[octave] = count

    threshold = get_threshold(state.threshold, config.model_threshold)
    state.block_count += 1
    if statistic > RELEASE_SCORE * threshold and state.block_count >= _WARM_UP_BLOCKS:
        set_score(finding, statistic, threshold)
        finding.kind, finding.frequency = KindCode.SHAPE.value, math.nan
        finding.length = config.model_block_length
        finding.onset = state.start_indices[state.best_slot]
    if is_learning and finding.score < CLEAR_SCORE:
        add_score(state.threshold, config.model_threshold, statistic)


@register_helper
def drop_split_points(state: Struct) -> None:
    """Free every slot of the MODEL_STATE `state` but the first."""
    state.best_slot = 0
    for slot in range(1, SPLIT_COUNT):
        state.ages[slot] = 0


@register_helper
def restart_model_test(context: Context, keeps_suffix: bool) -> None:
    """Drop all split points. If `keeps_suffix`, the best one becomes the last change."""
    state = context.state.model
    slot = state.best_slot if keeps_suffix else 0
    state.ages[0] = state.ages[slot] if slot else 0
    for cell in range(MODEL_CELLS):
        state.covariances[cell, 0] = state.covariances[cell, slot]
    drop_split_points(state)
    costs = get_pointer(allocate_lanes(SPLIT_COUNT // LANES), 0)
    compute_costs(costs, get_pointer(state.covariances, 0), context.state.quality.quantum**2 / 4)
    state.total_cost = costs[0]
