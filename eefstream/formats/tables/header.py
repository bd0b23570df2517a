"""Finds the sample rate and the start time that the rows above a table state."""

import math
import re
from collections.abc import Sequence

from eefstream.formats.tables.cells import DATE, TIME_OF_DAY
from eefstream.formats.tables.units import find_time_unit

_RATE_KEY = re.compile(
    r"(?<![a-z])(?:(?P<rate>sampl\w*[ _-]*(?:rate|freq[a-z]*)|^\W*rate|fs|odr|(?:data|scan) ?rate)"
    r"|delta[ _]?[xt]|[xh]?[ _]?increment"
    r"|(?:sampl|log|time|epoch)\w*[ _-]*(?:interval|period|step)|^\W*interval|dt)(?![a-z])",
    re.IGNORECASE,
)
_QUANTITY = r"(?<![\w.])(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_SI_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "m": 1e-3}
_START_KEY = re.compile(r"(?i)^\W*start[ _]?(?:date|time)\W+(.*)")


def find_header_rate(rows: Sequence[Sequence[str]], decimal: str) -> tuple[float, str] | None:
    """Return the rate in Hz that the header `rows` state, and its label, or None.

    `decimal` is the table's decimal mark.
    """
    for cells, next_cells in zip(rows, [*rows[1:], []], strict=False):
        for column, cell in enumerate(cells[:64]):
            if not (key := _RATE_KEY.search(cell[:200])):
                continue
            # The value is in the same cell, in the next two, or below.
            for neighbours in (cells[column + 1 : column + 3], next_cells[column : column + 1]):
                text = " ".join([cell[key.end() :], *neighbours])
                if rate := _parse_rate(text[:200], bool(key["rate"]), decimal):
                    return rate, key[0].strip()
    return None


def _parse_rate(text: str, is_rate: bool, decimal: str) -> float | None:
    if clock := re.match(r"\D{0,24}(\d+):(\d\d):(\d\d(?:\.\d+)?)", text):
        interval = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
        return 1 / interval if interval else None
    text = re.sub(r"(?<=\d),(?=\d)", "." if decimal == "," else "", text)
    match = re.search(rf"^[^\d]{{0,24}}?{_QUANTITY}\s*(\S*)", text, re.IGNORECASE)
    if not match or not 0 < (value := float(match[1])) < math.inf:
        return None
    context = f"{text[: match.start(1)]} {match[2]}"
    hertz = re.search(r"(?<![a-zA-Z])([kKMGm]?)(?i:hz|sa?/s|sps)", context)
    seconds = find_time_unit(context)
    if hertz or (is_rate and not seconds):
        return value * _SI_PREFIXES[hertz[1] if hertz else ""]
    return 1 / (value * (seconds or 1.0))


def find_header_start(rows: Sequence[Sequence[str]]) -> str | None:
    """Return the date and time after "Start Date" and "Start Time" in `rows`, or None."""
    values = [key[1].strip() for cells in rows if (key := _START_KEY.match(" ".join(cells)))]
    dates, times = (list(filter(pattern.fullmatch, values)) for pattern in (DATE, TIME_OF_DAY))
    start = DATE.fullmatch(" ".join(dates[:1] + times[:1]))
    return start[0] if start and start["time"] else None
