"""The badge that summarizes the status of a channel or a stream."""

from enum import IntEnum, auto
from typing import NamedTuple

from eefstream.monitoring.stream import MonitoredStream
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.states import ChannelState, ConnectionState
from eefstream.ui.terminal.styles import Style


class Priority(IntEnum):
    """The sort order of the channel list."""

    ALARM = auto()
    ACKNOWLEDGED_ALARM = auto()
    UNACKNOWLEDGED = auto()
    INTERRUPTED = auto()
    BAD_SIGNAL = auto()
    NORMAL = auto()
    ENDED = auto()


class StatusBadge(NamedTuple):
    """`text` starts with a one-character symbol."""

    priority: Priority
    text: str
    style: Style


_ALARM = StatusBadge(Priority.ALARM, "▲ ALARM", Style.ALARM_BADGE)
_UNACKNOWLEDGED = StatusBadge(Priority.UNACKNOWLEDGED, "△ ALARMED", Style.WARNING_BADGE)
_ACKNOWLEDGED = StatusBadge(Priority.ACKNOWLEDGED_ALARM, "▲ ALARM, SEEN", Style.WARNING_BADGE)
_ABSENT = _ALARM._replace(text="▲ ABSENT")
_ACKNOWLEDGED_ABSENT = _ACKNOWLEDGED._replace(text="▲ ABSENT, SEEN")
_LEARNING = StatusBadge(Priority.NORMAL, "· LEARNING", Style.INFO_BADGE)
_BADGE_BY_CONNECTION_STATE = {
    ConnectionState.CONNECTED: _LEARNING,
    ConnectionState.OFFLINE: StatusBadge(Priority.INTERRUPTED, "╱ OFFLINE", Style.WARNING_BADGE),
    ConnectionState.DISCONNECTED: StatusBadge(
        Priority.INTERRUPTED, "╱ NO BROKER", Style.WARNING_BADGE
    ),
    ConnectionState.STALLED: StatusBadge(Priority.INTERRUPTED, "╱ STALLED", Style.WARNING_BADGE),
    ConnectionState.ENDED: StatusBadge(Priority.ENDED, "■ ENDED", Style.INFO_BADGE),
}
_BADGE_BY_CHANNEL_STATE = {
    ChannelState.OK: StatusBadge(Priority.NORMAL, "● OK", Style.OK_BADGE),
    ChannelState.FLAT: StatusBadge(Priority.BAD_SIGNAL, "╱ FLAT", Style.WARNING_BADGE),
    ChannelState.CLIPPED: StatusBadge(Priority.BAD_SIGNAL, "■ CLIPPED", Style.WARNING_BADGE),
    ChannelState.WARMING: _LEARNING,
    ChannelState.GAP: _LEARNING,
}


def _get_alarm_badge(status: StreamStatus, is_pending: bool) -> StatusBadge:
    badge, state = _ALARM if is_pending else _ACKNOWLEDGED, status.connection_state
    if status.is_absent:
        return _ABSENT if is_pending else _ACKNOWLEDGED_ABSENT
    if state and status.is_interrupted:  # the alarm may be out of date
        return badge._replace(text=f"{_ALARM.text},{_BADGE_BY_CONNECTION_STATE[state].text[1:]}")
    return badge


def get_status_badge(stream: MonitoredStream, channel: int | None = None) -> StatusBadge:
    """Return the badge of `channel`, or of the whole `stream` if `channel` is None."""
    status, pending = stream.status, stream.acknowledgements.pending_channels
    is_pending = bool(pending) if channel is None else channel in pending
    if status.open_alarms and status.get_open_alarms(channel):
        return _get_alarm_badge(status, bool(pending) if status.is_absent else is_pending)
    if status.connection_state:
        badge = _BADGE_BY_CONNECTION_STATE[status.connection_state]
        if status.is_interrupted:
            return badge._replace(priority=Priority.UNACKNOWLEDGED) if is_pending else badge
    elif channel is None:
        badge = _BADGE_BY_CHANNEL_STATE[status.worst_channel_state]
    else:
        badge = _BADGE_BY_CHANNEL_STATE[status.channel_states.get(channel, ChannelState.WARMING)]
    return _UNACKNOWLEDGED if is_pending else badge
