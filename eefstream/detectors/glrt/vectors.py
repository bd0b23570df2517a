"""Loops over float32 vectors of bins. Counts are multiples of LANES32."""

from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import (
    LANES32,
    Lanes,
    Pointer,
    broadcast_scalar32,
    get_lane_indices32,
    load_lanes32,
    select_lanes,
    store_lanes,
    sum_lanes,
)


@register_helper
def fill_vector(target: Pointer, count: int, value: float) -> None:
    """Set `count` elements of `target` to `value`."""
    for k in range(0, count, LANES32):
        store_lanes(target, k, broadcast_scalar32(value))


@register_inline
def copy_vector(target: Pointer, source: Pointer, count: int) -> None:
    """Copy `count` elements of `source` to `target`."""
    for k in range(0, count, LANES32):
        store_lanes(target, k, load_lanes32(source, k))


@register_helper
def blend_vectors(target: Pointer, source: Pointer, kept: float, added: float, count: int) -> None:
    """Set `count` elements of `target` to `kept` * target + `added` * source."""
    for k in range(0, count, LANES32):
        store_lanes(target, k, load_lanes32(target, k) * kept + load_lanes32(source, k) * added)


@register_inline
def mask_range(values: Lanes, first: int, start: int, stop: int, other: float) -> Lanes:
    """Return `values`, the bins from `first` on, with `other` outside `start` to `stop`."""
    bins = get_lane_indices32() + first
    return select_lanes((bins > start - 1) & (bins < stop), values, other)


@register_inline
def sum_range(values: Pointer, start: int, stop: int) -> float:
    """Return the sum of values[start:stop]. LANES32 elements after them must be readable."""
    last = stop - (stop - start) % LANES32
    sums = select_lanes(get_lane_indices32() < stop - last, load_lanes32(values, last), 0.0)
    for k in range(start, last, LANES32):
        sums += load_lanes32(values, k)
    return sum_lanes(sums)
