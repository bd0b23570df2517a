"""Regrids columns that share their timestamps: decides on a grid, and on when it has changed."""

import logging
import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from eefstream.arrays import Floats
from eefstream.formatting import format_duration
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange
from eefstream.transforms.regrid.block_builder import BlockBuilder
from eefstream.transforms.regrid.estimation import Grid, estimate_grid
from eefstream.transforms.regrid.indexer import Indexer, find_start_time

log = logging.getLogger(__name__)

Items = list[Block | StreamStateChange]

_MAX_WINDOW_ROWS, _MIN_WINDOW_ROWS, _MAX_WINDOW_CELLS = 2**14, 2**8, 2**21
LIVE_WINDOW_ROWS = 8  # doubled until the rate is known to _MAX_LIVE_RATE_ERROR
_MAX_LIVE_RATE_ERROR = 0.03
_MIN_LIVE_ROWS = 3
_REFINEMENT_ROWS = (32, 64, 128, 256)  # a live grid is estimated again at these row counts
_MIN_SEGMENT_ROWS = 32
_MAX_REGULAR_JITTER = 0.3  # sample intervals
# Smaller changes of rate keep the stream. With Unix times, the epoch corrects them.
_MAX_UNIX_RATE_CHANGE, _MAX_RATE_CHANGE = 0.02, 0.002


@dataclass(frozen=True, slots=True)
class TimeBase:
    """What is known of a source's timestamps in advance: see `Regridder`."""

    rate: float | None
    nominal_rate: float | None
    is_unix_time: bool


def get_window_row_count(channel_count: int) -> int:
    """Return the largest number of rows from which a grid is estimated."""
    return min(max(_MAX_WINDOW_CELLS // channel_count, _MIN_WINDOW_ROWS), _MAX_WINDOW_ROWS)


def _concatenate_rows(chunks: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    times, samples = zip(*chunks, strict=True)
    return np.concatenate(times), np.concatenate(samples)


def _create_initial_grid(rate: float, first_time: float) -> Grid:
    """Return the grid of a live source of known `rate`, until its jitter has been measured."""
    jitter_seconds = 1.25 if rate > 1 and first_time.is_integer() else 0.1
    return Grid(1 / rate, 0.01, max(0.3, jitter_seconds * rate))


def _is_rate_consistent(rate: float, grid: Grid, row_count: int) -> bool:
    """Return whether `rate`, in Hz, agrees with `grid`, estimated from at most `row_count` rows."""
    ratio = rate * grid.interval
    # A few irregular timestamps do not separate gaps from jitter, so the error is underestimated.
    is_uncertain = row_count < _MIN_SEGMENT_ROWS and grid.jitter > _MAX_REGULAR_JITTER
    return abs(ratio - 1) <= grid.relative_error or (is_uncertain and 0.5 < ratio < 2)


def _estimate_first_grid(times: Floats, samples: Floats) -> tuple[Grid | None, int]:
    """Return the grid of the rows before the first change of rate, and their number."""
    whole_grid, count = estimate_grid(times, samples), len(times)
    grid = whole_grid
    while grid and count >= _MIN_SEGMENT_ROWS:
        indexer = Indexer(grid, 1 / grid.interval, is_live=False, is_unix_time=False)
        offsets = times[:count] - find_start_time(times, grid)
        trial = indexer.assign_indices(offsets, samples[:count], samples[0], is_flush=True)
        if not trial.is_misfit:
            return grid, count
        count = trial.consumed_count if trial.consumed_count >= _MIN_SEGMENT_ROWS else count // 2
        grid = estimate_grid(times[:count], samples[:count])
    return whole_grid, len(times)


class Series:
    """Converts rows to the items of the stream `template.stream`.

    `origin` is the timestamp of stream time 0, if the timestamps are not Unix times.
    """

    def __init__(self, template: Block, time_base: TimeBase, origin: float | None) -> None:
        self._template, self._time_base, self._origin = template, time_base, origin
        self._indexer: Indexer | None = None
        self._builder: BlockBuilder | None = None
        self._start_time = self._stream_interval = 0.0
        self._pending: list[tuple[Floats, Floats]] = []
        self._pending_count, self._required_count = 0, 1
        self._needs_grid, self._has_warned = True, False
        self._history: list[tuple[Floats, Floats]] | None = None
        self._history_count = 0
        self._earlier_dropped_count = 0
        self._is_refinement_due = False

    @property
    def end_index(self) -> int:
        """The index after the last sample of the open stream."""
        return self._builder.end_index if self._builder else 0

    @property
    def dropped_count(self) -> int:
        """The number of readings that were resent or arrived too late."""
        return self._earlier_dropped_count + (self._indexer.dropped_count if self._indexer else 0)

    def set_template(self, template: Block) -> None:
        """Take the metadata of later blocks from `template`."""
        self._template = template
        if self._builder:
            self._builder.template = template

    def add_rows(self, times: Floats, samples: Floats, is_flush: bool) -> Items:
        """Add `samples` (n, channels) at `times` (n,). `is_flush` releases the look-ahead."""
        self._pending.append((times, samples))
        self._pending_count += len(times)
        if self._pending_count < self._required_count and not is_flush:
            return []
        if len(self._pending) > 1:
            times, samples = _concatenate_rows(self._pending)
        items: Items = []
        self._required_count = 1
        while self._pending_count:
            if self._needs_grid and not self._select_grid(times, samples, is_flush, items):
                break
            count = self._emit_rows(times, samples, is_flush, items)
            self._pending_count -= count
            if self._pending_count:
                times, samples = times[count:], samples[count:]
            if not self._needs_grid:
                break
        self._pending = [(times.copy(), samples.copy())] if self._pending_count else []
        if self._is_refinement_due and not self._needs_grid:
            self._refine_grid()
        return items

    def _select_grid(self, times: Floats, samples: Floats, is_flush: bool, items: Items) -> bool:
        """Set the grid for the next rows. Return False if that needs more of them."""
        is_live, known_rate = self._template.live, self._time_base.rate
        max_count = get_window_row_count(samples.shape[1])
        if is_live and known_rate and not self._indexer:
            self._start_stream(_create_initial_grid(known_rate, float(times[0])), times, items)
            return True
        count = LIVE_WINDOW_ROWS if is_live else max_count
        if is_live and not self._indexer and len(times) < _MIN_LIVE_ROWS:
            return False
        while True:
            if len(times) < count and not is_flush:
                self._required_count = count
                return False
            grid, fit_count = _estimate_first_grid(times[:count], samples[:count])
            is_precise = grid and grid.relative_error < _MAX_LIVE_RATE_ERROR
            # Rounded timestamps show their rate only after several steps.
            is_precise = is_precise and len(np.unique(times[:count])) >= LIVE_WINDOW_ROWS - 2
            if is_precise or count >= max_count or (is_flush and count >= len(times)):
                break
            count *= 2
        if grid is None and is_live and not self._indexer and len(times) < max_count:
            return False
        if grid and not (self._indexer and self._is_same_rate(grid, fit_count)):
            self._start_stream(grid, times, items)
        elif not self._builder:
            rate = known_rate or self._time_base.nominal_rate or 0.0
            epoch = float(times[0]) if self._time_base.is_unix_time else None
            self._builder = BlockBuilder(self._template, rate, epoch, 0)
        if self._indexer:
            is_usable = fit_count >= LIVE_WINDOW_ROWS
            # The last rows that fit may already belong to the next rate.
            unchecked_count = max(fit_count - _MIN_SEGMENT_ROWS, min(fit_count, _MIN_SEGMENT_ROWS))
            self._set_grid(grid if grid and is_usable else self._indexer.grid, unchecked_count)
        self._needs_grid = False
        return True

    def _is_same_rate(self, grid: Grid, row_count: int) -> bool:
        """Return whether `grid`, estimated from `row_count` rows, continues the open stream."""
        if self._time_base.rate or row_count < LIVE_WINDOW_ROWS:
            return True
        max_change = _MAX_UNIX_RATE_CHANGE if self._time_base.is_unix_time else _MAX_RATE_CHANGE
        change = abs(grid.interval / self._stream_interval - 1)
        return change <= max_change + 2 * min(grid.relative_error, 0.1)

    def _set_grid(self, grid: Grid, unchecked_row_count: int) -> None:
        if self._indexer and self._builder:
            self._indexer.set_grid(grid, unchecked_row_count)
            if not self._template.holds_values:
                self._builder.max_hold = grid.max_hold

    def _start_stream(self, grid: Grid, times: Floats, items: Items) -> None:
        template, time_base = self._template, self._time_base
        if self._builder:
            items.append(StreamStateChange(template.stream, ConnectionState.ENDED, self.end_index))
        rate, nominal_rate = grid.round_rate(), time_base.nominal_rate
        if nominal_rate and _is_rate_consistent(nominal_rate, grid, len(times)):
            rate = nominal_rate
        rate, self._stream_interval = time_base.rate or rate, 1 / rate
        self._start_time, self._earlier_dropped_count = (
            find_start_time(times, grid),
            self.dropped_count,
        )
        if time_base.is_unix_time:
            self._builder = BlockBuilder(template, rate, self._start_time, 0)
        else:
            # Without an epoch, only the index can keep stream times equal to the timestamps.
            self._origin = self._start_time if self._origin is None else self._origin
            start_index = math.floor((self._start_time - self._origin) / grid.interval + 0.01)
            self._builder = BlockBuilder(template, rate, None, max(start_index, 0))
        self._indexer = Indexer(grid, rate, template.live, time_base.is_unix_time)
        self._history, self._history_count = [] if template.live else None, 0
        self._needs_grid = False

    def _emit_rows(self, times: Floats, samples: Floats, is_flush: bool, items: Items) -> int:
        """Append the blocks of the rows that can be decided to `items`, and return their number."""
        indexer, builder = self._indexer, self._builder
        assert builder
        if indexer is None:  # the timestamps never increase
            items.append(builder.build_block(samples, 0.0))
            return len(times)
        previous = samples[0] if builder.last_row is None else builder.last_row
        count, results, epoch, self._needs_grid = indexer.assign_indices(
            times - self._start_time, samples, previous, is_flush
        )
        if results is None and count:
            items.append(builder.build_block(samples[:count], epoch))
        elif results is not None and results.size:
            items += builder.build_blocks(samples, results)
            if indexer.backward_step and not self._has_warned:
                self._has_warned = True
                duration = format_duration(indexer.backward_step - indexer.grid.interval)
                log.warning(
                    "%s: the clock steps back %s; reading continues",
                    self._template.stream,
                    duration,
                )
        if self._history is not None and count:
            self._history.append((times[:count].copy(), samples[:count].copy()))
            passed_count = bisect_right(_REFINEMENT_ROWS, self._history_count)
            self._history_count += count
            self._is_refinement_due = (
                bisect_right(_REFINEMENT_ROWS, self._history_count) > passed_count
            )
        return count

    def _refine_grid(self) -> None:
        """Replace a live grid, which came from few rows, by the estimate from all rows so far."""
        self._is_refinement_due = False
        if not (self._history and self._indexer):
            return
        times, samples = _concatenate_rows(self._history)
        if len(times) >= _REFINEMENT_ROWS[-1]:
            self._history = None
        grid = estimate_grid(times, samples)
        if grid is None:
            return
        if abs(grid.interval / self._indexer.grid.interval - 1) < 2 * _MAX_LIVE_RATE_ERROR:
            known_rate = self._time_base.rate
            self._set_grid(replace(grid, interval=1 / known_rate) if known_rate else grid, 0)
