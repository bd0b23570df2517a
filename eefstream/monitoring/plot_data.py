"""Selects the data that the dashboard and the report plot. Nothing here changes a stream."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.monitoring.history import StreamHistory
from eefstream.monitoring.stream import MonitoredStream
from eefstream.records import Gap
from eefstream.states import ChannelState


class TraceData(NamedTuple):
    """Consecutive timeline columns of one channel. Each has the maximum of its frames."""

    edges: Floats  # in seconds; one more than there are columns
    frame_orders: Array
    scores: Floats
    state_codes: Array  # ChannelState values, or NO_FRAME
    is_missing: Array  # samples were lost, or have not arrived

    @property
    def has_order(self) -> Array:
        """Whether a model was fitted in each column."""
        is_warming = self.state_codes == ChannelState.WARMING.value
        return np.logical_or(self._is_detector_active, is_warming)

    @property
    def is_tested(self) -> Array:
        """Whether the detector tested each column."""
        return np.logical_or(self._is_detector_active, self.scores > 0)

    @property
    def _is_detector_active(self) -> Array:
        codes = self.state_codes
        return np.logical_or(codes == ChannelState.OK.value, codes == ChannelState.CLIPPED.value)


class OrderData(NamedTuple):
    """The model order to plot in each column of a `TraceData`."""

    title: str
    orders: Array
    is_stable: Array  # False before the first stable order, where `orders` has the frames' own


def select_traces(
    stream: MonitoredStream, channel: int, level: int, end: float, column_count: int
) -> TraceData:
    """Return `column_count` columns of `channel` at zoom `level`, up to time `end` in seconds."""
    history = stream.history
    assert history.traces is not None
    step = history.traces.get_column_seconds(level)
    first = int(end / step) + 1 - column_count
    edges: Floats = step * np.arange(first, first + column_count + 1, dtype=np.float64)
    orders, scores, state_codes = history.traces.read_channel(
        stream.status.channels.get_column(channel), level, first, column_count
    )
    # An interrupted stream must be distinguishable from one without events.
    is_missing = (state_codes == ChannelState.GAP.value) | (edges[:-1] > stream.status.t)
    if history.gap_count:
        for gap in history.events:
            if isinstance(gap, Gap) and gap.channel in (None, channel):
                is_missing |= (edges[1:] > gap.start) & (edges[:-1] < gap.end)
    return TraceData(edges, orders, scores, state_codes, is_missing)


def select_orders(history: StreamHistory, channel: int, traces: TraceData) -> OrderData:
    """Return the stable order of `channel` at the end of each column of `traces`."""
    changes = np.array(history.order_changes.get(channel) or [(math.inf, 0)])
    indexes = np.searchsorted(changes[:, 0], traces.edges[1:]) - 1
    orders = np.where(indexes >= 0, changes[indexes, 1], traces.frame_orders).astype(int)
    unit = history.latest_update.order_unit if history.latest_update is not None else None
    return OrderData(f"model order: {unit}" if unit else "model order", orders, indexes >= 0)
