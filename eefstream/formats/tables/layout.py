"""Finds the first data row, the column names and the units, in rows of text or of a sheet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.formats.tables.cells import CellKind, classify_cell
from eefstream.formats.tables.units import has_time_name, is_unit
from eefstream.framing.geometry import MAX_CHANNELS

SAMPLED_ROWS = 2000  # in which the header must end
_MAX_COLUMNS, _MAX_SAMPLED_CELLS = MAX_CHANNELS + 64, 200_000
_MIN_DATA_RUN = 24  # consecutive value rows that cannot be part of a header
_NAMES_LABEL = re.compile(r"(?i)(?:headers?|columns?|fields|names|labels)\s*(?:[:=]\s*|$)")


@dataclass
class Layout:
    """The index of the first data row, and each column's name and unit ("" if it has none)."""

    start: int
    names: list[str]
    units: list[str]
    value_columns: list[int]
    number_columns: list[int]
    has_row_labels: bool
    """The first cell of a data row is usually text."""


def _classify_rows(rows: Sequence[Sequence[str]], missing: Collection[str]) -> Array:
    """Return the `CellKind` of each cell, shaped (columns, rows)."""
    column_count = max(map(len, rows), default=0)
    check_input(
        column_count <= _MAX_COLUMNS,
        f"it has {column_count:,} columns: the limit is {MAX_CHANNELS:,}",
    )
    kinds = np.zeros((column_count, len(rows)), np.uint8)
    cell_count = 0
    for row, cells in enumerate(rows):
        kinds[: len(cells), row] = [classify_cell(cell, missing) for cell in cells]
        cell_count += len(cells)
        if cell_count > _MAX_SAMPLED_CELLS:
            return kinds[:, : row + 1]
    return kinds


def _has_words(cells: Sequence[str]) -> bool:
    """Return False for a blank row, and for a rule such as "-----"."""
    return any(map(str.isalnum, "".join(cells)))


def _find_value_runs(has_values: Array, is_content: Array) -> list[Array]:
    """Return the runs of rows with values. Only content rows can end a run."""
    rows = np.flatnonzero(is_content)
    parts = np.split(rows, np.flatnonzero(np.diff(has_values[rows])) + 1)
    return [part for part in parts if len(part) and has_values[part[0]]]


def find_layout(
    rows: Sequence[Sequence[str]],
    missing: Collection[str],
    comment_rows: Collection[int] = (),
    is_space_separated: bool = False,
) -> Layout:
    """Return the layout of a table whose first `rows` of stripped cells are given.

    `missing` holds the values of --missing. `comment_rows` are the indices of rows that had a
    comment prefix. If `is_space_separated`, a heading or a date can span two cells.
    """
    kinds = _classify_rows(rows, missing)
    is_value, is_text = kinds >= CellKind.NUMBER, kinds == CellKind.TEXT
    is_reading = is_value | (kinds == CellKind.MISSING)
    is_content = np.array(
        [row not in comment_rows and _has_words(rows[row]) for row in range(kinds.shape[1])],
        bool,
    )
    runs = _find_value_runs(np.asarray(is_value.any(axis=0)), is_content)
    check_input(runs, "it has no rows of numbers")
    main_run = max(runs, key=lambda run: (np.count_nonzero(~is_text[0, run]), len(run)))
    # Text among numbers is a failed reading. A metadata column has few values.
    min_shares = np.where(is_text[:, main_run].mean(axis=1) > 0.8, 0.5, 0.1)
    shares = is_reading[:, main_run].mean(axis=1)
    value_columns = np.flatnonzero(shares >= min_shares).tolist() or [int(shares.argmax())]

    has_row_labels = bool(is_text[0, main_run].mean() > 0.5)
    is_short = kinds[value_columns[-1]] == CellKind.ABSENT
    is_complete = ~(is_text[value_columns].any(axis=0) | is_short)
    if not has_row_labels:
        is_complete &= ~is_text[0]
    runs = _find_value_runs(is_reading[value_columns].any(axis=0), is_content)
    first_run = next(
        run
        for run in runs
        if run[-1] >= main_run[len(main_run) // 2]
        or len(run) >= _MIN_DATA_RUN
        or (len(run) > 1 and is_complete[run].all())
        or run is runs[-1]
    )
    start = int(first_run[(is_text[value_columns[0]] | is_short)[first_run].argmin()])

    data_rows = main_run[main_run >= start] if main_run[-1] >= start else first_run
    width = int(np.median((kinds[:, data_rows] > CellKind.ABSENT).sum(axis=0)))
    has_row_numbers = all(rows[row][0].isdigit() for row in data_rows)
    header_rows = [row for row in range(start) if _has_words(rows[row])][-4:]
    headers = [
        _align_header(
            list(rows[row]), width, row in comment_rows, is_space_separated, has_row_numbers
        )
        for row in header_rows
    ]
    column_count = int((kinds[:, start:] > CellKind.ABSENT).sum(axis=0).max())
    names, units = _choose_names_and_units(headers, value_columns)
    column_count = max(column_count, len(names))
    return Layout(
        start,
        names + [""] * (column_count - len(names)),
        (units + [""] * column_count)[:column_count],
        value_columns,
        [c for c in value_columns if (kinds[c, data_rows] == CellKind.NUMBER).any()],
        has_row_labels,
    )


def _align_header(
    cells: list[str], width: int, is_comment: bool, is_space_separated: bool, has_row_numbers: bool
) -> list[str]:
    """Return header `cells` shifted over the `width` data columns, or [] if they are a title."""
    if label := _NAMES_LABEL.match(cells[0]):
        if rest := cells[0][label.end() :]:
            cells = [rest, *cells[1:]]
        elif len(cells) > width:
            cells = cells[1:]
    if len(cells) == width - 1 and (is_space_separated or (has_row_numbers and width > 2)):
        return ["", *cells]  # row numbers, or the date before a time of day, have no name
    if len(cells) <= width or not cells[width]:
        return cells
    if is_space_separated:
        return []
    if is_comment and len(cells) == width + 1:
        # A leading label and a trailing empty column look alike, so only a time name can tell.
        if has_time_name(cells[0]):
            return cells
        return cells[1:] if has_time_name(cells[1]) else []
    return cells


def _choose_names_and_units(
    headers: list[list[str]], value_columns: list[int]
) -> tuple[list[str], list[str]]:
    """Return the last of `headers`, or the one above a row of units, and the units."""
    rows = [cells for cells in headers if len(cells) > value_columns[-1]]
    for names, units in pairwise(rows):
        name_cells, unit_cells = ([row[c] for c in value_columns] for row in (names, units))
        if not all(name_cells[1:] or name_cells):
            continue
        unit_count = sum(map(is_unit, unit_cells))
        has_known_units = unit_count and 2 * unit_count >= sum(map(bool, unit_cells))
        # Unknown units are below a row that names the time column, and do not name it again.
        is_below_names = (
            units is rows[-1]
            and has_time_name(name_cells[0])
            and not has_time_name(unit_cells[0])
            and all(classify_cell(cell) == CellKind.TEXT for cell in name_cells)
            and len(name_cells) > 1
        )
        if has_known_units or is_below_names:
            return names, [unit.strip("()[]") for unit in units]
    is_title = not rows or not rows[-1][value_columns[-1]]
    return [] if is_title else rows[-1], []
