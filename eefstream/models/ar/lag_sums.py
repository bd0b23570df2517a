"""The recursion in time: lag sums of segments of signal, and how they add up to a window.

A *summary* of rows n holds, about its own level and with y = x - level, the products
sum w[n] y[n] y[n-k] and the totals sum w[n] y[n-k] for k = 0..P. Its own level keeps an offset
from costing precision. Summaries are never subtracted, so a spike leaves no rounding error once
it is out of the window.
"""

import numpy as np

from eefstream.arrays import Floats
from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import (
    LANES,
    Pointer,
    allocate_lanes,
    broadcast_scalar,
    get_lane_indices,
    get_pointer,
    load_lanes,
    pad_count,
    select_lanes,
    store_lanes,
    sum_lanes,
    sum_rows,
)
from eefstream.kernels.structs import build_struct_cast

# A summary is this header, then the products of lags 1 and up, then their totals.
_HEADER = np.dtype(
    [
        ("weight", "f8"),  # sum w[n]
        ("level", "f8"),
        ("decay", "f8"),  # the factor that these rows apply to the weight of older rows
        ("energy", "f8"),  # the product at lag 0
        ("total", "f8"),  # the total at lag 0
    ],
    align=True,
)
HEADER_SIZE = 8  # floats: one cache line
get_header = build_struct_cast(_HEADER)

# The fields' positions, for summaries that are transposed into Lanes.
WEIGHT_INDEX, LEVEL_INDEX, ENERGY_INDEX, TOTAL_INDEX = (
    (_HEADER.names or ()).index(name) for name in ("weight", "level", "energy", "total")
)

_LAGS_PER_TILE = 2 * LANES  # each unaligned load then feeds two multiply-adds
_ROWS_PER_PASS = 1024  # so that they stay in the L1 cache


@register_inline
def count_lags(max_order: int) -> int:
    """Return the number of lags that are computed for `max_order`: whole tiles."""
    return (max_order + _LAGS_PER_TILE - 1) & -_LAGS_PER_TILE


@register_inline
def get_summary_size(max_order: int) -> int:
    """Return the number of floats in a summary for `max_order`."""
    return HEADER_SIZE + 2 * count_lags(max_order)


def build_row_weights(forget: float) -> Floats:
    """Return the powers of `forget` for one pass, oldest row first, then LANES zeros."""
    return np.concatenate([forget ** np.arange(_ROWS_PER_PASS, -1.0, -1), np.zeros(LANES)])


@register_inline
def copy_floats(target: Pointer, source: Pointer, count: int) -> None:
    """Copy `count` floats, a multiple of LANES, from `source` to `target`."""
    for block in range(count // LANES):
        store_lanes(target, block * LANES, load_lanes(source, block * LANES))


@register_helper
def merge_summaries(out: Pointer, older: Pointer, newer: Pointer, lag_count: int) -> None:
    """Summarise two adjacent segments as one, about their joint mean. `out` may be either."""
    old, new, merged = get_header(older), get_header(newer), get_header(out)
    decay = new.decay
    old_weight, new_weight = old.weight * decay, new.weight
    weight = old_weight + new_weight
    level = new.level + (old.level - new.level) * (old_weight / weight)
    old_shift, new_shift = old.level - level, new.level - level
    old_total, new_total = old.total * decay, new.total
    added_total = old_weight * old_shift + new_weight * new_shift
    added_product = old_shift * (old_total + old_weight * old_shift)
    added_product += new_shift * (new_total + new_weight * new_shift)
    energy = old.energy * decay + new.energy + added_product
    merged.energy = energy + old_shift * old_total + new_shift * new_total
    merged.total = old_total + new_total + added_total
    merged.weight, merged.level, merged.decay = weight, level, old.decay * decay
    for block in range(lag_count // LANES):
        k = HEADER_SIZE + block * LANES
        old_totals = load_lanes(older, k + lag_count) * decay
        new_totals = load_lanes(newer, k + lag_count)
        products = load_lanes(older, k) * decay + load_lanes(newer, k)
        correction = added_product + old_totals * old_shift + new_totals * new_shift
        store_lanes(out, k, products + correction)
        store_lanes(out, k + lag_count, old_totals + new_totals + added_total)


@register_inline
def _compute_lag_products(
    out: Pointer, weighted: Pointer, y: Pointer, block_count: int, lag_count: int
) -> None:
    """Set out[k-1] = sum weighted[n] y[n-k]. `weighted` has a block of zeros at each end."""
    sums = allocate_lanes(_LAGS_PER_TILE)
    for tile in range(lag_count // _LAGS_PER_TILE):
        for r in range(_LAGS_PER_TILE):
            sums[r] = broadcast_scalar(0.0)
        for block in range(block_count + 1):
            near, far = weighted[block], weighted[block + 1]
            past = get_pointer(y, (block - 1) * LANES - tile * _LAGS_PER_TILE - 1)
            for r in range(LANES):
                lagged = load_lanes(past, -r)
                sums[r] += near * lagged
                sums[LANES + r] += far * lagged
        store_lanes(out, tile * _LAGS_PER_TILE, sum_rows(sums, 0))
        store_lanes(out, tile * _LAGS_PER_TILE + LANES, sum_rows(sums, LANES))


@register_helper
def _summarise_pass(
    out: Pointer, x: Pointer, row_count: int, max_order: int, weights: Pointer, demean: bool
) -> None:
    lag_count, block_count = count_lags(max_order), pad_count(row_count) // LANES
    header, w = get_header(out), get_pointer(weights, _ROWS_PER_PASS + 1 - row_count)
    weighted = allocate_lanes(block_count + 2)
    y = get_pointer(allocate_lanes(block_count + lag_count // LANES), lag_count)

    weight, total = broadcast_scalar(0.0), broadcast_scalar(0.0)
    for block in range(block_count):
        row_weight = load_lanes(w, block * LANES)
        weight += row_weight
        total += select_lanes(row_weight > 0.0, row_weight * load_lanes(x, block * LANES), 0.0)
    header.weight, header.decay = sum_lanes(weight), w[-1]
    level = header.level = sum_lanes(total) / header.weight if demean else 0.0

    for block in range(lag_count // LANES):
        n = block * LANES - lag_count
        is_needed = get_lane_indices() + n > -max_order - 1
        store_lanes(y, n, select_lanes(is_needed, load_lanes(x, n) - level, 0.0))
    energy, total = broadcast_scalar(0.0), broadcast_scalar(0.0)
    weighted[0] = weighted[block_count + 1] = broadcast_scalar(0.0)
    for block in range(block_count):
        row_weight = load_lanes(w, block * LANES)
        centred = select_lanes(row_weight > 0.0, load_lanes(x, block * LANES) - level, 0.0)
        store_lanes(y, block * LANES, centred)
        weighted[block + 1] = weighted_row = centred * row_weight
        energy += weighted_row * centred
        total += weighted_row
    header.energy = sum_lanes(energy)
    lag_total = header.total = sum_lanes(total)

    # One lag further back, the total loses the newest sample and gains an older one.
    decay, growth = w[-1], 1.0 / weights[_ROWS_PER_PASS - 1]
    for k in range(max_order):
        lag_total = lag_total * growth + (decay * y[-1 - k] - y[row_count - 1 - k]) * growth
        out[HEADER_SIZE + lag_count + k] = lag_total
    _compute_lag_products(get_pointer(out, HEADER_SIZE), weighted, y, block_count, lag_count)


@register_helper
def summarise_rows(
    out: Pointer, x: Pointer, row_count: int, max_order: int, weights: Pointer, demean: bool
) -> None:
    """Write the summary of x[0:row_count] to `out`. `weights` is from `build_row_weights`.

    `count_lags(max_order)` samples before the rows and LANES after them must be readable.
    """
    part = get_pointer(allocate_lanes(get_summary_size(max_order) // LANES), 0)
    for start in range(0, row_count, _ROWS_PER_PASS):
        count = min(_ROWS_PER_PASS, row_count - start)
        _summarise_pass(
            part if start else out, get_pointer(x, start), count, max_order, weights, demean
        )
        if start:
            merge_summaries(out, out, part, count_lags(max_order))


@register_helper
def push_hop_summary(
    out: Pointer, queue: Pointer, hop_count: int, hop_number: int, newest: Pointer, max_order: int
) -> None:
    """Put `newest` into `queue`, of `hop_count` + 1 summaries, and sum the last `hop_count`.

    The queue holds the prefix sum of the current round of hops, and the suffix sums of the
    round before. A step then costs three merges for any `hop_count` (van Herk 1992).
    """
    size, lag_count = get_summary_size(max_order), count_lags(max_order)
    slot, prefix = hop_number % hop_count, get_pointer(queue, hop_count * size)
    copy_floats(get_pointer(queue, slot * size), newest, size)
    if slot:
        merge_summaries(prefix, prefix, newest, lag_count)
    else:
        copy_floats(prefix, newest, size)
    if slot < hop_count - 1:
        merge_summaries(out, get_pointer(queue, (slot + 1) * size), prefix, lag_count)
        return
    copy_floats(out, prefix, size)
    for i in range(hop_count - 2, 0, -1):
        suffix = get_pointer(queue, i * size)
        merge_summaries(suffix, suffix, get_pointer(suffix, size), lag_count)
