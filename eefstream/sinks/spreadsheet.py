"""CSV and TSV: one row per event, or one row per frame."""

import csv
import io
from collections.abc import Iterable
from typing import get_args

from eefstream.log_files import LineFormat
from eefstream.models.harmonics.shaft import parse_orders
from eefstream.records import Event, Frame, Record, Trend
from eefstream.sinks.frames import build_records
from eefstream.sinks.lines import LineWriter
from eefstream.sinks.writer import Target
from eefstream.streams import Output
from eefstream.text import escape_spreadsheet_formula

# Users' scripts may read columns by index, so these keep their order. Other fields follow them.
_FIXED_EVENT_COLUMNS = (
    "type stream channel time t start end id kind score peak_hz channels previous order at_ceiling "
    "exact v cut_short lasting state hz amplitude rate samples frames detections lost_samples "
    "bad_messages"
).split()
_FIXED_FRAME_COLUMNS = (
    "type stream channel time t order state statistic threshold peaks_hz at_ceiling exact "
    "amplitudes rpm v"
).split()
_EVENT_TYPES = tuple(event_type for event_type in get_args(Event) if event_type is not Trend)


def _list_columns(fixed_columns: list[str], record_types: Iterable[type[Record]]) -> list[str]:
    fields = [name for record_type in record_types for name in record_type.__struct_fields__]
    return list(dict.fromkeys(fixed_columns + fields))


def _format_cell(value: object) -> object:
    if isinstance(value, list):
        if not (value and isinstance(value[0], str)):
            return " ".join(map(str, value))
        value = " ".join(value)
    return escape_spreadsheet_formula(value) if isinstance(value, str) else value


class CsvWriter(LineWriter[None]):
    """Writes the events except trends, or with `--frames` the frames. Fields are columns."""

    _delimiter = ","

    def __init__(self, target: Target) -> None:
        self._writes_frames = target.settings.output.frames
        self._record_types = (Frame,) if self._writes_frames else _EVENT_TYPES
        fixed_columns = _FIXED_FRAME_COLUMNS if self._writes_frames else _FIXED_EVENT_COLUMNS
        self._columns = _list_columns(fixed_columns, self._record_types)
        orders = target.settings.model.orders
        self._orders = parse_orders(orders) if orders and self._writes_frames else []
        headings = [f"order_{order:g}{suffix}" for order in self._orders for suffix in ("", "_deg")]
        header = self._delimiter.join(self._columns + headings)
        super().__init__(target, LineFormat(f"{header}\n".encode()))

    def start_stream(self, output: Output) -> None:
        """Keep no state, because each row names its stream."""

    def encode_output(self, state: None, output: Output) -> bytes:
        """Return a row for each event or frame of `output`."""
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator="\n").writerows(
            [_format_cell(getattr(record, name, None)) for name in self._columns]
            + self._list_order_cells(record)
            for record in build_records(output, self._writes_frames)
            if isinstance(record, self._record_types)
        )
        return text.getvalue().encode()

    def _list_order_cells(self, record: Record) -> list[object]:
        if not (self._orders and isinstance(record, Frame)):
            return []
        values = zip(record.amplitudes or (), record.phases_deg or (), strict=False)
        values_by_order = dict(zip(record.shaft_orders or (), values, strict=False))
        return [cell for order in self._orders for cell in values_by_order.get(order, (None, None))]


class TsvWriter(CsvWriter):
    """Writes the table of `CsvWriter`, delimited by tabs."""

    _delimiter = "\t"
