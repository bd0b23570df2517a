"""Finds the columns of a table that are sampled together."""

import numpy as np

from eefstream.arrays import Array, Floats

_MIN_VALUE_COUNT = 3  # fewer values give no rate
_MIN_OVERLAP = 0.6  # a column at half the rate has 0.5


def _compute_overlap(first_mask: Array, second_mask: Array) -> float:
    """Return the share of rows with both values among those with either, while both are active."""
    start = max(first_mask.argmax(), second_mask.argmax())
    end = len(first_mask) - max(first_mask[::-1].argmax(), second_mask[::-1].argmax())
    first_mask, second_mask = first_mask[start:end], second_mask[start:end]
    union_count = np.count_nonzero(first_mask | second_mask)
    return np.count_nonzero(first_mask & second_mask) / union_count if union_count else 1.0


def group_columns(samples: Floats) -> list[list[int]]:
    """Return the columns of `samples` (n, channels) by the rows they fill, fastest group first."""
    masks = np.ascontiguousarray(~np.isnan(samples).T)
    counts = masks.sum(axis=1)
    groups: list[list[int]] = []
    for column in np.argsort(-counts, kind="stable").tolist():
        for group in groups:
            if (
                counts[column] < _MIN_VALUE_COUNT
                or _compute_overlap(masks[group[0]], masks[column]) >= _MIN_OVERLAP
            ):
                group.append(column)
                break
        else:
            groups.append([column])
    return [sorted(group) for group in groups]
