"""Converts a table's DataFrames, from any container, to streams of blocks."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from eefstream.arrays import Array, Floats
from eefstream.errors import InputError, check_input
from eefstream.formats.tables.cells import DATE, CellKind
from eefstream.formats.tables.columns import ColumnRoles
from eefstream.formats.tables.dates import (
    DATE_ORDERS,
    Localizer,
    choose_date_orders,
    parse_dates,
    split_zones,
)
from eefstream.formats.tables.dialects import detect_decimal_mark
from eefstream.formats.tables.header import find_header_rate, find_header_start
from eefstream.formats.tables.layout import SAMPLED_ROWS, find_layout
from eefstream.formats.tables.numbers import NumberParser, get_texts
from eefstream.formats.tables.sensor_keys import find_key_columns, format_key, group_rows
from eefstream.formats.tables.sensor_stream import SensorStream
from eefstream.formats.timestamps import parse_timezone
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange

log = logging.getLogger(__name__)

_SHEET_CHUNK_ROWS = 50_000
_AMBIGUOUS_DATES = "the date order is ambiguous: for absolute times, give --dates"


@dataclass(frozen=True)
class TableMetadata:
    """What a container states about a table, apart from its cells."""

    units: Sequence[str] = ()
    header_rate: tuple[float, str] | None = None
    """The stated rate in Hz, and its label."""
    row_count: int | None = None
    start_text: str | None = None
    """The stated date and time of the first row."""
    decimal: str = "."
    row_noun: str = "row"
    """What messages call a row."""


@contextmanager
def prepend_path_to_errors(path: Path) -> Iterator[None]:
    """Prefix the message of an `InputError` with `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class _TableConverter:
    """Converts successive frames. The roles of the columns are those in the first, `frame`."""

    def __init__(
        self,
        frame: pd.DataFrame,
        metadata: TableMetadata,
        path: Path,
        name: str,
        settings: InputSettings,
    ) -> None:
        self._metadata, self._path, self._name, self._settings = metadata, path, name, settings
        self._warned_topics: set[str] = set()
        self._parser = NumberParser(metadata.decimal, settings.missing)
        self._roles = roles = ColumnRoles(frame, metadata.units, self._parser, settings)
        self._source = roles.time_source
        self._streams: dict[tuple[str, ...], SensorStream] = {}
        self._keys: list[int] = []
        self._name_parts: list[int] = []
        """The indices into a key that are part of the first frame's stream names."""
        self._is_first_frame = True
        self._last_time = np.nan
        self._epoch: float | None = None
        orders = self._source.date_orders if self._source else self._parse_header_start()
        if len(orders) > 1:
            self._warn_once("dates", f"{_AMBIGUOUS_DATES} {' or '.join(orders)}")
        if settings.dates and not orders:
            self._warn_once(
                "dates", f"--dates {settings.dates} has no effect: no date has an ambiguous order"
            )

    def _parse_header_start(self) -> tuple[str, ...]:
        """Set the epoch from the header's start time, and return its possible date orders."""
        if not self._metadata.start_text:
            return ()
        zone_name = self._settings.timezone
        cells, offsets = split_zones(pd.Series([self._metadata.start_text]), bool(zone_name))
        orders = choose_date_orders(cells, self._settings.dates)
        seconds = parse_dates(cells, orders)
        if len(orders) < 2 and np.isfinite(seconds[0]):
            if offsets is None or np.isnan(offsets[0]):
                self._epoch = float(Localizer(parse_timezone(zone_name)).to_unix_times(seconds)[0])
            else:
                self._epoch = float(seconds[0] - offsets[0])
        return orders

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned_topics:
            self._warned_topics.add(topic)
            log.warning("%s: %s", self._path, message)

    def _locate_row(self, index: int) -> str:
        return f"{self._metadata.row_noun} {index + 1}"

    def _choose_columns(self, frame: pd.DataFrame, times: Floats) -> None:
        """Find the sensor keys and the signals, in the first `frame` with its `times`."""
        roles = self._roles
        signals, candidates = roles.list_signals(), roles.list_key_candidates()
        if signals and candidates:
            values = self._parser.parse_column(frame.iloc[:, signals[-1]])
            self._keys = find_key_columns(
                frame, candidates, times if self._source else None, values
            )
        is_varying = {column: frame.iloc[:, column].nunique() > 1 for column in candidates}
        self._name_parts = [part for part, key in enumerate(self._keys) if is_varying[key]]
        self._constant_cells = {c: frame.iat[0, c] for c in candidates if not is_varying[c]}
        roles.exclude_keys(self._keys)
        self._signals, self._channel_numbers = roles.select_signals()

    def _adopt_late_keys(self, frame: pd.DataFrame, times: Floats) -> None:
        """Make a so far constant column the key, if the time restarts where it changes."""
        restarts = np.flatnonzero(np.diff(times, prepend=self._last_time) < 0)
        if self._keys or not len(restarts):
            return
        cells = self._constant_cells
        row = frame.iloc[restarts[0]]
        self._keys = [c for c in cells if format_key(row.iloc[c]) != format_key(cells[c])]
        key = tuple(format_key(cells[column]) for column in self._keys)
        self._streams = dict.fromkeys([key], self._streams[()]) if self._streams else {}

    def _parse_samples(self, frame: pd.DataFrame, has_time: Array) -> Floats:
        """Return the signals of `frame` (n, channels), and report cells that are not numbers."""
        samples = np.empty((len(frame), len(self._signals)))
        for channel, column in enumerate(self._signals):
            cells, name = frame.iloc[:, column], self._roles.names[column]
            samples[:, channel] = self._parser.parse_column(cells, self._roles.suffixes[column])
            if cells.dtype.kind != "O":
                continue
            texts = self._parser.find_unparsed_cells(cells[has_time], samples[has_time, channel])
            if texts.empty:
                continue
            malformed = texts[texts.str.contains(r"\d")]
            if self._is_first_frame and len(malformed) > 2 + len(frame) // 20:
                raise InputError(
                    f"{malformed.iloc[0]!r:.40} in {self._locate_row(malformed.index[0])} is not "
                    f"a number (column {name!r} has {len(malformed)} such cells): "
                    "select other columns with --column, or give --missing"
                )
            location = f"{texts.iloc[0]!r:.40} in {self._locate_row(texts.index[0])}"
            self._warn_once("cell", f"{location} is not a number: such cells are read as gaps")
        for column in self._roles.list_columns(CellKind.EMPTY):
            is_unused = not self._is_first_frame and column not in self._signals
            if is_unused and np.isfinite(self._parser.parse_column(frame.iloc[:, column])).any():
                name = self._roles.names[column]
                self._warn_once(name, f"{name!r} starts empty and is not tracked: see --column")
        return samples

    def _report_untimed_rows(self, rows: pd.DataFrame) -> None:
        """Refuse an impossible date in `rows`, which have samples and no time. Else warn."""
        if rows.empty or not self._source:
            return
        for index, text in get_texts(rows.iloc[:, self._source.columns[0]]).items():
            if DATE.fullmatch(text) and self._source.date_column is not None:
                check_input(
                    np.isfinite(parse_dates(pd.Series([text]), self._source.date_orders)[0]),
                    f"{text!r} in {self._locate_row(int(str(index)))} is not a valid date, or "
                    "differs in format: correct it, or give the field order with --dates",
                )
                break
        self._warn_once("time", f"{self._locate_row(rows.index[0])} has no time, and is skipped")

    def _open_stream(self, key: tuple[str, ...], first_row: pd.Series) -> SensorStream:
        roles, max_streams = self._roles, self._settings.max_streams
        check_input(len(self._streams) < max_streams, f"it has over {max_streams:,} sensors")
        parts = [key[part] for part in self._name_parts] if self._is_first_frame else key
        units = [roles.units[column] for column in self._signals]
        for column in roles.list_columns(CellKind.TEXT):
            is_unit_column = roles.headings[column].lower() in ("unit", "units", "uom")
            if is_unit_column and len(units) == 1 and isinstance(first_row.iloc[column], str):
                units = [first_row.iloc[column]]
        template = Block(
            "/".join([self._name, *parts]),
            0,
            0.0,
            np.empty((0, len(self._signals))),
            self._epoch,
            tuple(roles.names[column] for column in self._signals) if any(roles.headings) else (),
            length=None if parts else self._metadata.row_count,
            has_sibling_streams=bool(parts),
            channel_numbers=self._channel_numbers,
            units=tuple(units) if any(units) else (),
            exclusions=roles.list_exclusions(self._signals),
        )
        return SensorStream(template, self._source, self._settings.rate, self._metadata.header_rate)

    def _split_by_sensor(
        self, frame: pd.DataFrame, has_time: Array
    ) -> Iterator[tuple[tuple[str, ...], Array | slice]]:
        """Yield each sensor's key, and its rows among those of `frame` that have a time."""
        if not self._keys:
            yield (), slice(None) if has_time.all() else np.flatnonzero(has_time)
            return
        rows, groups = np.flatnonzero(has_time), group_rows(frame, self._keys)[has_time]
        order = np.argsort(groups, kind="stable")
        for part in np.split(rows[order], np.flatnonzero(np.diff(groups[order])) + 1):
            yield tuple(format_key(frame.iat[part[0], key]) for key in self._keys), part

    def convert_frame(self, frame: pd.DataFrame) -> Iterator[Block | StreamStateChange]:
        """Yield the blocks that the rows of the next `frame` complete."""
        times, offsets = np.zeros(len(frame)), None
        if self._source:
            times, offsets = self._source.parse_times(frame, self._parser)
        has_time = np.isfinite(times)
        if self._is_first_frame:
            self._choose_columns(frame, times)
        elif self._constant_cells:
            self._adopt_late_keys(frame, times)
        self._last_time = times[-1]
        samples = self._parse_samples(frame, has_time)
        if not has_time.all():
            self._report_untimed_rows(frame[~has_time & np.isfinite(samples).any(axis=1)])
        for key, rows in self._split_by_sensor(frame, has_time) if has_time.any() else ():
            if key not in self._streams:
                if self._name_parts and np.isnan(samples[rows]).all():
                    self._warn_once(str(key), f"rows of {'/'.join(key)!r} have no numbers")
                    continue
                self._streams[key] = self._open_stream(key, frame.iloc[rows].iloc[0])
            row_offsets = None if offsets is None else offsets[rows]
            items = self._streams[key].add_rows(times[rows], row_offsets, samples[rows])
            yield from self._finish_items(items)
        self._is_first_frame = False

    def flush_items(self) -> Iterator[Block | StreamStateChange]:
        """Yield the rows that the streams hold for look-ahead."""
        for stream in self._streams.values():
            yield from self._finish_items(stream.flush_items())

    def _finish_items(
        self, items: Iterable[Block | StreamStateChange]
    ) -> Iterator[Block | StreamStateChange]:
        """Yield `items`, with a valid length, or with the reason why a block has no rate."""
        for item in items:
            if not isinstance(item, Block):
                yield item
            elif item.rate or not (self._source and self._source.unit):
                item.length = item.length and max(item.length, item.end)
                yield item
            elif item.has_sibling_streams and len(self._streams) > 1:
                self._warn_once(item.stream, f"{item.stream!r} has too few times, and is skipped")
            else:
                reason = "has too few times: give its sample rate with --rate"
                yield replace(item, description=reason)


def convert_frames(
    frames: Iterable[pd.DataFrame],
    metadata: TableMetadata,
    path: Path,
    name: str,
    settings: InputSettings,
) -> Iterator[Block | StreamStateChange]:
    """Yield the streams of `frames`, described by `metadata`. See `read_frames`."""
    check_input(
        settings.dates in (None, *DATE_ORDERS),
        f"dates must be dmy, mdy or ymd, got {settings.dates!r}",
    )
    converter = None
    try:
        for frame in frames:
            if not frame.empty:
                converter = converter or _TableConverter(frame, metadata, path, name, settings)
                yield from converter.convert_frame(frame)
    except InputError:
        yield from converter.flush_items() if converter else ()
        raise
    yield from converter.flush_items() if converter else ()


def read_frames(
    frames: Iterable[pd.DataFrame],
    path: Path,
    name: str,
    settings: InputSettings,
    *,
    units: Sequence[str] = (),
    header_rate: tuple[float, str] | None = None,
    row_count: int | None = None,
) -> Iterator[Block | StreamStateChange]:
    """Yield the signals in `frames`, the chunks of the table at `path`, as the stream `name`.

    Column labels are headings, and the index is the row number from 0. The first frame and
    `settings` decide the columns' roles. A long-format table gives a stream NAME/SENSOR for each
    sensor. `units`, `header_rate` and `row_count` are those of `TableMetadata`.
    """
    metadata = TableMetadata(units, header_rate, row_count, decimal=settings.decimal or ".")
    with prepend_path_to_errors(path):
        yield from convert_frames(frames, metadata, path, name, settings)


def read_rows(
    rows: Iterable[Sequence[object]], path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield the signals in a sheet's `rows` of cells, below any header. See `read_frames`."""
    rows = iter(rows)
    first_rows = list(islice(rows, SAMPLED_ROWS))
    texts = [["" if cell is None else str(cell).strip() for cell in row] for row in first_rows]
    with prepend_path_to_errors(path):
        layout = find_layout(texts, settings.missing)
        header, data_rows = texts[: layout.start], first_rows[layout.start :]
        text_cells = [cell for row in data_rows for cell in row if isinstance(cell, str)]
        decimal = detect_decimal_mark(text_cells, settings.decimal)
        metadata = TableMetadata(
            layout.units,
            find_header_rate(header, decimal),
            None,
            find_header_start(header),
            decimal,
        )
        frames = _build_frames(chain(data_rows, rows), layout.names, layout.start)
        yield from convert_frames(frames, metadata, path, name, settings)


def _build_frames(
    rows: Iterator[Sequence[object]], names: list[str], first_row: int
) -> Iterator[pd.DataFrame]:
    while chunk := list(islice(rows, _SHEET_CHUNK_ROWS)):
        frame = pd.DataFrame(chunk, range(first_row, first_row + len(chunk)), dtype=object)
        first_row += len(chunk)
        frame = frame.mask(frame == "").reindex(columns=range(len(names))).dropna(how="all")
        yield frame.infer_objects().set_axis(names, axis="columns")
