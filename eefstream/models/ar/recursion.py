"""The recursion in order: least-squares AR fits of every order in O(P^2), one frame a lane.

This is the fast covariance method (Morf, Dickinson, Kailath and Vieira 1977). Order m is
fitted on rows m..N-1 of the window, as Kay (2005, eq. 36) asks. Exponential weights need no
second recursion: they are the same fit to the signal scaled by the root of the weights.
"""

from typing import NamedTuple

from eefstream.kernels.jit import register_helper
from eefstream.kernels.simd import (
    Lanes,
    Pointer,
    allocate_lanes,
    broadcast_scalar,
    has_any_lane,
    select_lanes,
    take_maximum,
    take_minimum,
)

EXACT_FIT_RATIO = 1e-10  # residual over signal energy: below it, rounding error dominates
_SINGULAR = 1e-13


class WindowSums(NamedTuple):
    """The sufficient statistics of LANES windows. Each field is indexed 0..P."""

    lag: Pointer  # sum of x[n] x[n-k] over the window
    energy: Pointer  # sum of squares over rows m..N-1
    weight: Pointer  # sum of weights over rows m..N-1
    head: Pointer  # x[j]
    tail: Pointer  # x[N-1-j]


@register_helper
def fit_orders(
    residuals: Pointer, coefficients: Pointer, sums: WindowSums, max_order: int, filter_order: Lanes
) -> Lanes:
    """Fill residuals[0..P] with sums of squares, and return the first exact order, or 0.

    coefficients[1..] receive the filter of `filter_order`. With R the covariance matrix, u its
    last row of samples and v its first: a and b are the forward and backward predictors with
    energies F and B, c = R^-1 u and d = R^-1 v.
    """
    lag, energy, head, tail = sums.lag, sums.energy, sums.head, sums.tail
    size = max_order + 1
    a, b, r = allocate_lanes(size), allocate_lanes(size), allocate_lanes(size)
    c, d = allocate_lanes(size), allocate_lanes(size)
    F = B = residuals[0] = lag[0]
    a[0] = b[0] = broadcast_scalar(1.0)
    c[0], d[0] = tail[0] / F, head[0] / F
    gamma, delta = 1.0 - tail[0] * c[0], 1.0 - head[0] * d[0]
    mu = tail[0] * d[0]
    is_active, exact = F > 0.0, broadcast_scalar(0.0)

    for m in range(max_order):
        is_active = is_active & (gamma > _SINGULAR) & (delta > _SINGULAR) & (_SINGULAR * lag[0] < B)
        # Drop the first row from the forward fit and the last from the backward one.
        inverse_gamma, inverse_delta = 1.0 / gamma, 1.0 / delta
        first_error, last_error = d[0] * F, c[m] * B
        a_by_d, b_by_c = first_error * inverse_delta, last_error * inverse_gamma
        a_scale, b_scale = 1.0 / (1.0 + a_by_d * d[0]), 1.0 / (1.0 + b_by_c * c[m])
        a_by_d, b_by_c = a_by_d * a_scale, b_by_c * b_scale
        c_by_d, d_by_c = mu * inverse_delta, mu * inverse_gamma
        F, B = F * a_scale, B * b_scale
        cross = a_last = a_first = b_last = b_first = d_last = broadcast_scalar(0.0)
        next_r, dropped = lag[m + 1], tail[m]
        for j in range(m + 1):
            cj, dj, newer, older = c[j], d[j], tail[j], tail[j + 1]
            a[j] = aj = a[j] * a_scale + dj * a_by_d
            b[j] = bj = b[j] * b_scale + cj * b_by_c
            c[j], d[j] = cj + dj * c_by_d, dj + cj * d_by_c
            rj, next_r = next_r, r[j] - newer * dropped
            r[j] = rj
            cross += rj * aj
            a_first += aj * head[m + 1 - j]
            b_last += bj * older
            d_last += d[j] * older
        a_last, b_first = c[0] * F, d[m] * B

        # Raise the order.
        forward, backward = cross / B, cross / F
        F, B = F - cross * forward, B - cross * backward
        a_first, b_last, a_last = (
            a_first - forward * b_first,
            b_last - backward * a_last,
            a_last - forward * b_last,
        )
        c_by_b, d_by_a = b_last / B, a_first / F
        gamma, delta = gamma - mu * c_by_d - b_last * c_by_b, delta - mu * d_by_c - a_first * d_by_a
        mu = d_last + a_last * d_by_a
        a[m + 1] = c[m + 1] = shifted_b = shifted_d = broadcast_scalar(0.0)
        for j in range(m + 2):
            aj, bj = a[j] - forward * shifted_b, shifted_b - backward * a[j]
            dj, shifted_b, shifted_d = shifted_d + aj * d_by_a, b[j], d[j]
            a[j], b[j], c[j], d[j] = aj, bj, c[j] + bj * c_by_b, dj

        # A lane that has reached an exact fit, or run out of independent rows, stays as it is.
        floor = EXACT_FIT_RATIO * energy[m + 1]
        exact = select_lanes(is_active & (floor > F), m + 1, exact)
        residual = take_minimum(select_lanes(is_active, F, residuals[m]), energy[m + 1])
        residuals[m + 1] = select_lanes(exact > 0.0, floor, take_maximum(residual, floor))
        is_requested = is_active & (filter_order > m)
        if has_any_lane(is_requested):
            for j in range(1, m + 2):
                coefficients[j] = select_lanes(is_requested, a[j], coefficients[j])
        is_active = is_active & (floor < F)
    return exact
