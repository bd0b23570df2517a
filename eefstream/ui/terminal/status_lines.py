"""The title, the status line and the signal quality line of the channel page."""

import math

from eefstream.formatting import (
    append_unit,
    format_change,
    format_channels,
    format_count,
    format_duration,
    format_frequency,
    format_number,
    format_score,
)
from eefstream.monitoring.snapshots import ChannelSnapshot, StreamSnapshot
from eefstream.monitoring.stream_status import UNKNOWN_ALARM_ID
from eefstream.records import Alarm, Detection
from eefstream.states import ConnectionState
from eefstream.ui.terminal.badges import StatusBadge
from eefstream.ui.terminal.canvas import Canvas, Span, get_text_width, truncate_middle
from eefstream.ui.terminal.event_log import format_stream_time
from eefstream.ui.terminal.styles import Style

LAG_WARNING_SECONDS = 1.0


def draw_title(area: Canvas, snapshot: ChannelSnapshot) -> None:
    """Draw the stream name, the channel label and the tracker settings."""
    stream, channels = snapshot.stream, snapshot.stream.channels
    label = channels.get_label(snapshot.channel)
    if label and not (channels.names or channels.is_selection):
        label += f" of {len(channels)}"
    name_width = max(area.width - get_text_width(label) - 3, area.width // 2)
    spans = [
        (truncate_middle(stream.name, name_width), Style.BOLD),
        (label, Style.BOLD),
        (format_frequency(stream.rate), Style.DIM),
    ]
    if snapshot.window is not None:
        spans.append((f"window {format_duration(snapshot.window / stream.rate)}", Style.DIM))
        spans.append((f"model orders 0-{snapshot.max_order}", Style.DIM))
    area.draw_spans(0, 0, spans)


def draw_status_line(area: Canvas, snapshot: ChannelSnapshot, badge: StatusBadge) -> None:
    """Draw `badge` and the current values, omitting those that do not fit."""
    stream, alarm, frame = snapshot.stream, snapshot.open_alarm, snapshot.frame
    is_current = stream.current_time <= stream.t
    text = badge.text
    if alarm or not is_current:
        start = alarm.start if alarm else stream.t
        end = max(stream.current_time, alarm.t) if alarm else stream.current_time
        text += f" {format_duration(max(round(end - start), 1))}"
    spans = [(f" {text} ", badge.style), _format_alarm(snapshot, area.width - len(text) - 5)]
    if is_current and frame and frame.rpm is not None:
        if math.isnan(frame.rpm):
            spans.append(("no speed", Style.WARNING))
        else:
            spans.append((f"{frame.rpm:.0f} rpm", Style.BOLD))
    if snapshot.order is not None:
        text = f"model order {snapshot.order}"
        if area.width > 60:
            spans.append((text + _format_order_suffix(snapshot), Style.BOLD_ACCENT))
        else:
            spans.insert(1, (text, Style.BOLD_ACCENT))
    if is_current and snapshot.score:
        style = Style.ALARM if snapshot.score >= 1 else Style.PLAIN
        spans.append((f"score {format_score(snapshot.score)}", style))
    if is_current and 0 < len(snapshot.peaks_hz) <= 8:
        peaks = ", ".join(map(format_frequency, snapshot.peaks_hz[:4]))
        spans.append((f"peaks {peaks}", Style.PLAIN))
    area.draw_spans(0, 0, spans)


def _format_alarm(snapshot: ChannelSnapshot, width: int) -> Span:
    alarm, stream = snapshot.open_alarm, snapshot.stream
    if alarm and alarm.id != UNKNOWN_ALARM_ID:
        return _format_event(alarm, stream, [], width), Style.ALARM
    if detection := snapshot.unacknowledged_detection:
        start = format_stream_time(stream, detection.start)
        return _format_event(detection, stream, [f"({start})"], width), Style.WARNING
    return "", Style.PLAIN


def _format_event(
    event: Alarm | Detection, stream: StreamSnapshot, suffixes: list[str], width: int
) -> str:
    """Return the channels and the kind of `event`, and each further part that fits in `width`."""
    text, *details = format_change(event)
    if channels := format_channels(event, not stream.channels.is_mono):
        text = f"{truncate_middle(channels, width // 3)}: {text}"
    for part in details + suffixes:
        if get_text_width(f"{text} {part}") <= width:
            text += f" {part}"
    return text


def _format_order_suffix(snapshot: ChannelSnapshot) -> str:
    if snapshot.order == snapshot.max_order:
        return " or more"
    return "" if snapshot.previous_order is None else f" (was {snapshot.previous_order})"


def draw_signal_quality(area: Canvas, snapshot: ChannelSnapshot, is_paced: bool) -> None:
    """Draw the connection state, lag, loss, clipping and peak level."""
    stream, connection_state = snapshot.stream, snapshot.stream.connection_state
    style = Style.DIM if connection_state in (None, ConnectionState.ENDED) else Style.WARNING
    spans = [(f"feed {connection_state or ('live' if stream.is_live else 'ok')}", style)]
    if (stream.is_live or is_paced) and not connection_state:
        lag = format_duration(stream.lag_seconds) if stream.lag_seconds >= 1e-3 else "0 ms"
        style = Style.WARNING if stream.lag_seconds > LAG_WARNING_SECONDS else Style.DIM
        spans.append((f"lag {lag}", style))
    loss = f"lost {format_duration(stream.lost_seconds)} in {format_count(stream.gap_count, 'gap')}"
    spans.append((loss, Style.WARNING) if stream.gap_count else ("no loss", Style.DIM))
    clipping = f"clipped {format_count(stream.clipping_count, 'time')}"
    spans.append((clipping, Style.WARNING) if stream.clipping_count else ("no clipping", Style.DIM))
    if (peak := snapshot.peak_amplitude) is not None:
        unit = stream.channels.get_unit(snapshot.channel)
        if 0 < peak <= 1 and not unit:
            level = f"{20 * math.log10(peak):.0f} dBFS"
        else:
            level = append_unit(format_number(peak), unit)
        spans.append((f"peak {level}", Style.DIM))
    area.draw_spans(0, 0, spans)
