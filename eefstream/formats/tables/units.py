"""Units in column headers."""

import re

from eefstream.quantities import SECONDS_PER_UNIT

_TIME_UNIT_ALIASES = {
    "ns": "nsec nanos nanosecond nanoseconds",
    "us": "μs \ufffds usec micros microsecond microseconds",
    "ms": "msec millis millisecond milliseconds",
    "s": "sec secs second seconds",
    "min": "mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
}
SECONDS_PER_UNIT_WORD = {
    "ps": 1e-12,  # oscilloscope exports
    **SECONDS_PER_UNIT,
    **{
        alias: SECONDS_PER_UNIT[unit]
        for unit, aliases in _TIME_UNIT_ALIASES.items()
        for alias in aliases.split()
    },
}

_UNIT = re.compile(
    r"[mkµμunMhc]?(V|A|W|Wh|VA|N|Nm|Pa|g|G|m|Hz|bar|T|J|L|l|Ω|S)|K|[\w²³µ°]{1,7}/[\w²³^/]{1,7}|"
    r"[°%‰℃] ?\w{0,2}|(?i:volts?|amps?|amperes?|deg ?\w*|units?|rpm|psi|pp[mb]|lux|ntu|db\w*|"
    r"counts?|sequence|" + "|".join(SECONDS_PER_UNIT_WORD) + ")"
)
_HEADING_UNIT = re.compile(r"(?: *\((.+)\)|, *(\S+)|[ _](\S{2,}|%))$")
_TIME_NAME = re.compile(
    r"\w*time|time\w*|t|ts|date|stamp|epoch|unix|utc|elapsed|zeit\w*|temps|tiempo"
)


def is_unit(text: str) -> bool:
    """Return whether `text` is a common physical unit, or is in brackets as units are."""
    return bool(_UNIT.fullmatch(text) or re.fullmatch(r"[(\[].*[)\]]", text))


def find_heading_unit(heading: str) -> str:
    """Return the unit that ends `heading`, as in "Temp (°C)" or "RH, %", or ""."""
    if bracketed := re.search(r"\[(\D.*)\]$", heading):
        return bracketed[1]
    match = _HEADING_UNIT.search(heading)
    unit = "".join(match.groups("")) if match else ""
    # A suffix such as _min or _count names a statistic.
    return unit if _UNIT.fullmatch(unit) and not re.search(r"[ _](min|count)s?$", heading) else ""


def has_time_name(heading: str) -> bool:
    """Return whether a word of `heading` means time. T1 and T2 are thermocouples."""
    words = split_words(re.sub(r"(?i)(?<![a-z])ts?[ _]?\d+", "", heading))
    return any(_TIME_NAME.fullmatch(word) for word in words) and words[0] != "temperature"


def split_words(name: str) -> list[str]:
    """Split `name`, such as elapsedTime_ms, into lower-case words."""
    return re.findall(r"(?:[^\W\d_]|\ufffd)+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def find_time_unit(text: str) -> float | None:
    """Return the last time unit in `text`, in seconds, or None."""
    words = split_words(re.sub(r"/\s*s\w*", "", text) if re.search(r"[a-z]/s", text) else text)
    return next(
        (SECONDS_PER_UNIT_WORD[word] for word in reversed(words) if word in SECONDS_PER_UNIT_WORD),
        None,
    )
