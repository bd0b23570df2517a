import pytest

from eefstream.formatting import format_record
from eefstream.records import Clear, State
from eefstream.states import ConnectionState
from eefstream.streams import Output, StreamStateChange
from eefstream.ui.report.page import render_report
from eefstream.ui.terminal.exit_summary import render_exit_summary
from eefstream.ui.terminal.view import View
from tests.support.records import TEMPERATURE_FIELDS, create_alarm, create_detection
from tests.support.screens import TrackedRegistry, create_block, render_screen
from tests.support.signals import generate_bursts

ABSENCE = create_alarm("absent", stream="z", channel=None, time="2027-01-01T00:00:02Z")


def create_registry(*events):
    registry = TrackedRegistry(*(create_block(name, generate_bursts(8, [])) for name in "az"))
    registry.add_output(Output("z", list(events)), 0.0)
    return registry


def create_lasting_registry():
    fields = TEMPERATURE_FIELDS | {"stream": "z"}
    detection = create_detection("mean_up", lasting=True, **fields)
    return create_registry(create_alarm("mean_up", **fields), detection)


def render_first_row(view, keys=()):
    return render_screen(view, (140, 24), keys).splitlines()[3]


@pytest.mark.parametrize("state", [None, ConnectionState.STALLED, ConnectionState.ENDED])
def test_a_lasting_alarm_is_listed_first_with_its_cause_until_its_clear(state):
    registry = create_lasting_registry()
    view, status = View(registry), registry.streams["z"].status
    if state:
        registry.track_items(StreamStateChange("z", state))
    row = render_first_row(view, "A")
    assert "▲ ALARM" in row
    assert "0:01 ▲ temperature  mean up" in row
    assert status.create_state_record().alarm
    registry.streams["z"].add_output(Output("z", [Clear(1, 8.0, "recovered", stream="z")]))
    assert "ALARM" not in render_screen(view)
    assert not status.create_state_record().alarm


def test_an_absent_stream_is_neither_ok_nor_ended():
    registry = create_registry(ABSENCE)
    assert registry.streams["z"].status.create_state_record().state == "stalled"
    registry.add_output(Output("z", [create_detection("absent", stream="z", cut_short=True)]), 0)
    registry.track_items(StreamStateChange("z", ConnectionState.ENDED))
    assert "▲ ABSENT" in render_first_row(View(registry))


def test_a_resumed_stream_shows_its_alarm_before_any_sample():
    registry = TrackedRegistry()
    registry.add_output(Output("z", [ABSENCE]), 0.0)
    assert "▲ ABSENT" in render_first_row(View(registry))
    assert [text.plain for text in render_exit_summary(registry)] == [
        "z: no samples",
        "  Alarm since 2027-01-01 00:00:01 UTC: absent (no samples)",
    ]


def test_watch_shows_the_alarm_of_a_retained_state_without_channels():
    registry = TrackedRegistry()
    registry.add_record(State(9, "stalled", True, 0, [], [], stream="z"), 0.0, None)
    assert "▲ ALARM" in render_first_row(View(registry))


def test_the_summary_and_the_report_list_a_stream_in_alarm_first():
    registry = create_lasting_registry()
    name_line, alarm_line, _ = list(render_exit_summary(registry))[-3:]
    assert name_line.plain.startswith("z: ")
    assert alarm_line.plain == "  Alarm since 0:01.00: temperature mean up 60 to 95"
    streams = list(registry.streams.values())
    page = render_report(streams, [], stream_count=2, detection_count=0, is_running=False)
    assert page.index("<h2>z<") < page.index("Alarm since") < page.index("<h2>a<")


def test_the_accept_key_stays_on_its_stream_when_the_list_is_reordered():
    accepted = []
    view = View(create_lasting_registry(), accepted.append)
    render_screen(view, keys="a")
    assert not accepted
    render_screen(view, keys="c")
    view.registry.add_output(Output("z", [Clear(1, 8.0, "accepted", stream="z")]), 0.0)
    render_screen(view, keys="c")
    assert accepted == ["z", "z"]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (create_alarm("limit", value_before=90, value_after=95, unit="K"), "limit 95 K above 90"),
        (create_alarm("limit", value_before=5, value_after=2), "limit 2 below 5"),
        (Clear(1, 2.0, "accepted", stream="a"), "alarm accepted"),
    ],
)
def test_limits_and_clears_have_wording(record, expected):
    assert " ".join(format_record(record)).startswith(expected)
