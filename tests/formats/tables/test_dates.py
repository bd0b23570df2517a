from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from eefstream import InputError
from tests.formats.tables.exports import SAMPLES, format_dated_rows, to_unix_time

MIDNIGHT = to_unix_time("2026-03-14T00:00Z")


@pytest.mark.parametrize(
    ("heading", "date_format", "timezone", "offset_hours"),
    [
        ("time", "%y.%m.%d %H:%M:%S", None, 0),
        ("time", "%d.%m.%y %H:%M", None, 0),
        ("time", "%a %d %B %Y %H:%M", None, 0),
        ("time", "%Y%m%dT%H%M%SZ", None, 0),
        ("time", "%Y-%m-%d %H:%M:%S PST", None, -8),
        ("time", "%m/%d/%Y %I:%M %p EDT", "Asia/Tokyo", -4),
        ("time", "%Y-%m-%d %H:%M:%S IST", "Asia/Kolkata", 5.5),
        ("time", "%Y-%m-%dT%H:%M:%S-03:30", None, -3.5),
        ("time", "%Y-%m-%d %H:%M:%S", "Asia/Tokyo", 9),
        ("time (GMT-06:00)", "%Y-%m-%d %H:%M:%S", None, -6),
        ("time_utc", "%Y-%m-%d %H:%M:%S", "Asia/Tokyo", 0),
        ("date,time (CET)", "%d/%m/%Y,%H:%M", None, 1),
        ("date,time", "%m/%d/%y,%I:%M:%S %p PST", None, -8),
    ],
)
def test_zone_comes_from_the_cell_then_the_heading_then_the_option(
    read_csv, heading, date_format, timezone, offset_hours
):
    text = format_dated_rows(f"{heading},a,b\n", f"{{d:{date_format}}},{{a}},{{b}}\n")
    samples, block = read_csv(text, timezone=timezone)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert (block.epoch, block.rate) == (
        MIDNIGHT - 3600 * offset_hours,
        pytest.approx(1 / 3600, 1e-5),
    )


@pytest.mark.parametrize("step_minutes", [10, 60])
@pytest.mark.parametrize("start", ["2026-10-24T12:00Z", "2026-03-28T12:00Z"])
@pytest.mark.parametrize(
    ("suffix", "timezone"), [("", "Europe/Berlin"), (" %Z", None), ("%z", None)]
)
def test_daylight_saving_change_makes_no_gap(
    read_csv, caplog, step_minutes, start, suffix, timezone
):
    times = [
        datetime.fromisoformat(start) + timedelta(minutes=n * step_minutes) for n in range(200)
    ]
    rows = (
        f"{time.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M:%S{suffix}},{a}\n"
        for time, a in zip(times, SAMPLES[:, 0], strict=False)
    )
    samples, block = read_csv("time,a\n" + "".join(rows), timezone=timezone)
    np.testing.assert_array_equal(samples, SAMPLES[:200, :1])
    assert (block.epoch, caplog.text) == (times[0].astimezone(UTC).timestamp(), "")


def test_ambiguous_date_order_gives_no_absolute_time_until_it_is_stated(read_csv, caplog):
    text = format_dated_rows("time,a\n", "{d:%y.%m.%d %H:%M:%S},{a}\n", step_seconds=1)
    _, block = read_csv(text)
    assert (block.epoch, block.rate) == (None, 1)
    assert "--dates dmy or ymd" in caplog.text
    assert read_csv(text, dates="ymd")[1].epoch == MIDNIGHT


def test_dates_option_without_effect_is_logged(read_csv, caplog):
    read_csv(format_dated_rows("time,a\n", "{d},{a}\n"), dates="dmy")
    assert "--dates dmy has no effect" in caplog.text


def test_hour_24_is_the_next_midnight(read_csv):
    text = format_dated_rows("time,a\n", "{d},{a}\n").replace("03-15 00:00", "03-14 24:00")
    np.testing.assert_array_equal(read_csv(text)[0], SAMPLES[:, :1])


@pytest.mark.parametrize(
    ("date", "settings", "message"),
    [
        ("2026-02-31 00:00:00", {}, "'2026-02-31 00:00:00' in line 2 is not a valid date"),
        ("2026-03-14 00:00:00 CST", {}, "'CST' .* --timezone"),
        ("2026-03-08 02:30:00", {"timezone": "America/Denver"}, "does not exist in America/Denver"),
    ],
)
def test_impossible_or_ambiguous_time_is_refused(read_csv, date, settings, message):
    text = format_dated_rows("time,a\n", "{d},{a}\n").replace("2026-03-14 00:00:00", date)
    with pytest.raises(InputError, match=message):
        read_csv(text, **settings)
