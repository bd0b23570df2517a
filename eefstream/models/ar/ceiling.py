"""Chooses the highest order that a stream is fitted with, when the user gives no `max_order`.

The fit of one order does not depend on the ceiling, so the ceiling only has to lie above every
order that can win. The best order can lie far beyond a ceiling that is never hit, so single
frames are probed with all orders. Probes depend on frame numbers and results, not on the split.
"""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel
from eefstream.states import ChannelState

MAX_AUTOMATIC_ORDER = 256

_SCORE_MARGIN = 6.0  # an order that scores within this of the best can win in another frame
_HEADROOM, _STEP = 1.25, 16
_MEMORY_PROBES, _MEMORY_FRAMES = 6, 1024  # the ceiling covers the probes within both
_MIN_INTERVAL, _MAX_INTERVAL = 4, 2048  # frames between scheduled probes
_CHECK_STRIDE, _MIN_CHANGE_INTERVAL = 4, 16  # frames, for the probes that a result triggers
_MIN_GAIN_CHANGE = 0.25  # of the log prediction gain: this, plus the same share of it


@compile_kernel
def _find_unusual_row(
    results: Array, start_row: int, change_row: int, log_gains: Floats, order_limit: float
) -> int:
    """Return the first checked row with a high order, or from `change_row` on with a new gain."""
    for row in range(start_row, len(results), _CHECK_STRIDE):
        for channel in range(len(log_gains)):
            result = results[row, channel]
            if result.state != ChannelState.OK.value:
                continue
            change = abs(result.statistic / result.sample_count - log_gains[channel])
            is_changed = change > _MIN_GAIN_CHANGE * (1.0 + log_gains[channel])
            if result.order > order_limit or (is_changed and row >= change_row):
                return row
    return len(results)


class Ceiling:
    """The ceiling of `channel_count` channels, from `minimum` to `maximum`.

    Unless `can_fall`, it only rises.
    """

    state_names = ("order", "_probes", "_log_gains", "_last_frame", "_next_frame")

    def __init__(self, minimum: int, maximum: int, channel_count: int, can_fall: bool) -> None:
        self._minimum, self._maximum, self._can_fall = minimum, maximum, can_fall
        self.order = minimum
        self._probes: list[tuple[int, int]] = []  # (frame, the highest order that can win)
        self._log_gains = np.zeros(channel_count)  # at the last probe
        self._last_frame, self._next_frame = -_MIN_INTERVAL, 0

    def find_probe_row(self, results: Array, first_frame: int, start_row: int) -> int:
        """Return the next row of `results` to probe, from `start_row` on, or else their count.

        `results` (frames, channels) of FRAME_RESULT start at frame number `first_frame`.
        """
        scheduled_row = min(max(self._next_frame - first_frame, start_row), len(results))
        start_row += -(first_frame + start_row) % _CHECK_STRIDE
        if start_row >= scheduled_row or self.order == self._maximum:
            return scheduled_row
        change_row = self._last_frame + _MIN_CHANGE_INTERVAL - first_frame
        order_limit = self.order / _HEADROOM
        row = _find_unusual_row(results, start_row, change_row, self._log_gains, order_limit)
        return min(row, scheduled_row)

    def apply_probe(self, frame: int, results: Array, scores: Floats) -> None:
        """Update `order` from the `scores` (channels, orders) of all orders at `frame`.

        `results` (channels,) are those of the same frame under the present ceiling.
        """
        is_usable = results["state"] == ChannelState.OK
        is_close = scores >= scores.max(axis=1, keepdims=True) - _SCORE_MARGIN
        # In white noise, every order is close to order 0 and none can win.
        is_close[scores.argmax(axis=1) == 0] = False
        needed = max(np.flatnonzero(is_close.any(axis=0)).max(initial=0), results["order"].max())
        recent = [p for p in self._probes[1 - _MEMORY_PROBES :] if p[0] > frame - _MEMORY_FRAMES]
        self._probes = [*recent, (frame, int(needed))]
        target = _HEADROOM * max(order for _, order in self._probes)
        order = self._minimum if target <= self._minimum else math.ceil(target / _STEP) * _STEP
        order = min(max(order, self._minimum if self._can_fall else self.order), self._maximum)
        growth = 8 if order == self._minimum else 2  # a simple signal should pay for few probes
        interval = min(growth * (self._next_frame - self._last_frame), _MAX_INTERVAL)
        if order > self.order:
            interval = _MIN_INTERVAL
        self.order, self._last_frame, self._next_frame = order, frame, frame + interval
        self._log_gains[:] = np.where(is_usable, results["statistic"] / results["sample_count"], 0)
