from datetime import datetime

import pytest

from eefstream.records import Clear
from eefstream.sinks.push.messages import MAX_DIGEST_LINES, build_message
from tests.sinks.push.support import create_alarms
from tests.support.records import create_alarm


def test_an_alarm_names_its_sensor_change_magnitude_and_local_time():
    time = "2026-03-01T12:00:00.000000Z"
    alarm = create_alarm("tone", stream="pump", snr_db=12.0, peak_hz=2750.0, time=time)
    local_time = f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    assert build_message([alarm], {}).body == f"pump: tone +12.0 dB 2750 Hz, at {local_time}"


def test_a_clear_of_an_unknown_alarm_names_its_id():
    message = build_message([Clear(stream="a", id=7, t=5.0, reason="accepted")], {})
    assert message.body == "a: accepted, at 0:05 from the start (was alarm 7)"


@pytest.mark.parametrize("markup", ["@everyone", "<!channel>", "<@12>", "](x)", "\n", "\x1b"])
def test_a_name_cannot_add_a_mention_a_link_or_a_line(markup):
    alarm = create_alarm("limit", stream=markup, channel_names=[markup], value_after=1, unit=markup)
    message = build_message([alarm], {})
    assert markup not in message.title + message.body


def test_a_digest_lists_a_sensor_that_another_one_outnumbers():
    body = build_message([*create_alarms(500), create_alarm("tone", stream="rare")], {}).body
    lines = body.splitlines()
    assert len(lines) == MAX_DIGEST_LINES + 1
    assert lines[-2].startswith("rare: tone")
