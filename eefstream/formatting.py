"""Formats numbers and records for the dashboard, the report and log messages."""

import math

from eefstream.records import (
    Alarm,
    AnyRecord,
    Clear,
    Defect,
    Detection,
    Family,
    Gap,
    Line,
    OrderChange,
    Propeller,
    Status,
)
from eefstream.states import ChannelState
from eefstream.text import escape_control_characters

TIME_TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)

_SECONDS_PER_DAY = 86_400
_MAX_FLOAT_DIGITS = 17
_FLATLINE_DIGITS = 7  # a constant value has no noise, so show the precision of a float32
_STATE_LABELS = {
    ChannelState.WARMING.label: "learning",
    ChannelState.OK.label: "watching",
    ChannelState.FLAT.label: "flat signal",
}
# Each unit has the smallest value that uses it, its size and its symbol.
_FREQUENCY_UNITS = (1e9, 1e9, "GHz"), (1e6, 1e6, "MHz"), (1e4, 1e3, "kHz")
_DURATION_UNITS = (
    (2 * _SECONDS_PER_DAY, _SECONDS_PER_DAY, "d"),
    (7200, 3600, "h"),
    (120, 60, "min"),
    (1, 1, "s"),
    (1e-3, 1e-3, "ms"),
    (1e-6, 1e-6, "µs"),
    (1e-12, 1e-9, "ns"),
)


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, without an exponent from 1e-4 to 1e6."""
    return f"{float(f'{value:.{digits}g}'):g}"


def format_frequency(hz: float) -> str:
    """Format `hz` with a unit from mHz to GHz."""
    for minimum, size, symbol in _FREQUENCY_UNITS:
        if hz >= minimum:
            return f"{format_number(hz / size)} {symbol}"
    if 0 < hz < 0.1:
        return f"{format_number(1e3 * hz)} mHz"
    return f"{format_number(hz, 4 if hz >= 1000 else 3)} Hz"


def format_duration(seconds: float) -> str:
    """Format `seconds` with a unit from ns to days."""
    for minimum, size, symbol in _DURATION_UNITS:
        if seconds >= 0.9995 * minimum:  # a value that rounds up to the minimum uses its unit
            return f"{format_number(seconds / size, 2 if seconds < 100 * size else 3)} {symbol}"
    return "0 s"


def format_offset(seconds: float, decimals: int = 0) -> str:
    """Format `seconds` as m:ss or h:mm:ss, rounded to `decimals` digits, or truncated if 0."""
    ticks = math.floor(seconds * 10**decimals + (0.5 if decimals else 0.05))
    whole, fraction = divmod(ticks, 10**decimals)
    hours, minutes = divmod(whole // 60, 60)
    text = f"{hours}:{minutes:02}:{whole % 60:02}" if hours else f"{minutes}:{whole % 60:02}"
    return f"{text}.{fraction:0{decimals}}" if decimals else text


def choose_tick_step(min_step: float, time_steps: tuple[float, ...] = ()) -> float:
    """Return the first of `time_steps` that is at least `min_step`.

    Outside their range, return 1, 2 or 5 times a power of 10; above it, in days.
    """
    if time_steps and time_steps[0] <= 2 * min_step and min_step <= time_steps[-1]:
        return next(step for step in time_steps if step >= min_step)
    unit = _SECONDS_PER_DAY if time_steps and min_step > time_steps[-1] else 1
    power = 10.0 ** math.floor(math.log10(min_step / unit))
    return next(unit * power * k for k in (1, 2, 5, 10) if unit * power * k >= min_step)


def format_score(score: float) -> str:
    """Format `score`, a multiple of the threshold."""
    return f"×{score:.1f}" if score < 10 else f"×{score:.0f}" if score < 1e4 else f"×{score:.0e}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the plural of `noun`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_value(value: float, digits: int) -> str:
    if 10**digits <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # the addition removes the sign of -0.0


def format_value_pair(before: float, after: float, min_digits: int = 3) -> tuple[str, str]:
    """Format `before` and `after` to within 5% of their difference, with `min_digits` or more."""
    tolerance = abs(after - before) / 20
    for digits in range(min_digits, _MAX_FLOAT_DIGITS + 1):
        texts = _format_value(before, digits), _format_value(after, digits)
        error = max(abs(float(texts[0]) - before), abs(float(texts[1]) - after))
        if error <= tolerance or before == after:
            break
    return texts


def format_kind(kind: str) -> str:
    """Return the event kind `kind` as words. Displays and records use the same term."""
    return kind.replace("_", " ")


def append_unit(text: str, unit: str | None) -> str:
    """Return the formatted value `text`, followed by `unit` if that is known."""
    return f"{text} {escape_control_characters(unit)}" if unit else text


def append_level_unit(title: str, unit: str) -> str:
    """Return the `title` of a plot of levels, with their reference if `unit` is known."""
    return append_unit(f"{title}, dB re 1", unit) if unit else title


def format_level(event: Alarm | Detection) -> str:
    """Format the level of `event` in its physical unit; "" if it has no level or no unit."""
    if event.level_db is None or not event.unit:
        return ""
    return append_unit(f"{event.level_db:.1f} dB re 1", event.unit)


def format_magnitude(event: Alarm | Detection) -> str:
    """Format the values of `event`, or else its signal-to-noise ratio; "" if it has neither."""
    if event.kind == "absent":
        return "(no samples)"
    if event.value_after is None:
        return "" if event.snr_db is None else f"{event.snr_db:+.1f} dB"
    value_before = event.value_after if event.value_before is None else event.value_before
    if event.kind == "flatline":
        _, value = format_value_pair(value_before, event.value_after, _FLATLINE_DIGITS)
        return append_unit(f"at {value}", event.unit)
    before, after = format_value_pair(value_before, event.value_after)
    after = append_unit(after, event.unit)
    if event.kind == "limit":
        return f"{after} {'above' if event.value_after > value_before else 'below'} {before}"
    return f"to {after}" if event.value_before is None else f"{before} to {after}"


def format_band(event: Alarm | Detection) -> str:
    """Format the frequency band of `event`; "" if it has none."""
    if event.low_hz is None or event.high_hz is None:
        return ""
    low, high = format_frequency(event.low_hz), format_frequency(event.high_hz)
    low_number, low_unit = low.split()
    if low == high:
        return high
    return f"{low_number}-{high}" if high.endswith(f" {low_unit}") else f"{low}-{high}"


def format_peak(event: Alarm | Detection) -> str:
    """Format the peak frequency of `event`; "" for a change of value, which has none."""
    return format_frequency(event.peak_hz) if event.peak_hz else ""


def format_change(event: Alarm | Detection) -> list[str]:
    """Return the kind, magnitude, frequencies and level of `event`, without absent parts."""
    band, peak = format_band(event), format_peak(event)
    if event.kind == "tone" or not band:
        frequencies = [peak or band]
    else:
        frequencies = [band, f"peak {peak}" if peak else ""]
    parts = [format_kind(event.kind), format_magnitude(event), *frequencies, format_level(event)]
    return [part for part in parts if part]


def get_channel_names(event: Alarm | Detection) -> dict[int, str]:
    """Return the unescaped name of each channel of `event` by number; "" if it has none."""
    numbers = event.channels if isinstance(event, Detection) else [event.channel or 0]
    names = dict(zip(numbers, event.channel_names or [], strict=False))
    return {number: names.get(number, "") for number in numbers}


def format_channels(event: Alarm | Detection, has_numbers: bool, max_count: int | None = 2) -> str:
    """Format up to `max_count` channels of `event` (None for all), and the count of the rest.

    An unnamed channel is shown by number if `has_numbers` is true, and is otherwise omitted.
    """
    if event.kind == "absent":  # concerns the whole stream
        return ""
    labels = [
        escape_control_characters(name) or f"channel {number}"
        for number, name in get_channel_names(event).items()
        if name or has_numbers
    ]
    text = ", ".join(labels[:max_count])
    if max_count is not None and len(labels) > max_count:
        text += f" and {len(labels) - max_count} more"
    return text


def format_diagnosis(record: Defect | Propeller) -> str:
    """Format the defect and its frequency, or the shaft rate and the blade count, of `record`."""
    if isinstance(record, Defect):
        return f"{escape_control_characters(record.defect)} at {format_number(record.hz, 4)} Hz"
    blades = f" with {record.blades} blades" if record.blades else ""
    return f"shaft {record.rpm:.0f} rpm{blades}"


def format_record(record: AnyRecord) -> list[str]:
    """Return the parts of a description of `record`, the most important first."""
    match record:
        case Alarm():
            return [*format_change(record), "still on"]
        case Detection():
            duration = format_duration(record.end - record.start)
            if record.lasting or record.cut_short:
                duration += "+"
            return [*format_change(record), format_score(record.score), duration]
        case Clear():
            return [f"alarm {record.reason}"]
        case OrderChange(previous=None):
            return [f"order {record.order}"]
        case OrderChange():
            return [f"order {record.previous} → {record.order}"]
        case Line(cut_short=True):
            return [f"line {format_frequency(record.hz)} until the end"]
        case Line():
            return [f"{'line' if record.end is None else 'lost'} {format_frequency(record.hz)}"]
        case Defect() | Propeller():
            return [format_diagnosis(record) + (" lost" if record.state == "lost" else "")]
        case Family():
            label = "family" if record.end is None else "lost family"
            count = len(record.harmonic_numbers)
            return [f"{label} {format_frequency(record.hz)}", f"{count} harmonics"]
        case Gap():
            return [f"gap of {format_duration(record.end - record.start)}"]
        case Status():
            return [_STATE_LABELS.get(record.state, record.state)]
    return [record.type]


def get_start_time(record: AnyRecord) -> float:
    """Return the stream time, in seconds, at which the change that `record` reports began."""
    if isinstance(record, Line | Family) and record.end is not None:
        return record.end
    return float(getattr(record, "start", getattr(record, "t", 0.0)))
