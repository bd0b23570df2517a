"""Runs the kernel on one grid, and keeps its state between calls."""

from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.transforms.regrid import kernel
from eefstream.transforms.regrid.estimation import Grid

_FILE_LOOKAHEAD_ROWS, _LIVE_LOOKAHEAD_ROWS = 8, 2
_MAX_GAP_RUN = 12  # more consecutive rows that each follow a gap suggest a lower rate
_MAX_GAP_SAMPLES = 2.0**48
_MAX_UNIX_GAP_SECONDS = 366 * 86400.0  # a longer jump is a clock that was set
_MIN_EPOCH_TOLERANCE_SECONDS = 1e-3
_WORKSPACE_ROWS = 16  # a call with no more rows than this allocates no arrays
_MAX_FIRST_STEP = 1e4  # intervals; after a longer step the first timestamp is an outlier


class Assignment(NamedTuple):
    """The result of `Indexer.assign_indices`."""

    consumed_count: int
    results: Array | None
    """One `kernel.INDEXED_ROW` for each kept row, valid until the next call.

    None if the consumed rows simply take the next indices, at `epoch`.
    """
    epoch: float
    is_misfit: bool
    """The rows after the consumed ones do not fit the grid."""


def find_start_time(times: Floats, grid: Grid) -> float:
    """Return the time of the first of `times`, which is extrapolated if it is an outlier."""
    steps = np.abs(np.diff(times[:3])) / grid.interval
    is_outlier = len(steps) == 2 and steps[1] < _MAX_FIRST_STEP < steps[0]
    return float(times[1] - grid.interval if is_outlier else times[0])


def _allocate_workspace(row_count: int) -> tuple[Array, Array]:
    """Return the kernel's `order` and `results` for up to `row_count` rows."""
    return np.empty(row_count, np.int64), np.empty(row_count, kernel.INDEXED_ROW)


class Indexer:
    """Assigns indices on `grid` from time 0, for a stream that is labelled with `rate` Hz."""

    def __init__(self, grid: Grid, rate: float, is_live: bool, is_unix_time: bool) -> None:
        self._states = np.zeros(2, kernel.CLOCK_STATE)
        self._workspace = _allocate_workspace(_WORKSPACE_ROWS)
        self._configs = np.zeros(1, kernel.GRID_CONFIG)
        config = self._configs[0]
        config["rate"] = rate
        config["lookahead_rows"] = _LIVE_LOOKAHEAD_ROWS if is_live else _FILE_LOOKAHEAD_ROWS
        config["max_gap"] = _MAX_GAP_SAMPLES
        if is_unix_time:
            config["max_gap"] = min(_MAX_GAP_SAMPLES, _MAX_UNIX_GAP_SECONDS / grid.interval)
        self.set_grid(grid, 0)

    @property
    def dropped_count(self) -> int:
        """The number of readings that were resent or arrived too late."""
        return int(self._states[0]["dropped_count"])

    @property
    def backward_step(self) -> float:
        """The largest backward step of the clock so far, in seconds."""
        return float(self._states[0]["backward_step"])

    def set_grid(self, grid: Grid, unchecked_row_count: int) -> None:
        """Continue on `grid`, and report no misfit in the next `unchecked_row_count` rows."""
        self.grid, config, state = grid, self._configs[0], self._states[0]
        config["interval"] = state["tracked_interval"] = grid.interval
        config["jitter"] = grid.jitter
        config["max_rate_error"] = 0.03 * min(grid.jitter, 1.0) + 3 * grid.relative_error
        config["max_gap_run"] = 0 if grid.max_hold else _MAX_GAP_RUN
        config["epoch_tolerance"] = max(grid.jitter * grid.interval, _MIN_EPOCH_TOLERANCE_SECONDS)
        state["misfit_score"] = state["gap_run"] = 0
        state["unchecked_rows"] = unchecked_row_count

    def assign_indices(
        self, times: Floats, samples: Floats, previous: Floats, is_flush: bool
    ) -> Assignment:
        """Process `samples` (n, channels) at `times` (n,), after the row `previous` (channels,)."""
        is_short = len(times) <= _WORKSPACE_ROWS
        order, results = self._workspace if is_short else _allocate_workspace(len(times))
        consumed_count, result_count, epoch, is_contiguous, is_misfit = kernel.assign_indices(
            times, samples, previous, self._configs, self._states, order, results, is_flush
        )
        kept_rows = None if is_contiguous else results[:result_count]
        return Assignment(consumed_count, kept_rows, epoch, is_misfit)
