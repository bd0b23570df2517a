"""Extracts samples and metadata from the JSON layouts that devices publish."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np

from eefstream.arrays import Array
from eefstream.errors import InputError, check_input
from eefstream.formats.timestamps import parse_timestamp
from eefstream.mqtt.fields import (
    Fields,
    find_signal_fields,
    get_nested_field,
    get_role,
    group_by_role,
    is_numeric,
)
from eefstream.mqtt.message import UNIX_TIME_RANGE, SampleMessage

_NON_FINITE_PATTERN = re.compile(rb"(?<![\w\"])-?(NaN|nan|Infinity|inf|None)(?![\w\"])")


def decode_json(payload: bytes) -> Any:
    """Return the document in `payload`, or None if it is not JSON."""
    try:
        try:
            return msgspec.json.decode(payload)
        except msgspec.DecodeError:
            # Python and many firmwares write NaN, which is not valid JSON.
            return msgspec.json.decode(_NON_FINITE_PATTERN.sub(b"null", payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


class DocumentParser:
    """Converts decoded JSON to messages.

    `field_paths` are the dotted paths of the channels in an object. If empty, they are inferred.
    `default_zone` is the zone of a time that states none.
    """

    def __init__(self, field_paths: Sequence[str], default_zone: tzinfo) -> None:
        self._field_paths, self._default_zone = field_paths, default_zone

    def parse_document(self, document: Any) -> list[SampleMessage]:
        """Return a message for each series in `document`."""
        if _is_object_array(document):
            return self.parse_rows(document, "JSON rows")
        if not isinstance(document, dict):
            description = "JSON" if isinstance(document, list) else "one reading"
            return [SampleMessage(_convert_samples(document), description)]
        values_by_role = group_by_role(document)
        rows = _get_data(document, values_by_role)
        if not _is_object_array(rows) or self._has_selected_field(document):
            return [self._parse_object(document, values_by_role)]
        messages = self.parse_rows(rows, "JSON rows")
        for message in messages:
            message.rate = message.rate or _get_rate(values_by_role)
            if message.index is None:
                message.index = _get_index(values_by_role)
            message.start_time = message.start_time or self._get_time(values_by_role)
        return messages

    def parse_rows(self, rows: list[Any], description: str) -> list[SampleMessage]:
        """Return a message for each series in `rows`, which are objects with one reading each.

        A row without a signal is omitted if another row has one: Telegraf mixes measurements.
        """
        messages_by_series: dict[str, list[SampleMessage]] = {}
        errors = []
        for row in rows:
            check_input(isinstance(row, dict), "an array must not mix objects and numbers")
            try:
                message = self._parse_object(row, group_by_role(row))
            except InputError as error:
                errors.append(error)
                continue
            message.description, message.is_row = description, True
            message.series = message.series or _get_sensor_name(row)
            messages_by_series.setdefault(message.series, []).append(message)
        messages = [_join_rows(series) for series in messages_by_series.values()]
        # Without timestamps, an omitted row would shift the later ones.
        if errors and not (messages and all(message.start_time for message in messages)):
            raise errors[0]
        messages[0].skipped_row_error = str(errors[0]) if errors else ""
        return messages

    def _has_selected_field(self, document: Fields) -> bool:
        return any(path.partition(".")[0] in document and "." in path for path in self._field_paths)

    def _parse_object(
        self, document: Fields, values_by_role: dict[str | None, Any]
    ) -> SampleMessage:
        data = _get_data(document, values_by_role)
        if data is not document and isinstance(data, dict):
            values_by_role = group_by_role(data) | values_by_role
        if self._field_paths:
            columns = {path: _get_field(document, data, path) for path in self._field_paths}
        else:
            columns = find_signal_fields(data) if isinstance(data, dict) else {"": data}
        samples = _concatenate_columns(columns)
        paths = tuple(columns)
        return SampleMessage(
            samples,
            description="JSON",
            rate=_get_rate(values_by_role),
            index=_get_index(values_by_role),
            start_time=self._get_time(values_by_role),
            names=paths if len(paths) == samples.shape[1] and all(paths) else (),
            series=_format_series_key(document) if "fields" in document else "",
            document=document,
            field_paths=paths,
        )

    def _get_time(self, values_by_role: dict[str | None, Any]) -> float | None:
        value = values_by_role.get("time") or values_by_role.get("update time")
        if value is None:
            return None
        return parse_timestamp(value, self._default_zone, UNIX_TIME_RANGE)


def _is_object_array(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _get_data(document: Fields, values_by_role: dict[str | None, Any]) -> Any:
    """Return the part of `document` that holds the signal."""
    envelope = values_by_role.get("envelope")
    if envelope is None or "data" in values_by_role:
        return values_by_role.get("data", document)
    # Beside another signal, "params" or "fields" holds metadata.
    other_values = (v for key, v in document.items() if key != "tags" and not get_role(key))
    is_only_signal = all(isinstance(v, str) and not is_numeric(v) for v in other_values)
    is_container = isinstance(envelope, dict) or _is_object_array(envelope)
    return envelope if is_only_signal and is_container else document


def _get_field(document: Fields, data: Any, path: str) -> Any:
    """Return the value at `path`, which starts at `document` or at its object `data`."""
    try:
        return get_nested_field(document, path)
    except InputError:
        if data is document or not isinstance(data, dict):
            raise
        return get_nested_field(data, path)


def _format_series_key(metric: Fields) -> str:
    """Return "name,tag=value,..." for a metric of Telegraf, or "" for another object."""
    name, tags = metric.get("name"), metric.get("tags")
    if not (isinstance(name, str) and isinstance(tags, dict)):
        return ""
    return ",".join([name, *(f"{key}={value}" for key, value in sorted(tags.items()))])


def _get_sensor_name(row: Fields) -> str:
    return ",".join(
        value for key, value in row.items() if isinstance(value, str) and get_role(key) == "sensor"
    )


def _join_rows(rows: list[SampleMessage]) -> SampleMessage:
    first = rows[0]
    if len(rows) == 1:
        return first
    check_input(
        all(row.names == first.names and row.samples.shape == first.samples.shape for row in rows),
        "the rows of a payload differ in their fields: select with --field",
    )
    samples = np.concatenate([row.samples for row in rows])
    timestamps = [row.start_time for row in rows if row.start_time]
    return replace(
        first, samples=samples, timestamps=timestamps if len(timestamps) == len(samples) else None
    )


def _concatenate_columns(columns: dict[str, Any]) -> Array:
    if len(columns) == 1:
        return _convert_samples(*columns.values())
    arrays = [_convert_samples(values) for values in columns.values()]
    check_input(len({len(array) for array in arrays}) == 1, "sample arrays differ in length")
    return np.concatenate(arrays, axis=1)


def _convert_samples(values: Any) -> Array:
    """Return `values`, a number or a list nested at most twice, shaped (n, channels)."""
    if type(values) is float:
        return np.array(values, ndmin=2)
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("samples must be numbers in rows of equal length") from None
    check_input(
        array.ndim <= 2 and not isinstance(values, bool),
        "samples must be numbers in at most 2 dimensions",
    )
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _get_number(values_by_role: dict[str | None, Any], role: str) -> float | None:
    if (value := values_by_role.get(role)) is None:
        return None
    if not is_numeric(value):
        raise InputError(f"{role} must be a number, got {value!r:.40}")
    return float(value)


def _get_rate(values_by_role: dict[str | None, Any]) -> float | None:
    rate, interval = _get_number(values_by_role, "rate"), _get_number(values_by_role, "interval")
    return 1 / interval if rate is None and interval else rate


def _get_index(values_by_role: dict[str | None, Any]) -> int | None:
    index = _get_number(values_by_role, "index")
    if index is None:
        return None
    if not (index.is_integer() and 0 <= index < 2**53):
        raise InputError(f"index must be an integer in [0, 2**53), got {index!r}")
    return int(index)
