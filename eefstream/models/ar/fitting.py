"""From the summaries of LANES windows to their variances, GLRs and selected orders."""

import math
from typing import NamedTuple

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.logarithms import compute_log
from eefstream.kernels.simd import (
    LANES,
    Lanes,
    Pointer,
    allocate_lanes,
    broadcast_scalar,
    gather_rows,
    get_lane,
    get_pointer,
    has_any_lane,
    load_lanes,
    pad_count,
    scatter_rows,
    select_lanes,
    take_maximum,
)
from eefstream.models.ar.config import ArConfig
from eefstream.models.ar.lag_sums import (
    ENERGY_INDEX,
    HEADER_SIZE,
    LEVEL_INDEX,
    TOTAL_INDEX,
    WEIGHT_INDEX,
    count_lags,
    get_summary_size,
)
from eefstream.models.ar.recursion import EXACT_FIT_RATIO, WindowSums, fit_orders
from eefstream.states import ChannelState
from eefstream.theory.criteria import Rule, compute_ar_score, compute_eef


class WindowBatch(NamedTuple):
    """LANES windows. Each field after `heads` points to one float per window."""

    summaries: Pointer
    samples: Pointer
    heads: Pointer
    summary_offsets: Pointer  # in `summaries`
    head_offsets: Pointer  # in `heads`, of the first P + 1 samples
    tail_offsets: Pointer  # in `samples`, of the last P + 1 samples
    result_indices: Pointer  # frame * channels + channel
    head_weights: Pointer  # the square root of the weight of row P


class ArOutputs(NamedTuple):
    """The arrays that a fit writes. `scores` and `filters` are skipped if they are empty."""

    scalars: Array  # (frames, channels) of FRAME_RESULT
    variances: Floats  # this and the rest: (frames, channels, P + 1)
    glr: Floats
    scores: Floats
    filters: Floats


@register_helper
def _complete_sums(
    sums: WindowSums, summary: Pointer, head_weight: Lanes, config: ArConfig
) -> None:
    """Join rows 0..P-1 to `summary`, of rows P..N-1, remove the mean and apply the weights.

    `sums.head` and `sums.tail` hold raw samples, oldest first, on entry.
    """
    lag, energy, weight, head, tail = sums
    order, root = config.max_order, math.sqrt(config.forget)
    level, total = summary[LEVEL_INDEX], summary[TOTAL_INDEX]
    scale = allocate_lanes(order + 1)
    scale[order], weight[order], offset = head_weight, summary[WEIGHT_INDEX], total
    for n in range(order - 1, -1, -1):
        scale[n] = scale[n + 1] * root
        weight[n] = weight[n + 1] + scale[n] * scale[n]
        offset += scale[n] * scale[n] * (head[n] - level)
    offset = offset / weight[0] * (1.0 if config.demean else 0.0)

    for n in range(order // 2 + 1):
        tail[n], tail[order - n] = tail[order - n], tail[n]
    common = offset * (offset * summary[WEIGHT_INDEX] - total)
    energy[order] = summary[ENERGY_INDEX] + common - offset * total
    products_start, decay = HEADER_SIZE - 1, 1.0
    totals_start = products_start + count_lags(order)
    for k in range(order + 1):
        head[k] = (head[k] - level - offset) * scale[k]
        tail[k] = (tail[k] - level - offset) * decay
        if k:
            product = summary[products_start + k]
            lag[k] = (product + common - offset * summary[totals_start + k]) * decay
        decay *= root
    for n in range(order - 1, -1, -1):
        sample = head[n]
        energy[n] = energy[n + 1] + sample * sample
        for k in range(1, n + 1):
            lag[k] += sample * head[n - k]
    lag[0] = energy[0]


@register_helper
def _remove_unit_root(a: Pointer, order: int, x: Pointer, window: int) -> bool:
    """Divide an exact filter by 1 - z if that factor only cancels the residual mean.

    A sine minus its sample mean is a sine plus a constant, which takes order 3 to fit; its
    order is still 2. `a` has a stride of LANES. Return whether it was changed.
    """
    quotient = get_pointer(allocate_lanes(pad_count(order) // LANES), 0)
    quotient[0] = 1.0
    for k in range(1, order):
        quotient[k] = quotient[k - 1] + a[k * LANES]
    first_error = error_sum = error_squares = signal_sum = signal_squares = 0.0
    for n in range(order, window):
        error = 0.0
        for k in range(order):
            error += quotient[k] * (x[n - k] - x[0])
        if n == order:
            first_error = error
        error_sum += error - first_error
        error_squares += (error - first_error) ** 2
        signal_sum += x[n] - x[0]
        signal_squares += (x[n] - x[0]) ** 2
    row_count = window - order
    signal_energy = signal_squares - signal_sum**2 / row_count
    if error_squares - error_sum**2 / row_count >= EXACT_FIT_RATIO * signal_energy:
        return False
    for k in range(1, order):
        a[k * LANES] = quotient[k]
    a[order * LANES] = 0.0
    return True


@register_inline
def _count_effective_rows(weight: Lanes, forget: float) -> Lanes:
    """Return (sum w)^2 / sum w^2, which keeps the GLR chi-squared under exponential weights."""
    if forget == 1.0:
        return weight
    return weight * (1.0 + forget) / (2.0 - weight * (1.0 - forget))


@register_inline
def _get_window(batch: WindowBatch, lane: int, config: ArConfig) -> Pointer:
    tail_offset = int(batch.tail_offsets[lane])
    return get_pointer(batch.samples, tail_offset + config.max_order + 1 - config.window)


@register_inline
def _classify_window(x: Pointer, window: int, energy: float) -> int:
    if not math.isfinite(energy):
        return ChannelState.GAP.value
    for n in range(window - 2, -1, -1):
        if x[n] != x[window - 1]:
            return ChannelState.OK.value if energy > 1e-280 else ChannelState.FLAT.value
    return ChannelState.FLAT.value


@register_helper
def _fit_exact_filters(
    a: Pointer, exact_orders: Lanes, sums: WindowSums, batch: WindowBatch, config: ArConfig
) -> Lanes:
    """Write the filters of `exact_orders` to `a`. Return those orders without unit roots."""
    orders = allocate_lanes(1)
    orders[0] = exact_orders
    fit_orders(allocate_lanes(config.max_order + 1), a, sums, config.max_order, exact_orders)
    for lane in range(LANES):
        order = int(get_lane(exact_orders, lane))
        if config.demean and order > 1:
            x = _get_window(batch, lane, config)
            get_pointer(orders, 0)[lane] -= _remove_unit_root(
                get_pointer(a, lane), order, x, config.window
            )
    return orders[0]


@register_helper
def _write_table(table: Floats, batch: WindowBatch, rows: Pointer) -> None:
    """Write lane i of `rows` to the last axis of `table`, at the result index of window i."""
    offsets = allocate_lanes(1)
    offsets[0] = load_lanes(batch.result_indices, 0) * table.shape[2]
    scatter_rows(get_pointer(table, 0), get_pointer(offsets, 0), rows, table.shape[2])


@register_helper
def fit_batch(batch: WindowBatch, config: ArConfig, outputs: ArOutputs) -> None:
    """Fit every order to each window of `batch`, select one, and write `outputs`."""
    order, size = config.max_order, pad_count(config.max_order + 1)
    sums = WindowSums(
        lag=allocate_lanes(size),
        energy=allocate_lanes(size),
        weight=allocate_lanes(size),
        head=allocate_lanes(size),
        tail=allocate_lanes(size),
    )
    summary = allocate_lanes(get_summary_size(order))
    gather_rows(summary, batch.summaries, batch.summary_offsets, get_summary_size(order))
    gather_rows(sums.head, batch.heads, batch.head_offsets, size)
    gather_rows(sums.tail, batch.samples, batch.tail_offsets, size)
    _complete_sums(sums, summary, load_lanes(batch.head_weights, 0), config)

    states = get_pointer(allocate_lanes(1), 0)
    for lane in range(LANES):
        x = _get_window(batch, lane, config)
        states[lane] = _classify_window(x, config.window, get_lane(sums.lag[0], lane))
    is_usable = load_lanes(states, 0) == ChannelState.OK.value
    sums.lag[0] = select_lanes(is_usable, sums.lag[0], 0.0)

    zero = broadcast_scalar(0.0)
    residuals, a = allocate_lanes(size), allocate_lanes(size)
    exact_order = fit_orders(residuals, a, sums, order, zero)
    for k in range(order + 1):
        a[k] = broadcast_scalar(0.0 if k else 1.0)
    if has_any_lane(exact_order > 0.0):
        exact_order = _fit_exact_filters(a, exact_order, sums, batch, config)

    variances, glr, scores = allocate_lanes(size), allocate_lanes(size), allocate_lanes(size)
    variances[0], glr[0] = residuals[0] / sums.weight[0], zero
    scores[0] = broadcast_scalar(config.threshold if config.rule == Rule.EEF.value else 0.0)
    sample_count = _count_effective_rows(sums.weight[0], config.forget)
    statistic, best_score, selected = zero, broadcast_scalar(-math.inf), zero
    for k in range(1, order + 1):
        residual = select_lanes(exact_order == k, EXACT_FIT_RATIO * sums.energy[k], residuals[k])
        gain = take_maximum(sums.energy[k] / residual, 1.0)
        row_count = _count_effective_rows(sums.weight[k], config.forget)
        glr[k] = select_lanes(is_usable, row_count * compute_log(gain), 0.0)
        variances[k] = select_lanes(is_usable, residual / sums.weight[k], 0.0)
        score = compute_eef(glr[k], k)
        statistic = take_maximum(score, statistic)
        if config.rule != Rule.EEF.value:
            ratio = variances[0] / variances[k]
            score = compute_ar_score(config.rule, glr[k], k, ratio, sample_count)
        scores[k], is_better = score, score > best_score
        best_score = select_lanes(is_better, score, best_score)
        selected = select_lanes(is_better, k, selected)
    if config.allows_order_zero:
        selected = select_lanes((statistic > config.threshold) & (best_score > 0.0), selected, 0.0)
    selected = select_lanes(is_usable, select_lanes(exact_order > 0.0, exact_order, selected), 0.0)

    _write_table(outputs.variances, batch, variances)
    _write_table(outputs.glr, batch, glr)
    if outputs.scores.size:
        _write_table(outputs.scores, batch, scores)
    if outputs.filters.size:
        fit_orders(residuals, a, sums, order, select_lanes(exact_order > 0.0, 0.0, selected))
        decay = 1.0
        for k in range(order + 1):
            a[k] = a[k] * decay
            decay *= math.sqrt(config.forget)
        _write_table(outputs.filters, batch, a)

    for lane in range(LANES):
        frame, channel = divmod(int(batch.result_indices[lane]), outputs.scalars.shape[1])
        result, state = outputs.scalars[frame, channel], int(states[lane])
        is_ok = state == ChannelState.OK.value
        result.statistic, result.threshold = get_lane(statistic, lane), config.threshold
        result.sample_count = get_lane(sample_count, lane) if is_ok else config.window
        result.order, result.state = int(get_lane(selected, lane)), state
        result.is_exact = get_lane(exact_order, lane) > 0
