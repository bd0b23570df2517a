"""Small least-squares problems, inside kernels."""

import math

from eefstream.kernels.jit import register_helper, register_inline
from eefstream.kernels.simd import LANES, Pointer, broadcast_scalar, load_lanes, sum_lanes


@register_inline
def compute_dot_product(first: Pointer, second: Pointer, count: int) -> float:
    """Return the inner product of `count` elements of `first` and `second`.

    Both must be padded with zeros to a multiple of LANES.
    """
    sums = broadcast_scalar(0.0)
    for i in range(0, count, LANES):
        sums += load_lanes(first, i) * load_lanes(second, i)
    return sum_lanes(sums)


@register_helper
def factorise_cholesky(gram: Pointer, size: int, damping: float) -> None:
    """Replace the lower triangle of `gram` (`size` x `size`) by its Cholesky factor.

    The diagonal is first multiplied by 1 + `damping`.
    """
    for i in range(size):
        for j in range(i + 1):
            value = gram[i * size + j] * (1.0 + damping if i == j else 1.0)
            for k in range(j):
                value -= gram[i * size + k] * gram[j * size + k]
            if j < i:
                gram[i * size + j] = value / gram[j * size + j]
            else:  # a linearly dependent column gets the coefficient 0
                gram[i * size + i] = math.sqrt(value) if value > 0.0 else math.inf


@register_helper
def solve_cholesky(factor: Pointer, values: Pointer, size: int) -> None:
    """Solve L L' x = `values` in place, where L is `factor` (`size` x `size`)."""
    for i in range(size):
        for k in range(i):
            values[i] -= factor[i * size + k] * values[k]
        values[i] /= factor[i * size + i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            values[i] -= factor[k * size + i] * values[k]
        values[i] /= factor[i * size + i]
