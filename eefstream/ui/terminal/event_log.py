"""The event log."""

import time

from eefstream.formatting import format_channels, format_offset, format_record, get_start_time
from eefstream.monitoring.snapshots import StreamSnapshot
from eefstream.records import Alarm, AnyRecord, Detection, Status
from eefstream.states import ChannelState
from eefstream.ui.terminal.canvas import Canvas, Span, get_text_width
from eefstream.ui.terminal.styles import Style

_SYMBOL_BY_RECORD_TYPE = {
    "alarm": ("▲", Style.ALARM),
    "detection": ("△", Style.ALARM),
    "clear": ("●", Style.ACCENT),
    "defect": ("◆", Style.WARNING),
    "propeller": ("◆", Style.PLAIN),
    "gap": ("╱", Style.WARNING),
    "order_change": ("◆", Style.ACCENT),
    "family": ("║", Style.PLAIN),
    "line": ("│", Style.PLAIN),
}
_NORMAL_STATE_LABELS = ChannelState.OK.label, ChannelState.WARMING.label
_CONTINUATION_INDENT = 2
_MAX_TIME_OF_DAY_AGE_SECONDS = 86_400  # an older time of day is ambiguous without its date


def format_stream_time(stream: StreamSnapshot, t: float) -> str:
    """Format stream time `t`, in seconds: as local time if `stream` is live, else as an offset."""
    if stream.is_live and stream.epoch and 0 < stream.epoch + t < 1e10:
        is_recent = stream.t - t < _MAX_TIME_OF_DAY_AGE_SECONDS
        return time.strftime(
            "%H:%M:%S" if is_recent else "%m-%d %H:%M", time.localtime(stream.epoch + t)
        )
    return format_offset(t)


def _build_spans(stream: StreamSnapshot, event: AnyRecord) -> list[Span]:
    symbol, style = _SYMBOL_BY_RECORD_TYPE.get(event.type, ("·", Style.DIM))
    if isinstance(event, Status) and event.state not in _NORMAL_STATE_LABELS:
        symbol, style = "╱", Style.WARNING
    headline, *details = format_record(event)
    spans = [(headline, style), *((detail, Style.PLAIN) for detail in details)]
    has_numbers = not stream.channels.is_mono
    if isinstance(event, Alarm | Detection) and (channels := format_channels(event, has_numbers)):
        spans.insert(0, (channels, style))
    return [(f"{symbol} {spans[0][0]}", style), *spans[1:]]


def draw_event(area: Canvas, stream: StreamSnapshot, event: AnyRecord, time_width: int = 0) -> int:
    """Draw `event` of `stream` from the top of `area`, and return the number of rows used.

    The start time is padded to `time_width` cells. Parts that do not fit wrap to the next row;
    in the last row they are omitted.
    """
    start = format_stream_time(stream, get_start_time(event))
    row, column = 0, area.draw_text(0, 0, f"{start:>{time_width}} ", Style.DIM)
    for index, (text, style) in enumerate(_build_spans(stream, event)):
        if index and column + get_text_width(text) > area.width:
            if row + 1 >= area.height:
                continue
            row, column = row + 1, _CONTINUATION_INDENT
        column = area.draw_text(row, column, text, style) + 2
    return row + 1


def draw_event_log(area: Canvas, stream: StreamSnapshot, events: list[AnyRecord]) -> None:
    """Draw as many of `events` of `stream`, in the given order, as fit in `area`."""
    events = events[: area.height]
    time_width = max(
        (len(format_stream_time(stream, get_start_time(e))) for e in events), default=0
    )
    row = 0
    for event in events:
        if row < area.height:
            row += draw_event(area[row:], stream, event, time_width)
