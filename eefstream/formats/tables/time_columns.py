"""Finds the column that holds a table's times, and reads it."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from eefstream.arrays import Floats
from eefstream.errors import check_input
from eefstream.formats.tables.dates import (
    SECONDS_PER_DAY,
    parse_dates,
    parse_times_of_day,
    split_zones,
)
from eefstream.formats.tables.numbers import NumberParser
from eefstream.formats.tables.units import (
    SECONDS_PER_UNIT_WORD,
    find_time_unit,
    has_time_name,
    split_words,
)
from eefstream.formats.timestamps import infer_ticks_per_second

_SERIAL_DATE_RANGE, _SERIAL_DATE_OF_EPOCH = (36526, 55153), 25569  # from 2000 to 2050


@dataclass
class TimeSource:
    """The columns that give a row's time: a number, or a date, a time of day or both."""

    name: str
    number_column: int | None = None
    date_column: int | None = None
    time_of_day_column: int | None = None
    unit: float | None = 1.0
    """Seconds per count of `number_column`. Without a unit, the column only locates gaps."""
    unit_error: str = "has no time column: give its sample rate with --rate"
    origin: float = 0.0
    """The time of count 0, in seconds."""
    is_absolute: bool = False
    zone: tzinfo | None = None
    """The zone of wall-clock times. None if the times are Unix times, or are not absolute."""
    date_orders: tuple[str, ...] = ()
    has_zone_option: bool = False

    @property
    def columns(self) -> list[int]:
        """The indices of the columns that are read."""
        columns = (self.number_column, self.date_column, self.time_of_day_column)
        return [column for column in columns if column is not None]

    @property
    def wraps_daily(self) -> bool:
        """Whether only the time of day is known."""
        return self.number_column is None and not self.is_absolute

    def parse_times(
        self, frame: pd.DataFrame, parser: NumberParser
    ) -> tuple[Floats, Floats | None]:
        """Return the seconds of each row of `frame` or NaN, and the UTC offsets in its cells."""
        cells = frame.iloc[:, self.columns[-1]]
        if self.number_column is not None:
            return parser.parse_column(cells) * (self.unit or 1.0) + self.origin, None
        cells, offsets = split_zones(cells, self.has_zone_option)
        if self.time_of_day_column is None:
            return parse_dates(cells, self.date_orders), offsets
        seconds = parse_times_of_day(cells)
        if self.date_column is not None:
            seconds += parse_dates(frame.iloc[:, self.date_column], self.date_orders)
        return seconds, offsets


def is_time_column(heading: str, values: Floats, is_first: bool) -> bool:
    """Return whether finite `values` under `heading` are times.

    They have a time name and are monotonic, or they increase uniformly and the column `is_first`.
    """
    steps, words = np.diff(values), split_words(heading)
    rise_count, fall_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_unit_name = bool(words) and words[-1] in SECONDS_PER_UNIT_WORD and "/" not in heading
    is_temperature = words[:1] == ["t"] and words[-1] in ("c", "f", "k", "degc")
    if (has_time_name(heading) and not is_temperature) or (
        is_unit_name and (is_first or len(words) == 1)
    ):
        is_monotonic = len(steps) < 2 or 10 * min(rise_count, fall_count) < max(
            rise_count, fall_count
        )
        return bool(is_monotonic and (is_first or rise_count > len(steps) / 2 or len(words[0]) > 1))
    if not is_first or len(steps) < 2:
        return False
    if words[:1] == ["x"] and len(words) > 1 and rise_count == len(steps):
        return True  # an instrument's x axis
    median_step = np.median(steps)
    spread = np.median(np.abs(steps - median_step))
    max_spread = 0.2 if words[:1] in ([], ["x"]) else 1e-3
    return bool(rise_count > 0.98 * len(steps) and spread <= max_spread * median_step)


def infer_time_unit(source: TimeSource, heading: str, values: Floats, option: str | None) -> bool:
    """Set the unit and the origin of `source` from `heading`, finite `values` and --time-unit.

    Returns whether the values are spreadsheet serial dates, which are wall-clock times.
    """
    check_input(
        option is None or option in SECONDS_PER_UNIT_WORD,
        f"time_unit must be ns, us, ms, s, min, h or d, got {option!r}",
    )
    first, words = values[0] if len(values) else 0.0, split_words(heading)
    ticks_per_second = infer_ticks_per_second(first)
    epoch_unit = 1 / ticks_per_second if ticks_per_second else None
    is_serial = _SERIAL_DATE_RANGE[0] < first < _SERIAL_DATE_RANGE[1]
    source.unit = SECONDS_PER_UNIT_WORD[option] if option else find_time_unit(heading) or epoch_unit
    if source.unit is None:
        steps = np.diff(values)
        steps = steps[steps > 0]
        is_tick_count = not (values % 1).any() and len(steps) and np.median(steps) > 1
        if is_serial and "date" in "".join(words):
            source.unit = SECONDS_PER_DAY
        elif is_serial or is_tick_count or not (has_time_name(heading) or words[:1] in ([], ["x"])):
            source.unit_error = (
                f"does not state the unit of {source.name!r}: "
                "give --time-unit (s, ms, us, ns or d) or --rate"
            )
        else:
            source.unit = 1.0
    is_serial_date = bool(is_serial and source.unit == SECONDS_PER_DAY)
    source.is_absolute = is_serial_date or bool(epoch_unit and source.unit == epoch_unit)
    source.origin = -_SERIAL_DATE_OF_EPOCH * SECONDS_PER_DAY if is_serial_date else 0.0
    return is_serial_date
