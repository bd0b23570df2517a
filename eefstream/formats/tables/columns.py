"""Assigns each column of a table its role: time, signal, or left out for a reason."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from eefstream.arrays import Floats
from eefstream.errors import check_input
from eefstream.formats.tables.cells import CellKind, classify_cell
from eefstream.formats.tables.dates import (
    SECONDS_PER_DAY,
    choose_date_orders,
    find_heading_zone,
    parse_dates,
    split_zones,
)
from eefstream.formats.tables.numbers import NumberParser, find_unit_suffix, get_texts
from eefstream.formats.tables.sensor_keys import has_key_name
from eefstream.formats.tables.time_columns import TimeSource, infer_time_unit, is_time_column
from eefstream.formats.tables.units import find_heading_unit, has_time_name, split_words
from eefstream.formats.timestamps import parse_timezone
from eefstream.setting_groups import InputSettings
from eefstream.transforms.select_channels import resolve_channel_names

_COUNTER_NAME = re.compile(
    r"index|idx|samples?|seq\w*|count\w*|n|i|no|nr|num\w*|id|row\w*|frame|packet|record"
)
_CLASSIFIED_CELLS, _MAX_METADATA_ROWS = 200, 30
_REASON_BY_KIND = {
    CellKind.EMPTY: "no values in the first rows",
    CellKind.TEXT: "text",
    CellKind.DATE: "dates",
    CellKind.TIME_OF_DAY: "times of day",
}


def _classify_column(column: pd.Series, missing: Sequence[str]) -> CellKind:
    """Return the kind of most cells of `column`. Text among numbers is a failed reading."""
    cells = column.dropna() if column.hasnans else column
    is_metadata = (
        len(column) > 10 * len(cells) and column.iloc[_MAX_METADATA_ROWS:].isna().all()
    ) and len(column) > 3 * _MAX_METADATA_ROWS
    if cells.empty or is_metadata:
        return CellKind.EMPTY
    if column.dtype.kind in "fiuMm":
        return {"M": CellKind.DATE, "m": CellKind.TIME_OF_DAY}.get(
            column.dtype.kind, CellKind.NUMBER
        )
    rows = np.unique(np.random.default_rng(0).integers(len(cells), size=_CLASSIFIED_CELLS))
    texts = get_texts(cells.iloc[rows] if len(cells) > _CLASSIFIED_CELLS else cells)
    counts = np.bincount([classify_cell(text, missing) for text in texts], minlength=len(CellKind))
    kind = CellKind(int(CellKind.NUMBER + counts[CellKind.NUMBER :].argmax()))
    if counts[kind] and 4 * counts[kind] >= counts[CellKind.TEXT]:
        return kind
    return CellKind.TEXT if counts[CellKind.TEXT] else CellKind.EMPTY


class ColumnRoles:
    """The roles of the columns of a table's first `frame`, as `settings` selects them.

    `units` is the table's row of units, if it has one, and `parser` reads its numbers.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        units: Sequence[str],
        parser: NumberParser,
        settings: InputSettings,
    ) -> None:
        self._frame, self._settings = frame, settings
        self.headings = [str(label).strip() for label in frame.columns]
        self.names = [name or f"column {c + 1}" for c, name in enumerate(self.headings)]
        columns = [frame.iloc[:, column] for column in range(frame.shape[1])]
        self._stated_units = list(units) or [""] * len(columns)
        self.kinds = [_classify_column(column, settings.missing) for column in columns]
        self.suffixes = [find_unit_suffix(column) for column in columns]
        self.units = [
            suffix or unit or find_heading_unit(heading)
            for suffix, unit, heading in zip(
                self.suffixes, self._stated_units, self.headings, strict=True
            )
        ]
        self._values: dict[int, Floats] = {}
        for column in self.list_columns(CellKind.NUMBER):
            values = parser.parse_column(columns[column], self.suffixes[column])
            self._values[column] = values[np.isfinite(values)]
        self._reasons = {
            column: _REASON_BY_KIND[kind]
            for column, kind in enumerate(self.kinds)
            if kind != CellKind.NUMBER
        }
        self.time_source = self._find_time_source()
        for column in self.time_source.columns if self.time_source else ():
            if self._reasons.get(column) != "a row counter":
                self._reasons[column] = "the time column"

    def list_columns(self, kind: CellKind) -> list[int]:
        """Return the indices of the columns of `kind`."""
        return [column for column, column_kind in enumerate(self.kinds) if column_kind == kind]

    def list_signals(self) -> list[int]:
        """Return the indices of the columns that are tracked by default."""
        return [column for column in self._values if column not in self._reasons]

    def list_key_candidates(self) -> list[int]:
        """Return the columns that may name sensors: text, and integers with a key's heading."""
        signals = self.list_signals()
        return self.list_columns(CellKind.TEXT) + [
            column
            for column in signals[:-1]
            if has_key_name(self.headings[column]) and not (self._values[column] % 1).any()
        ]

    def exclude_keys(self, keys: Sequence[int]) -> None:
        """Leave out the columns `keys`, which name the sensors."""
        self._reasons |= dict.fromkeys(keys, "the sensor's name")

    def select_signals(self) -> tuple[list[int], tuple[int, ...]]:
        """Return the columns that --column selects, and their channel numbers if it is set.

        Numbers index the signals. An excluded column is selected by name, and numbered after them.
        """
        signals = self.list_signals()
        if not self._settings.column:
            excluded = "; ".join(self.list_exclusions([])[:8])
            check_input(signals, f"it has no numeric column to track ({excluded})")
            return signals, ()
        columns = signals + [c for c in sorted(self._reasons) if self.headings[c]]
        names = [self.names[column] for column in columns]
        numbers = resolve_channel_names(self._settings.column, names, len(signals))
        return [columns[number] for number in numbers], tuple(numbers)

    def list_exclusions(self, selected: Sequence[int]) -> tuple[str, ...]:
        """Return "NAME: reason" for each column that has a name or cells and is not `selected`."""
        return tuple(
            f"{name}: {self._reasons.get(column, 'not selected by --column')}"
            for column, name in enumerate(self.names)
            if column not in selected
            and (self.headings[column] or self.kinds[column] != CellKind.EMPTY)
        )

    def _get_full_heading(self, column: int) -> str:
        return f"{self.headings[column]} {self._stated_units[column]} {self.suffixes[column]}"

    def _is_counter(self, column: int, is_first: bool) -> bool:
        values, words = self._values[column], split_words(self._get_full_heading(column))
        is_named = any(_COUNTER_NAME.fullmatch(word) for word in words)
        if len(values) < (2 if is_named else 3) or (values != np.rint(values)).any():
            return False
        is_likely = is_named or is_first or len(values) > 100
        return is_likely and bool(np.mean(np.diff(values) == 1) > 0.7)

    def _exclude_times_and_counters(self, has_time: bool) -> tuple[list[int], list[int]]:
        """Return the numeric columns of times and of counters. `has_time`: another has the time."""
        times: list[int] = []
        counters: list[int] = []
        first = next(
            c for c, kind in enumerate([*self.kinds, CellKind.NUMBER]) if kind >= CellKind.NUMBER
        )
        for column, values in self._values.items():
            heading, is_first = self._get_full_heading(column), column == first
            is_counter = self._is_counter(column, is_first)
            # Beside another time column, T is a temperature.
            is_ambiguous = (has_time or times) and len("".join(split_words(heading))) == 1
            if not is_ambiguous and is_time_column(
                heading, values, is_first and len(self._values) > 1 and not is_counter
            ):
                times.append(column)
            elif is_counter:
                is_named_time = has_time_name(heading) and not is_ambiguous
                (times if is_named_time else counters).append(column)
        if len(times) + len(counters) == len(self._values) and (
            counters or len(times) > (0 if has_time else 1)
        ):
            (counters or times).pop()  # the only candidate for a signal
        self._reasons |= dict.fromkeys(times, "another time column")
        self._reasons |= dict.fromkeys(counters, "a row counter")
        return times, counters

    def _find_time_source(self) -> TimeSource | None:
        dates, times_of_day = map(self.list_columns, (CellKind.DATE, CellKind.TIME_OF_DAY))
        requested = self._settings.time_column
        times, counters = self._exclude_times_and_counters(bool(dates or times_of_day or requested))
        if requested:
            check_input(
                not requested.isdigit() or requested in self.names,
                f"time_column must be a name or a position such as 'column 1', got {requested!r}",
            )
            column = resolve_channel_names([requested], self.names)[0]
            check_input(
                self.kinds[column] >= CellKind.NUMBER,
                f"the time column {requested!r} has no numbers, dates or times of day",
            )
            self._reasons.pop(column, None)
            if column in self._values:
                return self._build_numeric_source(column)
            dates = [column] if column in dates else dates
            times_of_day = [column] if column in times_of_day else times_of_day
        sources = [self._build_numeric_source(column) for column in times]
        if dates or times_of_day:
            source = self._build_date_source(dates, times_of_day)
            # A constant date is a label, if another column has the time.
            if not sources or self._frame.iloc[:, source.columns[-1]].nunique() > 1:
                return source
        if sources:
            return next((source for source in sources if source.unit), sources[0])
        return TimeSource(self.names[counters[0]], counters[0], unit=None) if counters else None

    def _build_numeric_source(self, column: int) -> TimeSource:
        source = TimeSource(self.names[column], column)
        heading, option = self._get_full_heading(column), self._settings.time_unit
        if infer_time_unit(source, heading, self._values[column], option):
            self._set_zone(source)
        return source

    def _build_date_source(self, dates: list[int], times_of_day: list[int]) -> TimeSource:
        """Use the first column of dates that changes, plus a time of day if it has none."""
        source = TimeSource("", time_of_day_column=next(iter(times_of_day), None))
        if dates:
            probes = self._frame.iloc[:: max(len(self._frame) // 100, 1)]
            source.date_column = min(dates, key=lambda c: probes.iloc[:, c].nunique() < 2)
            has_zone_option = bool(self._settings.timezone)
            cells = split_zones(self._frame.iloc[:, source.date_column], has_zone_option)[0]
            source.date_orders = choose_date_orders(cells, self._settings.dates)
            source.is_absolute = len(source.date_orders) < 2
            if np.nansum(parse_dates(cells.iloc[:100], source.date_orders) % SECONDS_PER_DAY):
                source.time_of_day_column = None
        source.name = self.names[source.columns[-1]]
        self._set_zone(source)
        return source

    def _set_zone(self, source: TimeSource) -> None:
        source.has_zone_option = bool(self._settings.timezone)
        if source.is_absolute:
            heading = " ".join(map(self._get_full_heading, source.columns))
            heading_zone = find_heading_zone(heading, source.has_zone_option)
            source.zone = heading_zone or parse_timezone(self._settings.timezone)
