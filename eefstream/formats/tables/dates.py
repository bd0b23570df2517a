"""Converts columns of dates and times of day to seconds with pandas."""

import re
from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd

from eefstream.arrays import Floats
from eefstream.errors import InputError, check_input
from eefstream.formats.tables.cells import DATE, TIME_OF_DAY, ZONE_SUFFIX
from eefstream.formats.tables.numbers import get_texts
from eefstream.formats.timestamps import find_fixed_zone, parse_timezone

SECONDS_PER_DAY = 86400.0
DATE_ORDERS = ("dmy", "mdy", "ymd")
_MAX_FORMATS = 16  # per chunk
_SCORED_ROWS = 2000
_FOLD_STEP_SECONDS = 60  # a smaller backward step is jitter
_ZONED_TIME = rf"^(.*(?::\d+|T\d{{6}})(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?({ZONE_SUFFIX})$"


def to_seconds(times: pd.Series | pd.DatetimeIndex) -> Floats:
    """Return datetimes as seconds since 1970, or timedeltas as seconds. NaT becomes NaN."""
    array = np.asarray(times.values)
    origin = np.timedelta64(0, "s") if array.dtype.kind == "m" else np.datetime64(0, "s")
    return (array - origin) / np.timedelta64(1, "s")


def list_date_orders(date: re.Match[str]) -> tuple[str, ...]:
    """Return the field orders that the shape of `date`, a match of `DATE`, allows."""
    fields = re.findall(r"\d+|[A-Za-z]+", date["date"])
    if fields[0].isalpha():
        return ("mdy",)
    if len(fields[0]) > 2:
        return ("ymd",)
    orders = ("dmy",) if fields[1].isalpha() else ("dmy", "mdy")
    return orders if len(fields[2]) > 2 else (*orders, "ymd")


def _build_format(date: re.Match[str], order: str) -> str:
    """Return the strptime format of `date`, a match of `DATE`, with its fields in `order`."""
    roles = iter(order)

    def get_directive(field: re.Match[str]) -> str:
        role, length = next(roles), len(field[0])
        if field[0].isalpha():
            return "%b" if length == 3 else "%B"
        return "%Y%m%d" if length == 8 else "%Y" if length == 4 else f"%{role}"

    result = re.sub(r"[A-Za-z]+", lambda m: "%a" if len(m[0]) == 3 else "%A", date["weekday"] or "")
    result += re.sub(r"\d+|[A-Za-z]+", get_directive, date["date"]) + (date["joiner"] or "")
    if date["compact_time"]:
        return result + "%H%M%S"
    time = date["time"] or ""
    directives = iter(["%I" if time[-1:].isalpha() else "%H", "%M", "%S", "%f"])
    return result + re.sub(
        r"\d+|[A-Za-z]+", lambda m: next(directives) if m[0].isdigit() else "%p", time
    )


def parse_dates(column: pd.Series, orders: Sequence[str]) -> Floats:
    """Return the zoneless dates of `column` as seconds since 1970, NaN where one is invalid.

    `orders` are the field orders to try where a date's shape allows several.
    """
    if column.dtype.kind == "M":
        return to_seconds(column)
    first = DATE.fullmatch(str(column.iloc[0])) if len(column) else None
    is_text = isinstance(column.dtype, pd.StringDtype)
    if is_text and first and not first["zone"] and list_date_orders(first) == ("ymd",):
        # The usual case needs no cleaning of the cells, which takes as long as parsing them.
        first_format = _build_format(first, "ymd")
        seconds = to_seconds(
            pd.to_datetime(column, format=first_format, errors="coerce", cache=False)
        )
        if not np.isnan(seconds).any():
            return seconds
    seconds = np.full(len(column), np.nan)
    texts = get_texts(column.reset_index(drop=True))
    tried_formats: set[str] = set()
    # Each pass reads the cells that have the format of the first unread date.
    while len(tried_formats) < _MAX_FORMATS:
        formats = (
            _build_format(date, order)
            for text in texts.iloc[:_SCORED_ROWS]
            if (date := DATE.fullmatch(text)) and not date["zone"]
            for allowed in [list_date_orders(date)]
            for order in [order for order in orders if order in allowed] or allowed[:1]
        )
        date_format = next((f for f in formats if f not in tried_formats), None)
        if date_format is None:
            break
        tried_formats.add(date_format)
        parsed = to_seconds(pd.to_datetime(texts, format=date_format, errors="coerce", cache=False))
        seconds[texts.index] = parsed
        texts = texts[np.isnan(parsed)]
    day_ends = texts[texts.str.contains(r"[ T]24:00(?::00)?$")]
    if len(day_ends):
        midnights = day_ends.str.replace("24:00", "00:00")
        seconds[day_ends.index] = parse_dates(midnights, orders) + SECONDS_PER_DAY
    return seconds


def parse_times_of_day(column: pd.Series) -> Floats:
    """Return h:mm, h:mm:ss.f or m:ss.f, with optional AM or PM, as seconds, or NaN."""
    if column.dtype.kind == "m":
        return to_seconds(column)
    texts = column.astype(str).str.strip().str.upper()
    is_am, is_pm = (texts.str.endswith(suffix, na=False).to_numpy() for suffix in ("AM", "PM"))
    texts = texts.where(texts.str.contains(":", regex=False, na=False))
    for pattern, replacement in (
        (r" ?[AP]M$", ""),
        (r"^(\d+:\d+:\d+):|,", r"\1."),
        (r"^(\d+:\d+)$", r"\1:00"),
        (r"^(\d+:\d+\.\d+)$", r"0:\1"),
    ):
        texts = texts.str.replace(pattern, replacement, regex=True)
    seconds = to_seconds(pd.to_timedelta(texts, errors="coerce"))
    half_day = SECONDS_PER_DAY / 2
    return np.where(is_am | is_pm, seconds % half_day + np.where(is_pm, half_day, 0), seconds)


def choose_date_orders(column: pd.Series, option: str | None) -> tuple[str, ...]:
    """Return the field orders that fit `column` best: several if it is ambiguous.

    The result is empty if the dates' shape leaves no choice. `option` is the value of --dates.
    """
    rows = np.unique(np.linspace(0, len(column) - 1, _SCORED_ROWS).astype(int))
    texts = get_texts(column.iloc[rows])
    date = next(filter(None, map(DATE.fullmatch, texts)), None)
    if not date or len(orders := list_date_orders(date)) == 1:
        return ()
    if option:
        check_input(option in orders, f"--dates {option} does not fit the date {date[0]!r}")
        return (option,)
    if date["mark"] == ".":  # by convention the month is in the middle
        orders = tuple(order for order in orders if order != "mdy")
    elif not date["mark"]:
        orders = orders[:1] if re.search(r"[- ]\d\d$", date["date"]) else orders
    seconds = {order: parse_dates(texts, [order]) for order in orders}

    def score_order(order: str) -> tuple[int, float]:
        valid = seconds[order][np.isfinite(seconds[order])]
        return -len(valid), float(np.square(np.diff(valid).round(3)).sum())

    best = min(orders, key=score_order)
    return best, *(
        order
        for order in orders
        if score_order(order) == score_order(best)
        and not np.array_equal(seconds[order], seconds[best], equal_nan=True)
    )


def split_zones(column: pd.Series, has_zone_option: bool) -> tuple[pd.Series, Floats | None]:
    """Return `column` without its cells' zones, and their UTC offsets in seconds, if any.

    An offset is NaN where a cell has no zone, or an unknown one and `has_zone_option` is true.
    """
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_convert(None), np.zeros(len(column))
    if column.dtype.kind != "O":
        return column, None
    probes = (str(cell).strip() for cell in column.array[:: max(len(column) // 16, 1)])
    matches = (DATE.fullmatch(text) or TIME_OF_DAY.fullmatch(text) for text in probes)
    zone_names = {match["zone"] for match in matches if match and match["zone"]}
    if not zone_names:
        return column, None
    texts = column.astype(str).str.strip()
    if len(zone_names) == 1 and texts.str.endswith(name := zone_names.pop(), na=True).all():
        offsets = np.full(len(texts), _find_offset(name, has_zone_option))
        return texts.str.removesuffix(name), offsets
    parts = texts.astype(object).str.extract(_ZONED_TIME)
    offset_by_name = {n: _find_offset(n, has_zone_option) for n in parts[1].dropna().unique()}
    return parts[0].fillna(texts), parts[1].map(offset_by_name).to_numpy(float)


def _find_offset(zone_name: str, has_zone_option: bool) -> float:
    zone = find_fixed_zone(re.sub(r"(?<=\d) [A-Z]+$", "", zone_name.strip()))
    offset = zone.utcoffset(None) if zone else None
    check_input(
        offset is not None or has_zone_option,
        f"the zone {zone_name!r} has no single UTC offset: give --timezone",
    )
    return np.nan if offset is None else offset.total_seconds()


def find_heading_zone(heading: str, has_zone_option: bool) -> tzinfo | None:
    """Return the zone in `heading`, as in "Date Time, GMT-06:00" or "time_utc", or None."""
    if name := re.search(
        r"\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/]+", heading
    ):
        return parse_timezone(name[0])
    pattern = r"(?i:utc|gmt)(?: ?[-+]\d[\d:]*)?|[-+]\d\d:\d\d|(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])"
    for word in re.findall(pattern, heading):
        if zone := find_fixed_zone(word):
            return zone
        if re.fullmatch(r"[A-Z][SD]T", word):
            _find_offset(word, has_zone_option)
    return None


class Localizer:
    """Converts one sensor's successive wall-clock times in `zone` to Unix times."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._recent_times = np.full(2, np.nan)

    def to_unix_times(self, seconds: Floats) -> Floats:
        """Return the Unix times of `seconds` (n,), which count from 1970 on the wall clock."""
        if (offset := self._zone.utcoffset(None)) is not None:
            return seconds - offset.total_seconds()
        whole_seconds = np.floor(seconds)
        index = pd.DatetimeIndex(whole_seconds.astype("datetime64[s]"))
        earlier, later = np.sort(
            [
                to_seconds(
                    index.tz_localize(self._zone, np.full(len(index), is_dst), "NaT").tz_convert(
                        None
                    )
                )
                for is_dst in (True, False)
            ],
            axis=0,
        ) + (seconds - whole_seconds)
        if np.isnan(earlier).any():
            raise InputError(
                f"{index[np.isnan(earlier)][0]} does not exist in {self._zone}: if the clock "
                "ignores daylight saving, give --timezone as an offset, such as UTC+01:00"
            )
        times = np.append(self._recent_times, earlier)
        # An hour that occurs twice is in its second pass once the wall clock has stepped back.
        for row in np.flatnonzero(earlier != later):
            before_previous, previous, time = times[row : row + 3]
            is_hourly_repeat = time == previous and previous - before_previous >= later[row] - time
            if time < previous - _FOLD_STEP_SECONDS or is_hourly_repeat:
                times[row + 2] = later[row]
        self._recent_times = times[-2:].copy()
        return times[2:]
