"""Classifies the text of a cell by its shape. pandas converts it to a value."""

import re
from collections.abc import Collection
from enum import IntEnum

from eefstream.formats.tables.units import is_unit


class CellKind(IntEnum):
    """The content of a cell. The order matters: kinds from NUMBER on have a value."""

    ABSENT = 0  # the row has fewer cells
    EMPTY = 1
    MISSING = 2  # NaN, null, #DIV/0! and similar
    TEXT = 3
    NUMBER = 4
    DATE = 5
    TIME_OF_DAY = 6


def _build_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u00a0\u202f]\d{{3}})+)"
    return re.compile(
        rf"[-+\u2212]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    )


NUMBER_BY_DECIMAL = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
MISSING_WORD = re.compile(r"(?i)[-+]?(nan|inf|infinity)|n/?a|null|none|nat|-+|#[a-z/0]+[!?]|#n/a")
ZONE_SUFFIX = (
    r"(?:UTC|GMT)? ?[-+]\d\d?(?::?\d\d)?(?: [A-Z]{3,5})?|[Zz]|(?![AP]M)[A-Z]{2,5}"
    r"|[A-Z][a-z]+/[\w/]+"
)
_TIME = r"(?P<time>\d+:\d\d?(?::\d\d?)?(?:[.,:]\d+)?(?: ?[AaPp][Mm])?)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"(?P<weekday>(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(?P<date>(?:\d{{4}}|\d\d?)(?P<mark>[-/.])\d\d?(?P=mark)(?:\d{{4}}|\d\d?)"
    rf"|\d{{1,4}}[-/. ]{_MONTH}[-/., ]+\d{{1,4}}|{_MONTH}[-/. ]+\d\d?[-/., ]+\d{{2,4}}"
    r"|\d{8}(?=T))"
    rf"(?:(?P<joiner>[T_ ,-]+)(?:{_TIME}|(?P<compact_time>\d{{6}}))(?: ?(?P<zone>{ZONE_SUFFIX}))?)?"
)
TIME_OF_DAY = re.compile(rf"{_TIME}(?: ?(?P<zone>{ZONE_SUFFIX}))?")


def split_unit_suffix(text: str) -> tuple[str, str]:
    """Split a cell such as "20.1 °C" into its number and its unit, which is "" if it has none."""
    match = re.fullmatch(r"([-+\u2212]?[\d.,]*\d)\s?([^\d\s.,(\[].{0,14})", text)
    return (match[1], match[2]) if match and is_unit(match[2]) else (text, "")


def classify_cell(text: str, missing: Collection[str] = ()) -> CellKind:
    """Return the kind of the stripped cell `text`. `missing` holds the values of --missing."""
    if not text:
        return CellKind.EMPTY
    if NUMBER_BY_DECIMAL["."].fullmatch(text) or NUMBER_BY_DECIMAL[","].fullmatch(text):
        return CellKind.NUMBER
    if text in missing or MISSING_WORD.fullmatch(text):
        return CellKind.MISSING
    if DATE.fullmatch(text):
        return CellKind.DATE
    if TIME_OF_DAY.fullmatch(text):
        return CellKind.TIME_OF_DAY
    return CellKind.NUMBER if split_unit_suffix(text)[1] else CellKind.TEXT
