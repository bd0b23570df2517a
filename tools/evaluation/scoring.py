"""Scores that compare a detector's output with labels. They do not depend on the detector."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

NAB_FALSE_ALARM_WEIGHT = 0.11  # of the standard profile


class FlagScores(NamedTuple):
    f1: float
    healthy_flagged_share: float


def match_times(found_times, expected_times, tolerance):
    """Return whether each of `expected_times` has one of `found_times` within `tolerance`."""
    candidates = np.append(found_times, np.inf)
    return np.array([np.abs(candidates - t).min() <= tolerance for t in expected_times], bool)


def count_overlapped_spans(spans, detections):
    return sum(any(d.start < end and start < d.end for d in detections) for start, end in spans)


def count_nab_probation_rows(row_count: int) -> int:
    """Return the number of leading rows that NAB does not score."""
    return min(int(0.15 * row_count), 750)


def _compute_nab_sigmoid(position: float) -> float:
    return -1.0 if position > 3 else 2 / (1 + np.exp(5 * position)) - 1


def score_nab_series(alarm_rows, windows, row_count: int) -> float:
    """Return the raw score of one series in NAB's standard profile.

    `windows` holds the (first, last) row of each anomaly window, inclusive and in order.
    """
    rows = np.unique(alarm_rows)
    rows = rows[rows >= count_nab_probation_rows(row_count)]
    is_outside = np.ones(len(rows), bool)
    score = 0.0
    for first, last in windows:
        is_inside = (first <= rows) & (rows <= last)
        is_outside &= ~is_inside
        if is_inside.any():
            position = -(last - rows[is_inside][0] + 1) / (last - first + 1)
            score += _compute_nab_sigmoid(position) / _compute_nab_sigmoid(-1)
        else:
            score -= 1
    for row in rows[is_outside]:
        positions = [(row - last) / (last - first) for first, last in windows if last < row]
        position = positions[-1] if positions else np.inf
        score += NAB_FALSE_ALARM_WEIGHT * _compute_nab_sigmoid(position)
    return score


def normalise_nab_score(raw_score: float, window_count: int) -> float:
    """Scale a sum of raw scores so that no alarms give 0 and a perfect detector gives 100."""
    return 100 * (raw_score + window_count) / (2 * window_count)


def score_flags(is_flagged, is_faulty) -> FlagScores:
    """Score two boolean arrays over the same rows, as SKAB's outlier problem does."""
    true_positive_count = np.sum(is_flagged & is_faulty)
    f1 = 2 * true_positive_count / (is_flagged.sum() + is_faulty.sum())
    return FlagScores(f1, is_flagged[~is_faulty].mean())


def _split_segments(change_points, length: int) -> list[tuple[int, int]]:
    interior_points = {round(point) for point in change_points if 0 < point < length}
    return list(pairwise(sorted({0, length} | interior_points)))


def compute_covering(expected_points, found_points, length: int) -> float:
    """Return the length-weighted best Jaccard index of each true segment with a found one."""
    found_starts, found_ends = np.transpose(_split_segments(found_points, length))
    covering = 0.0
    for start, end in _split_segments(expected_points, length):
        overlaps = np.maximum(np.minimum(end, found_ends) - np.maximum(start, found_starts), 0)
        unions = (end - start) + (found_ends - found_starts) - overlaps
        covering += (end - start) / length * np.max(overlaps / unions)
    return covering
