"""Parses the text payloads that are not JSON: delimited numbers and InfluxDB line protocol."""

import re

import numpy as np

from eefstream.errors import InputError, check_input
from eefstream.formats.timestamps import infer_ticks_per_second
from eefstream.mqtt.fields import Fields
from eefstream.mqtt.message import UNIX_TIME_RANGE, SampleMessage

_UNKNOWN_ENCODING = (
    "payload is not JSON, numbers or InfluxDB line protocol: set --format if it is raw"
)
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"([-+]?\d+(?:\.\d+)?) ?([^\W\d_]|[°%]) ?([^\s\d,;=]{0,11})")
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[-+]?\d+,\d+")
_SEPARATOR_PATTERN = re.compile(r"\s*[,;]\s*|\s+")

# A line is `measurement[,tag=value...] field=value[,field=value...] [timestamp]`. A backslash
# escapes a delimiter. The quantifiers are possessive, so that matching takes linear time.
_NAME = r"(?:[^\\ ,=]|\\.)++"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^ ,"]++'
_PAIR_PATTERN = re.compile(rf"({_NAME})=({_VALUE})")
_TAG_PATTERN = re.compile(rf",({_NAME})=({_NAME})")
_LINE_PATTERN = re.compile(
    rf"(?P<name>(?:[^\\ ,]|\\.)++)(?P<tags>(?:,{_NAME}={_NAME})*+) ++"
    rf"(?P<fields>(?:{_NAME}=(?:{_VALUE}),?)++)(?: ++(?P<timestamp>\d{{1,19}}))?"
)
_ESCAPE_PATTERN = re.compile(r"\\([ ,=])")


def decode_line_protocol(text: str) -> list[Fields]:
    """Return the lines of `text` as metrics in the layout of Telegraf's JSON."""
    metrics = []
    for line in map(str.strip, text.split("\n")):
        if not line or line.startswith("#"):
            continue
        if (match := _LINE_PATTERN.fullmatch(line)) is None:
            raise InputError(_UNKNOWN_ENCODING)
        tags, fields = _TAG_PATTERN.findall(match["tags"]), _PAIR_PATTERN.findall(match["fields"])
        metrics.append(
            {
                "name": _unescape_name(match["name"]),
                "tags": {_unescape_name(key): _unescape_name(value) for key, value in tags},
                "fields": {_unescape_name(key): _decode_value(value) for key, value in fields},
                "timestamp": match["timestamp"],
            }
        )
    check_input(metrics, _UNKNOWN_ENCODING)
    return metrics


def _unescape_name(name: str) -> str:
    return _ESCAPE_PATTERN.sub(r"\1", name) if "\\" in name else name


def _decode_value(text: str) -> float | str:
    try:
        return float(text.rstrip("iu"))  # the suffixes of integers
    except ValueError:
        return text.strip('"')


def parse_delimited_numbers(
    text: str, channel_count: int | None, decimal_mark: str | None
) -> SampleMessage:
    """Return the message in `text`: a row for each line, and a channel for each number in it.

    A first column of Unix times gives the timestamps. With `channel_count`, a line may hold
    several interleaved rows. A comma is a decimal mark if `decimal_mark` says so, or if
    semicolons or tabs separate the numbers.
    """
    if decimal_mark == "," or (not decimal_mark and (";" in text.rstrip(";") or "\t" in text)):
        text = text.replace(",", ".")
    elif not (decimal_mark or channel_count) and _AMBIGUOUS_COMMA_PATTERN.fullmatch(text):
        raise InputError(
            f"payload is one number or two: set --decimal , or --channels 2, got {text:.40}"
        )
    lines = [line.strip().rstrip(",;") for line in text.splitlines()]
    cells = [[cell or "nan" for cell in _SEPARATOR_PATTERN.split(line)] for line in lines if line]
    try:
        samples = np.array(cells, np.float64, ndmin=2)
    except ValueError:
        if match := _NUMBER_WITH_UNIT_PATTERN.fullmatch(text):
            document = {"value": match[1], "unit": text[match.start(2) :]}
            return SampleMessage(
                np.array([[float(match[1])]]), "one reading", document=document, field_paths=("",)
            )
        raise InputError(_UNKNOWN_ENCODING) from None
    message = SampleMessage(samples, "one reading" if samples.size == 1 else "delimited numbers")
    column_count = samples.shape[1]
    is_all_channels = channel_count and column_count == channel_count
    if column_count > 1 and not is_all_channels:
        ticks_per_second = infer_ticks_per_second(samples[0, 0], UNIX_TIME_RANGE)
        if ticks_per_second and np.isfinite(samples[:, 0]).all():
            timestamps = (samples[:, 0] / ticks_per_second).tolist()
            message.samples, message.start_time = samples[:, 1:], timestamps[0]
            message.timestamps = timestamps if len(timestamps) > 1 else None
    if channel_count and message.samples.shape[1] != channel_count:
        check_input(
            message.samples.shape[1] % channel_count == 0,
            f"a line must have a multiple of --channels {channel_count} numbers",
        )
        message.samples, message.timestamps = message.samples.reshape(-1, channel_count), None
    return message
