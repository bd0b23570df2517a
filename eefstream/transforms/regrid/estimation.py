"""Estimates the sample grid of a window of stamped rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from eefstream.arrays import Array, Floats

MIN_JITTER = 0.1  # sample intervals
_MAX_BATCH_ROWS = 64  # rows that a buffer delivers together
_MAX_BATCH_SECONDS = 2.0  # evenly spaced rows with longer pauses between them are bursts
_MAX_COUNTED_GAP = 8  # the length of a longer gap is too uncertain for the fit
MAX_HOLD_SAMPLES = 2**16


@dataclass(frozen=True, slots=True)
class Grid:
    """A sample `interval` in seconds, and its `relative_error`."""

    interval: float
    relative_error: float
    jitter: float
    """The largest distance of a timestamp from its grid point, in intervals."""
    max_hold: int = 0
    """For a report-on-change sensor, the longest gap that repeats the last value, in samples."""

    def round_rate(self) -> float:
        """Return the rate in Hz. It or its interval has the fewest digits that the error allows."""
        for digits in range(1, 10):
            rates = (
                float(f"{1 / self.interval:.{digits}g}"),
                1 / float(f"{self.interval:.{digits}g}"),
            )
            rate = min(rates, key=lambda rate: abs(rate * self.interval - 1))
            if abs(rate * self.interval - 1) <= min(self.relative_error, 0.05):
                return rate
        return 1 / self.interval


def _find_base_step(steps: Floats) -> float:
    """Return the typical step between adjacent samples, even if most `steps` (> 0) span a gap."""
    median, shortest = np.quantile(steps, [0.5, 0.05], method="lower")
    shortest = np.median(steps[(steps >= shortest) & (steps < 1.4 * shortest)])
    multiples = np.rint(steps / shortest)
    is_on_grid = np.abs(steps / shortest - multiples) < 0.2
    counts = np.unique(multiples, return_counts=True)[1]
    is_base = is_on_grid.mean() > 0.9 and np.sum(multiples == 1) >= 0.7 * counts.max()
    return float(shortest if is_base else median)


def _find_batch_step(steps: Floats, base_step: float, spread: float) -> float | None:
    """Return the longest step that is no gap, if timestamps are rounded or rows are buffered.

    Both cause repeated timestamps or periodic long steps. Loss does not.
    """
    long_rows = np.flatnonzero(steps > max(1.5 * base_step, base_step + 5 * spread))
    zero_share = np.mean(steps == 0)
    if len(long_rows) >= 4:
        spacings, long_steps = np.diff(long_rows), steps[long_rows]
        spacing, long_step = np.median(spacings), np.median(long_steps)
        is_periodic = np.mean(np.abs(spacings - spacing) <= 1 + 0.3 * spacing) > 0.7
        if long_step < 2.25 * base_step:
            is_periodic &= len(long_rows) >= 8 and np.mean(long_steps < 2.5 * base_step) > 0.88
        else:
            is_burst = long_step > _MAX_BATCH_SECONDS and spread < 0.2 * base_step
            is_periodic &= np.mean(np.abs(long_steps / long_step - 1) < 0.3) > 0.7
            is_periodic &= 2 <= spacing <= _MAX_BATCH_ROWS and not is_burst
        if is_periodic and len(long_rows) * spacing > 0.6 * len(steps):
            return float(1.25 * np.quantile(long_steps, 0.8))
    if zero_share > 0.3:
        return max(1.5 * base_step, base_step + 5 * spread)
    return 2.5 * base_step if zero_share > 0.02 and np.sum(steps == 0) >= 4 else None


def _fit_interval(steps: Floats, counts: Floats, is_break: Array) -> float:
    """Return the least-squares slope of time over index, with an intercept after each break."""
    segment_ids = np.append(0, is_break.cumsum())
    indices, times = (np.append(0.0, np.where(is_break, 0, x).cumsum()) for x in (counts, steps))
    for values in (indices, times):
        values -= (np.bincount(segment_ids, values) / np.bincount(segment_ids))[segment_ids]
    return float(np.sum(indices * times)) / (float(np.sum(indices * indices)) or 1.0)


def _fit_grid(times: Floats) -> Grid | None:
    steps = np.diff(times)
    rising_rows = np.flatnonzero(steps > 0)
    if not len(rising_rows):
        return None
    base_step = _find_base_step(steps[rising_rows])
    deviations = np.abs(steps - base_step * np.maximum(np.rint(steps / base_step), 1))
    spread = 1.5 * float(np.median(deviations[rising_rows]))
    batch_step = _find_batch_step(steps, base_step, spread)
    if batch_step is None and np.mean(deviations > 0.35 * base_step) < 0.05:
        counts = np.rint(steps / base_step)
        is_break = (counts < 0) | (counts > _MAX_COUNTED_GAP)
        is_break |= deviations > max(0.4 * base_step, 4 * np.quantile(deviations, 0.98))
        is_break |= np.append(False, counts[:-1] < 0) | np.append(counts[1:] < 0, False)
    else:
        if 1 < len(rising_rows) < 0.7 * len(steps):
            # The first and last groups of equal timestamps are incomplete.
            steps = steps[rising_rows[0] + 1 : rising_rows[-1] + 1]
        counts = np.ones(len(steps))
        is_break = np.abs(steps) > (batch_step or max(1.5 * base_step, base_step + 5 * spread))
    if is_break.all():
        return Grid(base_step, 0.05, MIN_JITTER)
    total_count = max(float(counts[~is_break].sum()), 1.0)
    is_coarse = np.mean(steps == 0) > 0.3
    interval = steps[~is_break].sum() / total_count
    interval = interval if is_coarse else _fit_interval(steps, counts, is_break)
    interval = float(interval) if interval > 0 else base_step
    errors = np.abs(steps - interval * counts)[~is_break]
    noise = float(errors.max() if batch_step else np.quantile(errors, 0.98, method="lower"))
    noise = max(noise, 2 * math.ulp(float(np.median(np.abs(times)))))
    relative_error = 1.25 * noise * math.sqrt(2 * is_break.sum() + 1) / (interval * total_count)
    return Grid(interval, relative_error + 1e-6, max(MIN_JITTER, 1.25 * noise / interval))


def _compute_off_grid_share(times: Floats, grid: Grid) -> float:
    multiples = np.diff(times) / grid.interval
    return float(np.mean(np.abs(multiples - np.maximum(np.rint(multiples), 1)) > 0.1))


def _find_max_hold(times: Floats, samples: Floats, grid: Grid) -> int:
    """Return `Grid.max_hold`, which is 0 without evidence of report-on-change.

    If the smallest change is common, a periodic sensor would also repeat its value often.
    """
    changes = np.abs(np.diff(samples, axis=0)).sum(axis=1)
    gaps = np.diff(times) / grid.interval - 1
    is_gap, is_change = gaps > max(grid.jitter, 0.5), changes > 0
    if not (is_gap.any() and is_change.any()):
        return 0
    is_smallest = is_change & (changes < 1.5 * changes[is_change].min())
    smallest_count = int(is_smallest.sum())
    # A live sensor is judged from its first rows, as gaps in its warm-up would bias the background.
    min_smallest_count = min(16, max(4, 0.5 * len(changes)))
    min_gap_count = min(4, 0.25 * len(changes))
    has_evidence = (
        smallest_count >= max(min_smallest_count, 0.03 * len(changes))
        and is_gap.sum() >= max(min_gap_count, 0.1 * smallest_count)
        # A repeat after a gap can be a heartbeat.
        and np.sum(changes[~is_gap] == 0) <= 0.02 * smallest_count
        # A counter that lost rows changes by more across a gap.
        and is_smallest[is_gap].mean() >= 0.3 * is_smallest.mean()
    )
    max_hold = np.clip(10 * np.quantile(gaps[is_gap], 0.95, method="lower"), 64, MAX_HOLD_SAMPLES)
    return int(max_hold) if has_evidence else 0


def estimate_grid(times: Floats, samples: Floats) -> Grid | None:
    """Return the grid of `samples` (n, channels) at `times` (n,), or None if no time increases."""
    grid = _fit_grid(times)
    if grid is None:
        return None
    # Event rows and resent values carry no new reading, and can be off the grid.
    is_new = np.asarray(~np.isnan(samples).all(axis=1))
    is_new[1:] &= (samples[1:] != samples[:-1]).any(axis=1)
    if 0.4 < is_new.mean() < 1 and (filtered_grid := _fit_grid(times[is_new])):
        filtered_share = _compute_off_grid_share(times[is_new], filtered_grid)
        if filtered_share < 0.5 * _compute_off_grid_share(times, grid):
            grid = filtered_grid
    return replace(grid, max_hold=_find_max_hold(times, samples, grid))
