"""A shaft's angle from the pulses of a tachometer."""

import numpy as np
from numpy.polynomial import polynomial

from eefstream.arrays import Floats
from eefstream.kernels.jit import compile_kernel

_MIN_EDGES = 3
_PREFERRED_EDGES = 5  # a window with fewer also uses earlier edges
_MAX_MISSING_INTERVALS = 3  # after the last edge; more means that the pulses have stopped


@compile_kernel
def _scan_edges(samples: Floats, low: float, high: float, edges: Floats) -> int:
    """Write to `edges` where `samples` pass `high` after being below `low`. Return their count."""
    count, was_low = 0, False
    for n in range(len(samples)):
        if was_low and samples[n] > high:
            edges[count] = n - (samples[n] - high) / (samples[n] - samples[n - 1])
            count, was_low = count + 1, False
        was_low |= samples[n] < low
    return count


def _find_rising_edges(samples: Floats) -> Floats:
    """Return the fractional indices of rising edges, with hysteresis at 1/3 and 2/3 of range."""
    samples = np.ascontiguousarray(samples, np.float64)
    lowest, highest, edges = samples.min(), samples.max(), np.empty(len(samples) // 2)
    third = (highest - lowest) / 3
    return edges[: _scan_edges(samples, lowest + third, highest - third, edges)]


def compute_pulse_angles(
    samples: Floats, window: int, knots: Floats, pulses_per_revolution: float
) -> Floats | None:
    """Return the shaft angle, in revolutions, at the indices `knots` of the last `window` samples.

    `samples` is the tachometer signal. The angle is 0 at one of its rising edges. Return None if
    its pulses are too few or irregular.
    """
    edges = (_find_rising_edges(samples) - (len(samples) - window)) / window  # in windows
    edges = edges[min(np.count_nonzero(edges < 0), max(len(edges) - _PREFERRED_EDGES, 0)) :]
    if len(edges) < _MIN_EDGES:
        return None
    # A long interval is a missed pulse, or the missing tooth of a wheel.
    intervals = np.diff(edges)
    pulse_counts = np.append(0, np.round(intervals / np.median(intervals)).cumsum())
    coefficients = polynomial.polyfit(edges, pulse_counts, 2 if len(edges) > _MIN_EDGES else 1)
    max_error = np.abs(polynomial.polyval(edges, coefficients) - pulse_counts).max()
    is_regular = max_error < max(0.25, pulses_per_revolution / 50)
    is_running = edges[-1] > 1 - _MAX_MISSING_INTERVALS * intervals.max()
    if not (is_regular and is_running):
        return None
    times = knots / window
    return polynomial.polyval(times, coefficients / pulses_per_revolution).astype(float)
