"""The entry point of the stage from timestamps to a sample grid. It has no I/O and no clock."""

from dataclasses import replace

import numpy as np

from eefstream.arrays import Floats
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange
from eefstream.transforms.regrid.block_builder import BlockBuilder
from eefstream.transforms.regrid.column_groups import group_columns
from eefstream.transforms.regrid.series import (
    LIVE_WINDOW_ROWS,
    Items,
    Series,
    TimeBase,
    get_window_row_count,
)
from eefstream.transforms.regrid.stamped_blocks import BlockSeries

_LIVE_GROUPING_ROWS = 32  # rows that a live source with empty cells is observed for
_MAX_EMPTY_SHARE = 0.4  # more rows without a value belong to other columns, and are not loss


class Regridder:
    """Converts the stamped rows of one source to blocks with the metadata of `template`.

    `rate`, in Hz, overrides the rate of the timestamps, which then only reveal gaps.
    `nominal_rate` is used if the timestamps agree with it or give none. Blocks have an epoch if
    `is_unix_time`. `template.live` selects a short look-ahead. Arrays are kept, not copied.
    """

    def __init__(
        self,
        template: Block,
        rate: float | None = None,
        *,
        is_unix_time: bool = False,
        nominal_rate: float | None = None,
    ) -> None:
        self._template, self._time_base = template, TimeBase(rate, nominal_rate, is_unix_time)
        self._groups: list[list[int]] = []
        self._series: list[Series] = []
        self._block_series: BlockSeries | None = None
        self._stream_names: list[str] = []
        self._pending: list[tuple[Floats, Floats]] = []
        self._pending_count = 0
        self._skips_empty_rows = False

    @property
    def template(self) -> Block:
        """The block whose metadata, such as `stream` and `names`, later blocks get."""
        return self._template

    @template.setter
    def template(self, template: Block) -> None:
        self._template = template
        for columns, series in zip(self._groups, self._series, strict=True):
            series.set_template(self._build_template(columns))
        if self._block_series:
            self._block_series.builder.template = template

    @property
    def sample_counts(self) -> dict[str, int]:
        """The end index of each open stream, by its name."""
        if self._block_series:
            return {self._template.stream: self._block_series.builder.end_index}
        pairs = zip(self._stream_names, self._series, strict=True)
        return {name: series.end_index for name, series in pairs if series.end_index}

    @property
    def dropped_count(self) -> int:
        """The number of rows or blocks that were resent or arrived too late."""
        if self._block_series:
            return self._block_series.dropped_count
        return sum(series.dropped_count for series in self._series)

    def add_rows(self, times: Floats, samples: Floats) -> Items:
        """Add `samples` (n, channels) at `times` (n,), in seconds. NaN is an empty cell."""
        times = np.ascontiguousarray(times, np.float64)
        samples = np.ascontiguousarray(samples, np.float64)
        has_time = np.isfinite(times)
        if np.count_nonzero(has_time) < len(times):
            times, samples = times[has_time], samples[has_time]
        return self._route_rows(times, samples, is_flush=False) if len(times) else []

    def add_block(self, time: float, samples: Floats) -> Items:
        """Add consecutive `samples` (n, channels), the first at `time`. This needs `rate`."""
        if self._block_series is None:
            epoch = time if self._time_base.is_unix_time else None
            assert self._time_base.rate, "add_block needs a rate"
            builder = BlockBuilder(self._template, self._time_base.rate, epoch, 0)
            self._block_series = BlockSeries(builder, time)
        return [*self._block_series.add_block(time, samples)] if len(samples) else []

    def flush_items(self) -> Items:
        """Return the rows that are held for look-ahead. More rows may be added afterwards."""
        if self._block_series:
            return [*self._block_series.flush_blocks()]
        if not (self._series or self._pending):
            return []
        column_count = sum(map(len, self._groups)) or self._pending[0][1].shape[1]
        return self._route_rows(np.empty(0), np.empty((0, column_count)), is_flush=True)

    def report_dropped_rows(self) -> Items:
        """Return an end with `bad_messages` for each stream that dropped rows, after the flush."""
        return [
            StreamStateChange(name, ConnectionState.ENDED, series.end_index, series.dropped_count)
            for name, series in zip(self._stream_names, self._series, strict=True)
            if series.dropped_count
        ]

    def _route_rows(self, times: Floats, samples: Floats, is_flush: bool) -> Items:
        if not self._series:
            self._pending.append((times, samples))
            self._pending_count += len(times)
            window_count = self._get_grouping_row_count(samples.shape[1])
            if self._pending_count < window_count and not is_flush:
                return []
            times, samples = (np.concatenate(part) for part in zip(*self._pending, strict=True))
            self._pending = []
            self._create_series(times[:window_count], samples[:window_count])
        if not self._skips_empty_rows:
            return self._series[0].add_rows(times, samples, is_flush)
        items: Items = []
        for columns, series in zip(self._groups, self._series, strict=True):
            values = samples[:, columns]
            has_value = ~np.isnan(values).all(axis=1)
            values = np.ascontiguousarray(values[has_value])
            items += series.add_rows(times[has_value], values, is_flush)
        return items

    def _get_grouping_row_count(self, column_count: int) -> int:
        if not self._template.live:
            return get_window_row_count(column_count)
        if self._time_base.rate:
            return 1
        has_empty_cells = any(np.isnan(samples).any() for _, samples in self._pending)
        return _LIVE_GROUPING_ROWS if has_empty_cells else LIVE_WINDOW_ROWS

    def _create_series(self, times: Floats, samples: Floats) -> None:
        # One given rate cannot describe several groups.
        has_one_rate = self._time_base.rate is not None
        self._groups = [list(range(samples.shape[1]))] if has_one_rate else group_columns(samples)
        is_sparse = not has_one_rate and np.isnan(samples).all(axis=1).mean() > _MAX_EMPTY_SHARE
        self._skips_empty_rows = len(self._groups) > 1 or bool(is_sparse)
        origin = float(times[0]) if self._skips_empty_rows else None
        for columns in self._groups:
            template = self._build_template(columns)
            self._stream_names.append(template.stream)
            self._series.append(Series(template, self._time_base, origin))

    def _build_template(self, columns: list[int]) -> Block:
        """Return the template of a group. All but the fastest are named STREAM/COLUMN."""
        if len(self._groups) == 1:
            return self._template
        no_samples = np.empty((0, sum(map(len, self._groups))))
        template = replace(self._template, samples=no_samples, has_sibling_streams=True)
        template = template.take_channels(columns)
        if columns == self._groups[0]:
            return template
        label = (template.names and template.names[0]) or template.channel_numbers[0]
        return replace(template, stream=f"{template.stream}/{label}", length=None)


def load_regrid_kernel() -> None:
    """Regrid a few rows, so that no live row waits for the compiler."""
    regridder = Regridder(Block("", 0, 1.0, np.empty((0, 1)), live=True), rate=1.0)
    regridder.add_rows(np.arange(4.0), np.zeros((4, 1)))
    regridder.flush_items()
