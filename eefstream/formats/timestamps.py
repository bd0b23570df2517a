"""Time zones, and conversion of ISO 8601 and epoch timestamps to Unix time in seconds."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from eefstream.errors import InputError

_TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)
# 1998 to 2052. A wider range would accept more device uptimes and counters as dates.
_UNIX_TIME_RANGE = (9e8, 2.6e9)
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)
# Abbreviations with several meanings in common use (CST, IST, BST, AST) are left out.
_OFFSET_HOURS_BY_ABBREVIATION = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2,
    "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8,
    "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10,
    "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5,
    "EDT": -4,
}  # fmt: skip


def find_fixed_zone(text: str) -> tzinfo | None:
    """Return the zone of `text`, a UTC offset (+01:00, GMT-6) or an abbreviation (PST), or None."""
    if offset := _UTC_OFFSET.fullmatch(text):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    offset_hours = _OFFSET_HOURS_BY_ABBREVIATION.get(text.upper())
    return None if offset_hours is None else timezone(timedelta(hours=offset_hours))


def parse_timezone(name: str | None) -> tzinfo:
    """Return the zone `name`: an IANA name, a UTC offset or an abbreviation. None is UTC.

    Raises `InputError` if `name` is none of these.
    """
    if name is None:
        return UTC
    try:
        return find_fixed_zone(name) or ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"timezone must be a name such as Europe/Berlin or an offset such as UTC+01:00, "
            f"got {name!r}"
        ) from None


def infer_ticks_per_second(
    value: float, unix_time_range: tuple[float, float] = _UNIX_TIME_RANGE
) -> int | None:
    """Return 1, 10**3, 10**6 or 10**9 if `value` is a Unix time in s, ms, us or ns, else None.

    `unix_time_range` holds the exclusive bounds of a plausible time, in seconds.
    """
    min_time, max_time = unix_time_range
    for ticks_per_second in _TICKS_PER_SECOND:
        if min_time * ticks_per_second < value < max_time * ticks_per_second:
            return ticks_per_second
    return None


def parse_timestamp(
    value: object,
    default_zone: tzinfo = UTC,
    unix_time_range: tuple[float, float] = _UNIX_TIME_RANGE,
) -> float | None:
    """Return `value` as Unix time in seconds, or None if it is not an absolute time.

    `value` is ISO 8601 text, or a Unix time in s, ms, us or ns as a number or as text. Text with
    no zone is in `default_zone`. A number outside `unix_time_range` (seconds), such as a device's
    uptime, has no known unit or origin, so it gives None.
    """
    if not isinstance(value, str | int | float):
        return None
    try:
        ticks = float(value)
    except (ValueError, OverflowError):
        return _parse_iso_time(value, default_zone) if isinstance(value, str) else None
    ticks_per_second = infer_ticks_per_second(ticks, unix_time_range)
    return ticks / ticks_per_second if ticks_per_second else None


def _parse_iso_time(text: str, default_zone: tzinfo) -> float | None:
    try:
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or default_zone).timestamp()
    except (ValueError, OverflowError):
        return None
