"""Immutable copies of a stream's current values. They hold no reference to the stream."""

from collections import deque
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Floats
from eefstream.models.ar.selection import select_order
from eefstream.monitoring.channels import ChannelMap
from eefstream.monitoring.stream import MonitoredStream
from eefstream.records import Alarm, Detection
from eefstream.states import ConnectionState

_MAX_PEAK_COUNT = 24


class StreamSnapshot(NamedTuple):
    """The status and the counters of a stream. Times are in seconds."""

    name: str
    channels: ChannelMap
    rate: float
    t: float  # of the latest sample
    current_time: float  # later than `t` during an interruption
    epoch: float | None
    is_live: bool
    expected_duration: float | None
    connection_state: ConnectionState | None
    lag_seconds: float
    gap_count: int
    lost_seconds: float
    clipping_count: int


class FrameSnapshot(NamedTuple):
    """A channel's latest frame. A column that the model does not declare is None."""

    order: int
    eef_scores: Floats  # by order
    amplitudes: Floats | None  # by sinusoid
    frequencies_hz: Floats | None  # by sinusoid
    shaft_orders: Floats | None  # by sinusoid
    rpm: float | None

    def find_strongest_lines(self, count: int) -> list[int]:
        """Return the indexes of the `count` strongest selected sinusoids, in ascending order."""
        if self.amplitudes is None:
            return []
        return sorted(np.argsort(-self.amplitudes[: self.order])[:count].tolist())


class ChannelSnapshot(NamedTuple):
    """The current values of one channel."""

    stream: StreamSnapshot
    channel: int  # the source's number
    window: int | None  # None for a stream that is known only from records
    max_order: int | None
    order: int | None
    previous_order: int | None
    score: float
    peak_amplitude: float | None  # of the last few windows
    peaks_hz: list[float]
    frame: FrameSnapshot | None
    open_alarm: Alarm | None  # the latest, in any channel of the stream
    unacknowledged_detection: Detection | None


def capture_stream(stream: MonitoredStream, clock: float) -> StreamSnapshot:
    """Return a snapshot of `stream` at monotonic time `clock`."""
    status, history = stream.status, stream.history
    return StreamSnapshot(
        name=stream.name,
        channels=status.channels,
        rate=status.rate,
        t=status.t,
        current_time=stream.get_current_time(clock),
        epoch=status.epoch,
        is_live=status.is_live,
        expected_duration=status.expected_duration,
        connection_state=status.connection_state,
        lag_seconds=stream.lag.lag_seconds,
        gap_count=history.gap_count,
        lost_seconds=history.lost_seconds,
        clipping_count=history.clipping_count,
    )


def capture_channel(stream: MonitoredStream, channel: int, clock: float) -> ChannelSnapshot:
    """Return a snapshot of `channel`, a source number, of `stream` at monotonic time `clock`."""
    history, update = stream.history, stream.history.latest_update
    changes = history.order_changes.get(channel, deque())
    spectra = history.spectra.get(channel)
    samples = spectra.get_latest_samples() if spectra else np.zeros(0)
    frame, detection = _capture_frame(stream, channel), None
    if stream.acknowledgements.pending_channels:
        detection = next((e for e in reversed(history.events) if isinstance(e, Detection)), None)
    return ChannelSnapshot(
        stream=capture_stream(stream, clock),
        channel=channel,
        window=None if update is None else update.window,
        max_order=int(update.ceiling[-1]) if update is not None and len(update) else None,
        order=changes[-1][1] if changes else None,
        previous_order=changes[-2][1] if len(changes) > 1 else None,
        score=get_recent_score(stream, channel),
        peak_amplitude=float(np.abs(samples).max()) if len(samples) else None,
        peaks_hz=_find_peaks(stream, channel, frame, samples),
        frame=frame,
        open_alarm=next(reversed(stream.status.open_alarms.values()), None),
        unacknowledged_detection=detection,
    )


def get_recent_score(stream: MonitoredStream, channel: int) -> float:
    """Return the recent maximum score of `channel` of `stream`, or 0 before its first frame."""
    traces = stream.history.traces
    return traces.get_recent_score(stream.status.channels.get_column(channel)) if traces else 0.0


def _capture_frame(stream: MonitoredStream, channel: int) -> FrameSnapshot | None:
    update = stream.history.latest_update
    if update is None or not len(update):
        return None
    # Columns are computed on access, so restrict them to one frame first.
    frame, index = update.copy_last_frame(), (0, stream.status.channels.get_column(channel))
    has_amplitudes = "amplitudes" in frame.columns
    return FrameSnapshot(
        order=int(frame.order[index]),
        eef_scores=frame.scores[index][: frame.ceiling[0] + 1],
        amplitudes=frame.amplitudes[index] if has_amplitudes else None,
        frequencies_hz=frame.peaks_hz[index] if has_amplitudes else None,
        shaft_orders=frame.shaft_orders[index] if "shaft_orders" in frame.columns else None,
        rpm=float(frame.rpm[index]) if "rpm" in frame.columns else None,
    )


def _find_peaks(
    stream: MonitoredStream, channel: int, frame: FrameSnapshot | None, samples: Floats
) -> list[float]:
    if record := stream.history.latest_frame_records.get(channel):
        return record.peaks_hz
    if frame and frame.frequencies_hz is not None:
        return list(frame.frequencies_hz[frame.find_strongest_lines(_MAX_PEAK_COUNT)].tolist())
    # The resonances of one frame jitter, so refit at the stable order over several windows.
    order = stream.status.orders.get(channel, 0)
    if order < 2 or len(samples) < 4 * order or not 0 < np.abs(samples).max() < 1e100:
        return []
    return list(select_order(samples, order, pfa=1).resonances(stream.status.rate).tolist())
