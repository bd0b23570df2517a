"""The date and time in a file name."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

_MONTH_DAY = r"(?P<separator>[-_.]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)"
_DATE = rf"(?<!\d)(?P<year>(?:19|20)\d\d){_MONTH_DAY}"
_TIME = r"(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)"
# An offset with a minus sign needs the T of ISO 8601: otherwise -0001 is more likely a counter.
_ZONE = r"(?P<zone>Z(?![A-Za-z])|[_ ]?UTC(?![+-])|(?(iso)[+-]|\+)[01]\d:?(?:00|30|45)(?!\d))?"
_FRACTION = r"(?:\.(?P<fraction>\d{3,6}))?"
_PATTERNS = (
    rf"{_DATE}(?:(?P<iso>T)|[-_ .$]|_-_| at )?{_TIME}{_FRACTION}(?!\d){_ZONE}",
    # SoundTrap: SERIAL.yymmddHHMMSS
    rf"(?<=\d\.)(?P<year>\d\d){_MONTH_DAY}{_TIME}(?!\d)",
    rf"{_DATE}(?!\d)",
)
_PLACEHOLDER = "*"


class NameTime(NamedTuple):
    """`start` is naive unless the name has a zone. `pattern` is the name without its time."""

    start: datetime
    pattern: str
    has_time_of_day: bool


def _build_datetime(fields: dict[str, str]) -> datetime:
    year = fields["year"] if len(fields["year"]) == 4 else f"20{fields['year']}"
    text = f"{year}-{fields['month']}-{fields['day']}"
    if "hour" in fields:
        text += f"T{fields['hour']}:{fields['minute']}:{fields['second']}"
        zone = fields.get("zone", "")
        text += f".{fields.get('fraction') or 0}{'Z' if zone.endswith('UTC') else zone}"
    return datetime.fromisoformat(text)


def parse_name_time(name: str) -> NameTime | None:
    """Return the first valid year-first date and time in `name`, else a date alone, else None."""
    for pattern in _PATTERNS:
        for match in re.finditer(pattern, name):
            fields = match.groupdict(default="")
            with suppress(ValueError):  # digits that are no date, such as a serial number
                name_pattern = name[: match.start()] + _PLACEHOLDER + name[match.end() :]
                return NameTime(_build_datetime(fields), name_pattern, "hour" in fields)
    return None
