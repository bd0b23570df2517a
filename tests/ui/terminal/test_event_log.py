"""Constructed records, as `watch` receives them."""

import pytest
from rich.console import Console

from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.records import OrderChange, State
from eefstream.ui.terminal.exit_summary import render_exit_summary
from eefstream.ui.terminal.view import View
from tests.support.records import TEMPERATURE_FIELDS, create_alarm, create_detection
from tests.support.screens import render_screen


def create_registry(*records):
    registry = StreamRegistry()
    for record in (State(7201.0, "ok", False, 1.0, [1], [0.5], stream="a"), *records):
        registry.add_record(record, 0.0, None)
    return registry


def read_sidebar(registry):
    return " ".join(
        " ".join(line[52:] for line in render_screen(View(registry)).split("\n")).split()
    )


def test_a_narrow_log_has_the_channel_name_and_both_values():
    fields = {"channel_names": ["pressure"], "value_before": 101325.001, "value_after": 101325.004}
    registry = create_registry(create_detection("mean_up", **fields))
    assert "△ pressure mean up 101325.001 to 101325.004" in read_sidebar(registry)


@pytest.mark.parametrize("change_count", [3, 400])
def test_an_open_alarm_stays_above_newer_events(change_count):
    changes = [OrderChange(10.0 + i, 1, 2, stream="a", channel=0) for i in range(change_count)]
    registry = create_registry(create_alarm("mean_up", **TEMPERATURE_FIELDS), *changes)
    assert "ALARM 2 h    temperature: mean up 60 to 95" in render_screen(View(registry))
    assert "─ 0:01 ▲ temperature mean up 60 to 95 still on" in read_sidebar(registry)


def test_a_long_detection_is_sorted_by_its_end():
    change = OrderChange(100.0, 1, 2, stream="a", channel=0)
    sidebar = read_sidebar(create_registry(change, create_detection("flatline", end=7200.0)))
    assert sidebar.index("flatline") < sidebar.index("order 1 → 2")


def test_the_exit_summary_has_literal_names_and_no_frequency_for_a_value():
    fields = TEMPERATURE_FIELDS | {"channel_names": ["[red]t\x1b"]}
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(*render_exit_summary(create_registry(create_detection("mean_up", **fields))))
    row = capture.get().splitlines()[2]
    assert " ".join(row.split()) == "0:01.00 2 s [red]t\\x1b mean up 60 to 95 ×2.0"
