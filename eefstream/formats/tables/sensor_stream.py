"""Converts the rows of one sensor of a table to blocks."""

from dataclasses import replace

import numpy as np

from eefstream.arrays import Floats
from eefstream.errors import check_input
from eefstream.formats.tables.dates import SECONDS_PER_DAY, Localizer
from eefstream.formats.tables.time_columns import TimeSource
from eefstream.formatting import format_duration
from eefstream.streams import Block, StreamStateChange
from eefstream.transforms.regrid.regridder import Regridder


class SensorStream:
    """The stream `template`, timed by `source`, by --rate (`rate`) or by `header_rate`."""

    def __init__(
        self,
        template: Block,
        source: TimeSource | None,
        rate: float | None,
        header_rate: tuple[float, str] | None,
    ) -> None:
        self._source, self._last_time = source, np.empty(0)
        self._localizer = Localizer(source.zone) if source and source.zone else None
        nominal_rate = header_rate[0] if header_rate else None
        has_unit = bool(source and source.unit)
        if rate:
            description = "a table, rate from --rate"
        elif source and source.unit:
            unit = format_duration(source.unit)
            description = f"a table, rate from {source.name!r} in units of {unit}"
        elif header_rate:
            rate, description = nominal_rate, f"a table, rate from {header_rate[1]!r} in its header"
        else:
            description = (source or TimeSource("")).unit_error
        self._template = replace(template, rate=rate or 0.0, description=description)
        self._regridder: Regridder | None = None
        if source and (rate or has_unit):
            self._regridder = Regridder(
                self._template, rate, is_unix_time=source.is_absolute, nominal_rate=nominal_rate
            )

    def add_rows(
        self, times: Floats, offsets: Floats | None, samples: Floats
    ) -> list[Block | StreamStateChange]:
        """Add `samples` (n, channels) with the `times` and `offsets` of `parse_times`."""
        if self._source:
            times = self._convert_times(self._source, times, offsets)
        if self._regridder:
            return self._regridder.add_rows(times, samples)
        block = replace(self._template, samples=samples)
        self._template.index = block.end
        return [block]

    def flush_items(self) -> list[Block | StreamStateChange]:
        """Return the rows that are held for look-ahead, and the count of dropped rows, if any."""
        if not self._regridder:
            return []
        return [*self._regridder.flush_items(), *self._regridder.report_dropped_rows()]

    def _convert_times(self, source: TimeSource, times: Floats, offsets: Floats | None) -> Floats:
        if offsets is not None:
            is_local = np.isnan(offsets)
            times = times - np.nan_to_num(offsets)
            if self._localizer:
                times[is_local] = self._localizer.to_unix_times(times[is_local])
        elif self._localizer:
            times = self._localizer.to_unix_times(times)
        if source.wraps_daily:
            joined = np.unwrap(np.append(self._last_time, times), period=SECONDS_PER_DAY)
            times = joined[len(self._last_time) :]
        if not len(self._last_time):
            steps = np.diff(times)
            check_input(
                np.count_nonzero(steps < 0) <= np.count_nonzero(steps > 0),
                f"{source.name!r} is in descending order: sort it, oldest first",
            )
        self._last_time = times[-1:].copy()
        return times
