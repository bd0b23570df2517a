"""Detects a text table's separator and decimal mark."""

import csv
import re
from collections.abc import Sequence
from itertools import islice, pairwise

from eefstream.errors import InputError, check_input
from eefstream.formats.tables.cells import (
    MISSING_WORD,
    NUMBER_BY_DECIMAL,
    CellKind,
    classify_cell,
    split_unit_suffix,
)
from eefstream.setting_groups import InputSettings

WHITESPACE, NO_SEPARATOR = " ", "\x1f"
_SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": WHITESPACE, "none": NO_SEPARATOR}
_PROBED_LINES, _PROBED_CHARACTERS = 25, 1000
# A cell of a row that was split at the wrong separator.
_MISSPLIT_CELL = re.compile(
    r"^[-+\d.:/ eET]*\d[,;\t|]|[,;\t|] ?[-+.]?\d[-+\d.eE]*$|^[-+\d.]+(\s+[-+\d.]+)+$"
)
_COMMENT_PREFIX = re.compile(r"[#%*]+ ?|// ?|;+ ?(?=[^\W\d])")


def strip_comment_prefix(line: str, separator: str) -> str:
    """Return `line` without its comment prefix. A cell such as #DIV/0! is not a comment."""
    prefix = _COMMENT_PREFIX.match(line)
    if not prefix or line[0] == separator or MISSING_WORD.fullmatch(line.split(separator)[0]):
        return line
    return line[prefix.end() :]


def split_line(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`, split at `separator`."""
    if separator == WHITESPACE:
        line = re.sub(r"\s+(?=[(\[])", "", line.strip()).replace("\t", " ")
    if '"' not in line:
        cells = line.split(None if separator == WHITESPACE else separator)
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _has_value(cells: Sequence[str]) -> bool:
    return any(classify_cell(cell) >= CellKind.NUMBER for cell in cells)


def _is_split_by(line: str, separator: str) -> bool:
    """Return whether `separator` splits `line` into several cells, and no number is cut."""
    cells = split_line(line, separator)
    is_missplit = any(
        _MISSPLIT_CELL.search(cell) and classify_cell(cell) == CellKind.TEXT
        for cell in cells
        if f'"{cell}"' not in line
    )
    return len(cells) > 1 and _has_value(cells) and not is_missplit


def _is_one_column(lines: Sequence[str]) -> bool:
    """Distinguish decimals such as 3,14 from two integer columns."""
    rows = [row for row, line in enumerate(lines) if re.fullmatch(r"[-+]?\d+,\d+", line)]
    if headings := [line for line in lines[: rows[0]] if re.search(r"[^\W\d]", line)]:
        return len(split_line(headings[-1], ",")) == 1
    if any(re.search(r"^-0,|,0\d", lines[row]) for row in rows):
        return True
    first_cells = [int(lines[row].partition(",")[0]) for row in rows]
    check_input(
        len(rows) > 2 and all(earlier < later for earlier, later in pairwise(first_cells)),
        f"{lines[rows[0]]!r:.40} may be one number or two: "
        "give --separator , for two columns or --decimal , for one",
    )
    return False


def detect_separator(lines: Sequence[str], settings: InputSettings) -> str:
    """Return the separator of `settings`, or else the one that splits the last of `lines`."""
    if settings.separator is not None:
        separator = _SEPARATORS.get(settings.separator, settings.separator.replace("\\t", "\t"))
        check_input(
            len(separator.encode()) == 1 and separator not in '"\r\n',
            f"separator must be one character, tab, space or none, got {settings.separator!r}",
        )
        return separator
    value_lines = (
        line
        for line in (line[:_PROBED_CHARACTERS] for line in reversed(lines))
        if strip_comment_prefix(line, ";") == line
        and any(_has_value(split_line(line, mark)) for mark in _SEPARATORS.values())
    )
    probes = list(islice(value_lines, _PROBED_LINES))
    check_input(probes, "it has no rows of numbers")
    counts = {mark: sum(_is_split_by(line, mark) for line in probes) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    if best == "," and counts[best] and all(re.fullmatch(r"[-+]?\d+(,\d+)?", p) for p in probes):
        return NO_SEPARATOR if settings.decimal == "," or _is_one_column(lines) else ","
    # Text cells contain spaces, so whitespace separates only where nothing else does.
    if 2 * counts[best] >= len(probes):
        return best
    spaced_count = sum(
        _is_split_by(line, WHITESPACE) and not split_unit_suffix(line.strip())[1] for line in probes
    )
    if 2 * spaced_count >= len(probes):
        return WHITESPACE
    return (
        best if counts[best] > sum(_has_value([line.strip()]) for line in probes) else NO_SEPARATOR
    )


def detect_decimal_mark(cells: Sequence[str], option: str | None) -> str:
    """Return `option`, or else the decimal mark with which more of `cells` are numbers."""
    check_input(option in (None, ".", ","), f"decimal must be . or , (got {option!r})")
    if option or not any("," in cell for cell in cells):
        return option or "."
    numbers = [split_unit_suffix(cell)[0] for cell in cells]
    point_numbers, comma_numbers = (
        list(filter(NUMBER_BY_DECIMAL[mark].fullmatch, numbers)) for mark in ".,"
    )
    # 1,234 is ambiguous. So is 1.234, but the point is the default decimal mark.
    example = next((number for number in point_numbers if "," in number), None)
    if example and len(point_numbers) == len(comma_numbers):
        raise InputError(
            f"the comma in {example} may be a thousands separator: give --decimal , or ."
        )
    return "," if len(comma_numbers) > len(point_numbers) else "."
