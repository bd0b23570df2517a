"""Finds the columns of a long-format table that name each row's sensor."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from eefstream.arrays import Array, Floats
from eefstream.formats.tables.units import split_words

_KEY_NAME = re.compile(
    r"(sensor|tag|entity|device|channel|metric|measurement|variable|parameter|signal|series|topic|"
    r"node|station|site|location|machine|asset|field|key|mote|probe)(id|name|no)?|id|name"
)


def has_key_name(heading: str) -> bool:
    """Return whether `heading` is a usual name of a column that identifies sensors."""
    return bool(_KEY_NAME.fullmatch("".join(split_words(heading))))


def format_key(cell: object) -> str:
    """Return the sensor name in `cell`, with normalized whitespace."""
    # An integer column is read as floats where it has an empty cell.
    return f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split())


def group_rows(frame: pd.DataFrame, columns: Sequence[int]) -> Array:
    """Return a group number for each row of `frame`, equal where its `columns` are equal."""
    groups = np.zeros(len(frame), np.int64)
    for column in columns:
        codes, labels = pd.factorize(frame.iloc[:, column], use_na_sentinel=False)
        name_codes = pd.factorize(pd.Series([format_key(label) for label in labels]))[0]
        groups = pd.factorize(groups * len(labels) + name_codes[codes])[0]
    return groups


def _get_group_steps(values: Floats, groups: Array) -> Floats:
    """Return the differences between successive `values` of the same group."""
    order = np.argsort(groups, kind="stable")
    return np.diff(values[order])[np.diff(groups[order]) == 0]


def _can_resolve_time_order(times: Floats, groups: Array) -> bool:
    """Return whether `groups` remove the repeated times, or the steps back to earlier times."""
    steps, group_steps = np.diff(times), _get_group_steps(times, groups)
    if len(group_steps) < len(steps) / 2:
        return False
    repeat_count, fall_count = np.count_nonzero(steps == 0), np.count_nonzero(steps < 0)
    has_repeats = repeat_count > len(steps) / 10
    resolves_repeats = has_repeats and 10 * np.count_nonzero(group_steps == 0) <= repeat_count
    is_key_change = np.diff(groups) != 0
    # One clock step that coincides with a change of a status column does not make it a key.
    restarts_at_changes = fall_count and 3 * fall_count >= np.count_nonzero(is_key_change)
    resolves_falls = restarts_at_changes and 2 * np.count_nonzero(group_steps < 0) <= fall_count
    return bool(resolves_repeats or resolves_falls)


def _can_separate_levels(values: Floats, groups: Array) -> bool:
    """Return whether successive `values` differ far less within `groups` than overall."""
    steps, group_steps = np.abs(np.diff(values)), np.abs(_get_group_steps(values, groups))
    is_interleaved = np.mean(np.diff(groups) != 0) > 0.6
    return bool(is_interleaved and np.nansum(group_steps) < 0.2 * np.nansum(steps))


def find_key_columns(
    frame: pd.DataFrame, candidates: Sequence[int], times: Floats | None, values: Floats
) -> list[int]:
    """Return those of the `candidates`, column indices of `frame`, that identify the sensor.

    `times` (n,) and `values` (n,) are the rows' times, if they have any, and their first signal.
    """
    counts = {column: frame.iloc[:, column].nunique() for column in candidates}
    candidates = [column for column in candidates if 0 < counts[column] <= len(frame) / 2]
    named = [column for column in candidates if has_key_name(frame.columns[column])]
    text_keys = [column for column in named if frame.dtypes.iloc[column].kind == "O"]
    varying = [column for column in candidates if counts[column] > 1]

    def is_key(columns: list[int]) -> bool:
        groups = group_rows(frame, columns)
        is_ordered = times is not None and _can_resolve_time_order(times, groups)
        return is_ordered or _can_separate_levels(values, groups)

    if not varying or (text_keys and is_key(text_keys)):
        return text_keys
    keys = sorted({*text_keys, *varying})
    if not is_key(keys):
        return next(([*text_keys, c] for c in varying if is_key([*text_keys, c])), text_keys)
    # Columns such as a status or a unit are not needed to tell the sensors apart.
    for column in sorted(set(keys) - set(text_keys), key=lambda c: (c in named, -c)):
        if is_key(remaining := [key for key in keys if key != column]):
            keys = remaining
    return keys
