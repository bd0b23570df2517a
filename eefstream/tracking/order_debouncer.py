"""Derives `order_change` records from the orders of single frames.

On a real signal the order of single frames spreads over a range, and a window that straddles a
change needs more parameters than either side. So the order is sampled twice per window, and
compared with the range that it has had since its last change. A run outside that range is a
change. So is a range that has drifted away from the reported order. Two states' orders can overlap,
so a run outside the range of the prediction gain also has the order estimated again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eefstream.arrays import Array
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.models.base import Model
from eefstream.records import OrderChange, TimedEvent
from eefstream.states import ChannelState

_RING_SIZE = 256  # steps that a range rests on
_MIN_RUN, _MIN_SPREAD_RUN, _MAX_RUN = 6, 12, 64  # steps; the second if the order spreads
_SPREAD_RUN_SECONDS = 1.5  # real sound has shorter transients
_ORDER_MARGIN = 1.2  # a factor on both ends of the range
_GAIN_UNITS, _MIN_GAIN_MARGIN = 20, 5  # units per neper, and the margin in those units
_MAX_LOG_GAIN = 100
_MIN_ORDER_CHANGE = 0.05  # relative
_MIN_RANGE_COUNT = 32  # steps; a range from fewer is too narrow
_STRADDLING_STEPS = 2  # whose windows can contain one change
_NO_ORDER = -1

_FEATURE = np.dtype(
    [
        ("values", "i2", _RING_SIZE),  # of the latest steps
        ("step_count", "i8"),
        ("low", "i8"),  # this and the next: the usual range, with its margin
        ("high", "i8"),
        ("votes", "i8"),  # steps above the range minus those within; negative for those below
        ("run_length", "i8"),  # steps since `votes` was 0
        ("run_frame", "i8"),  # the first frame of that run
    ],
    align=True,
)
_CHANNEL_STATE = np.dtype(
    [
        ("order", _FEATURE),
        ("gain", _FEATURE),  # the log prediction gain
        ("stable_order", "i8"),
        ("stable_count", "i8"),  # steps since the last change
        ("start_frame", "i8"),  # of that change, or of the channel
        ("required_votes", "i8"),
    ],
    align=True,
)
_ORDER_CHANGE = np.dtype(
    [
        ("frame", "i8"),
        ("channel", "i8"),
        ("start_frame", "i8"),
        ("previous", "i8"),
        ("order", "i8"),
        ("is_exact", "?"),
    ],
    align=True,
)


class _Config(NamedTuple):
    stride: int  # frames per step
    spread_run: int  # the votes for a change of an order that spreads
    is_order_steady: bool  # the model has its own hysteresis


@register_helper
def _find_quantile(feature: Any, count: int, share: float) -> int:
    """Return the value that `share` of the latest `count` steps do not exceed, by bisection."""
    low, high, start = 0, 0, (feature.step_count - count) % _RING_SIZE
    for step in range(start, start + count):
        high = max(high, feature["values"][step % _RING_SIZE])
    while low < high:
        middle, below_count = (low + high) // 2, 0
        for step in range(start, start + count):
            below_count += feature["values"][step % _RING_SIZE] <= middle
        if below_count > share * count:
            high = middle
        else:
            low = middle + 1
    return low


@register_helper
def _update_ranges(state: Any, config: _Config) -> None:
    order, gain, count = state.order, state.gain, min(state.stable_count, _RING_SIZE)
    state.required_votes = _MIN_RUN
    if config.is_order_steady:
        order.low = order.high = state.stable_order
        gain.high = _GAIN_UNITS * _MAX_LOG_GAIN
        return
    low, high = _find_quantile(order, count, 0.04), _find_quantile(order, count, 0.96)
    if high - low > 1 or count < _MIN_RANGE_COUNT:
        state.required_votes = config.spread_run
    order.low, order.high = math.ceil(low / _ORDER_MARGIN), int(high * _ORDER_MARGIN)
    low, high = _find_quantile(gain, count, 0.04), _find_quantile(gain, count, 0.96)
    margin = max((high - low) // 2, _MIN_GAIN_MARGIN)
    gain.low, gain.high = low - margin, high + margin


@register_helper
def _has_drifted(state: Any) -> bool:
    """Return whether nine in ten of the latest steps lie well to one side of the stable order."""
    count, stable_order = _RING_SIZE // 2, state.stable_order
    if state.stable_count < count:
        return False
    is_above = _find_quantile(state.order, count, 0.1) > stable_order * _ORDER_MARGIN
    return is_above or _find_quantile(state.order, count, 0.9) * _ORDER_MARGIN < stable_order


@register_helper
def _start_state(state: Any, start_frame: int, count: int, config: _Config) -> None:
    """Take the order and the ranges from the latest `count` steps, after `start_frame`."""
    order = _find_quantile(state.order, 1 if config.is_order_steady else count, 0.5)
    min_change = 0.0 if config.is_order_steady else _MIN_ORDER_CHANGE * state.stable_order
    if abs(order - state.stable_order) > min_change:
        state.stable_order = order
    state.stable_count, state.start_frame = count, start_frame
    state.order.votes = state.order.run_length = state.gain.votes = state.gain.run_length = 0
    _update_ranges(state, config)


@register_helper
def _add_value(feature: Any, value: int, frame: int) -> None:
    feature["values"][feature.step_count % _RING_SIZE] = value
    feature.step_count += 1
    if not feature.run_length:
        feature.run_frame = frame
    side = int(value > feature.high) - int(value < feature.low)
    if side * feature.votes < 0 and feature.run_length <= _STRADDLING_STEPS + 1:
        feature.votes = 0  # the run goes on, on the side of the new state
    feature.votes += side or int(feature.votes < 0) - int(feature.votes > 0)
    feature.run_length = feature.run_length + 1 if feature.votes else 0


@register_helper
def _add_step(state: Any, result: Any, frame: int, config: _Config) -> None:
    """Count `result`, the FRAME_RESULT of `frame`, and update the stable order."""
    log_gain = min(max(result.statistic / max(result.sample_count, 1.0), 0.0), _MAX_LOG_GAIN)
    _add_value(state.order, result.order, frame)
    _add_value(state.gain, round(_GAIN_UNITS * log_gain), frame)
    state.stable_count += 1
    if state.stable_order == _NO_ORDER:
        if state.stable_count == 1:
            state.start_frame = frame
        elif state.stable_count == _MIN_RUN:
            _start_state(state, state.start_frame, _MIN_RUN, config)
        return
    leader = state.order if abs(state.order.votes) >= abs(state.gain.votes) else state.gain
    if abs(leader.votes) >= state.required_votes:
        _start_state(state, leader.run_frame, abs(leader.votes) - _STRADDLING_STEPS, config)
        return
    # The ranges are frozen during a run, and change little once they rest on many steps.
    interval = 4 if state.stable_count <= 2 * _MIN_RANGE_COUNT else 64
    if abs(leader.votes) > 1 or state.stable_count % interval:
        return
    if _has_drifted(state):
        _start_state(state, frame - _RING_SIZE // 2 * config.stride, _RING_SIZE // 2, config)
    else:
        _update_ranges(state, config)


@compile_kernel
def _find_order_changes(
    config: _Config, states: Array, first_frame: int, results: Array, changes: Array
) -> int:
    change_count = 0
    for channel in range(len(states)):
        state = states[channel]
        for row in range(-first_frame % config.stride, len(results), config.stride):
            result, frame, previous = results[row, channel], first_frame + row, state.stable_order
            if result.state != ChannelState.OK.value:
                continue
            _add_step(state, result, frame, config)
            if state.stable_order != previous:
                change = changes[change_count]
                change.frame, change.channel, change.start_frame = frame, channel, state.start_frame
                change.previous, change.order = previous, state.stable_order
                change.is_exact = result.is_exact
                change_count += 1
    return change_count


class OrderDebouncer:
    """Holds the stable order of each of the `channel_count` channels of `model`."""

    state_names = ("_states",)

    def __init__(self, model: Model, channel_count: int) -> None:
        self._model = model
        self._stride = max(1, round(model.effective_length / model.hop / 2))
        step_rate = model.config.rate / (self._stride * model.hop)
        spread_run = min(max(round(_SPREAD_RUN_SECONDS * step_rate), _MIN_SPREAD_RUN), _MAX_RUN)
        self._config = _Config(self._stride, spread_run, model.is_order_steady)
        self._states = np.zeros(channel_count, _CHANNEL_STATE)
        self._states["stable_order"] = _NO_ORDER
        self._changes = np.empty(0, _ORDER_CHANGE)

    def find_changes(self, first_frame: int, results: Array) -> list[TimedEvent]:
        """Return the order changes in the frames from number `first_frame` on.

        `results` is `ModelFrames.scalars`.
        """
        if -first_frame % self._stride >= len(results):
            return []
        if len(self._changes) < results.size:  # at most one change per frame and channel
            self._changes = np.empty(results.size, _ORDER_CHANGE)
        count = _find_order_changes(self._config, self._states, first_frame, results, self._changes)
        if not count:
            return []
        return [
            TimedEvent(self._get_end_index(frame), self._create_record(*fields))
            for frame, *fields in self._changes[:count].tolist()
        ]

    def get_provisional_orders(self) -> list[OrderChange]:
        """Return the median order of each channel that has too few frames for a stable one."""
        return [
            self._create_record(
                channel,
                int(state["start_frame"]),
                _NO_ORDER,
                int(
                    np.quantile(
                        state["order"]["values"][: state["stable_count"]], 0.5, method="lower"
                    )
                ),
            )
            for channel, state in enumerate(self._states)
            if state["stable_order"] == _NO_ORDER and state["stable_count"]
        ]

    def _get_end_index(self, frame: int) -> int:
        return self._model.window + frame * self._model.hop

    def _create_record(
        self, channel: int, start_frame: int, previous: int, order: int, is_exact: bool = False
    ) -> OrderChange:
        return OrderChange(
            t=self._get_end_index(start_frame) / self._model.config.rate,
            previous=None if previous == _NO_ORDER else previous,
            order=order,
            at_ceiling=order == self._model.max_order and not is_exact,
            exact=is_exact,
            stream=self._model.config.stream,
            channel=channel,
        )
