"""The stream summaries and the detection table that the terminal and the report share."""

from collections.abc import Iterable, Iterator, Sequence

from eefstream.formatting import (
    format_band,
    format_change,
    format_channels,
    format_count,
    format_diagnosis,
    format_duration,
    format_frequency,
    format_kind,
    format_level,
    format_magnitude,
    format_offset,
    format_peak,
    format_score,
)
from eefstream.monitoring.history import StreamHistory
from eefstream.monitoring.stream import MonitoredStream
from eefstream.monitoring.stream_status import UNKNOWN_ALARM_ID
from eefstream.records import Detection
from eefstream.states import ChannelState
from eefstream.streams import format_iso_time
from eefstream.text import escape_control_characters

NUMBER_COLUMNS = ("start", "length", "level", "band", "peak", "score")
_MAX_DIAGNOSES = 4


def format_stream_summary(stream: MonitoredStream) -> str:
    """Return one line with the duration, model orders, detections and losses of `stream`."""
    status, history = stream.status, stream.history
    if not status.channels:
        return "no samples"
    parts = [f"{format_duration(status.t)} at {format_frequency(status.rate)}"]
    if len(status.channels) > 1:
        parts.append(format_count(len(status.channels), "channel"))
    if history.summary and (band := history.summary.envelope_hz):
        parts.append(f"envelope of {band[0]:g}-{band[-1]:g} Hz")
    for (channel, _), diagnosis in list(history.diagnoses.items())[:_MAX_DIAGNOSES]:
        suffix = "" if status.channels.is_mono else f" in channel {channel}"
        parts.append(format_diagnosis(diagnosis) + suffix)
    if history.order_changes:
        parts.append(_format_order_range(history))
    if all(state is ChannelState.WARMING for state in status.channel_states.values()):
        parts.append("too short to detect in")
    else:
        parts.append(format_count(history.detection_count, "detection"))
    if history.gap_count:
        gaps = format_count(history.gap_count, "gap")
        parts.append(f"{format_duration(history.lost_seconds)} lost in {gaps}")
    if history.summary and history.summary.bad_messages:
        parts.append(format_count(history.summary.bad_messages, "bad message"))
    return ", ".join(parts)


def format_open_alarms(stream: MonitoredStream) -> Iterator[tuple[str, str]]:
    """Yield a heading with the start, and a description, for each alarm of `stream` that is on."""
    status = stream.status
    for alarm in status.open_alarms.values():
        if alarm.id == UNKNOWN_ALARM_ID:
            yield "Alarm:", "raised before this display started"
            continue
        start = format_offset(alarm.start, 2)
        if status.is_live and (iso_time := format_iso_time(status.epoch, alarm.start)):
            start = f"{iso_time[:19].replace('T', ' ')} UTC"
        channels = format_channels(alarm, not status.channels.is_mono)
        yield f"Alarm since {start}:", " ".join([channels, *format_change(alarm)]).lstrip()


def sort_alarms_first(streams: Iterable[MonitoredStream]) -> list[MonitoredStream]:
    """Return `streams` with those in alarm first, and otherwise in the same order."""
    return sorted(streams, key=lambda stream: not stream.status.open_alarms)


def _format_order_range(history: StreamHistory) -> str:
    orders = [order for changes in history.order_changes.values() for _, order in changes]
    low, high = min(orders), max(orders)
    text = f"model order {low} to {high}" if high > low else f"model order {low}"
    if history.latest_update and high == history.latest_update.max_order:
        text += " (the highest on offer)"
    return text


def build_detection_table(
    detections: Sequence[Detection], streams: Sequence[MonitoredStream]
) -> dict[str, list[str]]:
    """Return the cells of `detections` by column heading, omitting uninformative columns."""
    has_numbers = not all(stream.status.channels.is_mono for stream in streams)
    columns = {
        "stream": [escape_control_characters(event.stream) for event in detections],
        "start": [format_offset(event.start, 2) for event in detections],
        "UTC": [
            escape_control_characters(event.time or "")[:19].replace("T", " ")
            for event in detections
        ],
        "length": [format_duration(event.end - event.start) for event in detections],
        "channels": [format_channels(event, has_numbers, None) for event in detections],
        "change": [
            f"{format_kind(event.kind)} {format_magnitude(event)}".rstrip() for event in detections
        ],
        "level": [format_level(event) for event in detections],
        "band": [format_band(event) for event in detections],
        "peak": [format_peak(event) for event in detections],
        "score": [format_score(event.score) for event in detections],
        "note": [_format_flags(event) for event in detections],
    }
    if len(streams) <= 1:
        del columns["stream"]
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _format_flags(detection: Detection) -> str:
    flags = {"lasting": detection.lasting, "cut short": detection.cut_short}
    return ", ".join(label for label, is_set in flags.items() if is_set)
