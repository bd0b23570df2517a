"""The level of each shaft order at each speed."""

import numpy as np

from eefstream.arrays import Floats

_LOG_RPM_STEP = 0.015  # each speed bin is 1.5 % wide


class OrderMap:
    """Accumulates the mean power of every shaft order, in logarithmic speed bins."""

    def __init__(self) -> None:
        self._bins: dict[int, Floats] = {}  # power sums and frame counts, shaped (2, orders)
        self.order_step = 1.0
        """The lowest shaft order. The others are its multiples."""

    def __bool__(self) -> bool:
        return bool(self._bins)

    def add_frames(self, rpm: Floats, shaft_orders: Floats, amplitudes: Floats) -> None:
        """Add frames: `rpm` is (frames,), `shaft_orders` and `amplitudes` are (frames, orders)."""
        for frame in np.flatnonzero(np.isfinite(amplitudes[:, 0])).tolist():
            steps = np.diff(shaft_orders[frame], prepend=0)
            if np.nanmax(steps) > np.nanmin(steps):  # the map's axis needs evenly spaced orders
                continue
            self.order_step, power = float(shaft_orders[frame, 0]), amplitudes[frame] ** 2
            index = round(float(np.log(rpm[frame])) / _LOG_RPM_STEP)
            self._bins[index] = self._bins.get(index, 0.0) + np.nan_to_num([power, power >= 0])

    def compute_levels(self, speed_count: int) -> tuple[Floats, Floats]:
        """Return `speed_count` evenly spaced speeds in rpm, and levels in dB.

        The levels are shaped (speeds, orders), and are NaN at speeds that had no frame.
        """
        indexes = np.array(sorted(self._bins))
        min_rpm, max_rpm = np.exp(_LOG_RPM_STEP * np.array([indexes[0] - 0.5, indexes[-1] + 0.5]))
        edges = np.linspace(min_rpm, max_rpm, speed_count + 1)
        bounds = np.log(edges)[:, None] / _LOG_RPM_STEP
        sums = np.array([self._bins[index] for index in indexes.tolist()])
        overlaps = np.minimum(bounds[1:], indexes + 0.5) - np.maximum(bounds[:-1], indexes - 0.5)
        power, count = np.tensordot(np.maximum(overlaps, 0.0), sums, 1).transpose(1, 0, 2)
        mean = np.divide(power, count, out=np.full_like(power, np.nan), where=count > 1e-9)
        return (edges[1:] + edges[:-1]) / 2, convert_to_decibels(np.sqrt(mean))


def convert_to_decibels(amplitudes: Floats) -> Floats:
    """Return `amplitudes` in dB relative to 1, with a floor of -300 dB."""
    return 20 * np.log10(np.maximum(amplitudes, 1e-15))


def get_level_range(levels_db: Floats) -> tuple[float, float]:
    """Return the limits of a 60 dB range that includes the maximum of `levels_db`."""
    high = 10 * np.ceil(np.nanmax(levels_db) / 10) + 0.0  # adding 0.0 avoids the label "-0"
    return float(high - 60), float(high)
