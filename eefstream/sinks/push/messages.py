"""The text of the notifications that people receive."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from eefstream.formatting import (
    format_change,
    format_channels,
    format_count,
    format_duration,
    format_offset,
    format_score,
)
from eefstream.records import Alarm, Clear
from eefstream.text import escape_control_characters

MAX_DIGEST_LINES = 10
_MAX_STREAM_LENGTH = 100
_MAX_LINE_LENGTH = 300
# Chat services interpret @name, <!channel>, <#channel> and [text](link) even in plain text.
_MARKUP_POSITION = re.compile(r"(?<=@)|(?<=<)(?=[!#])|(?<=\])(?=\()")
_ZERO_WIDTH_SPACE = "\u200b"

AlarmsById = Mapping[tuple[str, int], Alarm]
"""By stream and id."""


class Message(NamedTuple):
    """A notification. `title` has no text from users, because some services do not escape it."""

    title: str
    body: str
    severity: Literal["warning", "success"]


def build_message(records: Sequence[Alarm | Clear], alarms: AlarmsById) -> Message:
    """Return the message for one record, or the digest of several `records`.

    `alarms` describes the alarms that clears refer to, as far as they are known.
    """
    alarm_count = sum(isinstance(record, Alarm) for record in records)
    severity: Literal["warning", "success"] = "warning" if alarm_count else "success"
    if len(records) == 1:
        title = "eefstream: alarm" if alarm_count else "eefstream: alarm ended"
        return Message(title, _format_line(records[0], alarms), severity)
    counts = [format_count(alarm_count, "alarm")] if alarm_count else []
    if clear_count := len(records) - alarm_count:
        counts.append(f"{format_count(clear_count, 'alarm')} ended")
    streams = format_count(len({record.stream for record in records}), "sensor")
    title = f"eefstream: {', '.join(counts)} on {streams}"
    return Message(title, "\n".join(_list_digest_lines(records, alarms)), severity)


def _list_digest_lines(records: Sequence[Alarm | Clear], alarms: AlarmsById) -> list[str]:
    """List records in order, but prefer alarms to clears, and a stream's first to its repeats."""
    counts: Counter[tuple[str, str]] = Counter()
    ranks = []
    for index, record in enumerate(records):
        counts[record.stream, record.type] += 1
        ranks.append((counts[record.stream, record.type], isinstance(record, Clear), index))
    indices = sorted(rank[-1] for rank in sorted(ranks)[:MAX_DIGEST_LINES])
    lines = [_format_line(records[index], alarms) for index in indices]
    if omitted_count := len(records) - len(lines):
        lines.append(f"and {omitted_count:,} more, until {_format_time(records[-1])}")
    return lines


def _format_line(record: Alarm | Clear, alarms: AlarmsById) -> str:
    alarm = record if isinstance(record, Alarm) else alarms.get((record.stream, record.id))
    sensor = escape_control_characters(record.stream)[-_MAX_STREAM_LENGTH:]
    if alarm and (channels := format_channels(alarm, has_numbers=bool(alarm.channel))):
        sensor += f" ({channels[:_MAX_STREAM_LENGTH]})"
    change = " ".join(format_change(alarm)) if alarm else f"alarm {record.id}"
    if isinstance(record, Clear):
        duration = f" after {format_duration(record.t - alarm.start)}" if alarm else ""
        text = f"{sensor}: {record.reason}{duration}, at {_format_time(record)} (was {change})"
    else:
        if record.snr_db is None and record.value_after is None and record.kind != "absent":
            change += f" {format_score(record.score)} threshold"
        text = f"{sensor}: {change}, at {_format_time(record)}"
    return _MARKUP_POSITION.sub(_ZERO_WIDTH_SPACE, text[:_MAX_LINE_LENGTH])


def _format_time(record: Alarm | Clear) -> str:
    """Format the time of `record` in the local zone, or without a clock as an offset."""
    if record.time is None:
        return f"{format_offset(record.t)} from the start"
    moment = datetime.fromisoformat(record.time)
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"
