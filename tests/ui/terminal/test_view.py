from eefstream.ui.terminal.view import View
from tests.support.screens import (
    TrackedRegistry,
    create_block,
    create_fleet_registry,
    render_screen,
)
from tests.support.signals import generate_bursts


def test_an_alarm_is_listed_first_until_it_is_acknowledged():
    view = View(create_fleet_registry())
    first, second = render_screen(view).splitlines()[3:5]
    assert "ALARMED" in first
    assert "pump-10/" in first
    assert "STALLED" in second
    assert "ALARM" not in render_screen(view, keys="a")
    assert "pump-0/vibration   8000 Hz" in render_screen(view, keys=["down", "enter"])


def test_freezing_stops_the_plots_but_not_the_status_line():
    samples = generate_bursts(12, [9])
    view = View(TrackedRegistry(create_block("a", samples[:64_000])))
    before = render_screen(view, keys=" ").splitlines()
    view.registry.track_items(create_block("a", samples[64_000:], 64_000))
    after = render_screen(view).splitlines()
    assert after[2:-2] == before[2:-2]
    assert "ALARM" in after[1]
    assert "level up" in render_screen(view, keys=" ").splitlines()[14]


def test_the_color_range_is_fixed_until_it_is_refitted():
    samples = generate_bursts(60, [])
    view = View(TrackedRegistry(create_block("a", samples[:64_000])))
    render_screen(view)
    [initial_range] = view.color_ranges.values()
    view.registry.track_items(create_block("a", 100 * samples[64_000:], 64_000))
    render_screen(view)
    assert list(view.color_ranges.values()) == [initial_range]
    render_screen(view, keys="s")
    assert next(iter(view.color_ranges.values()))[1] >= initial_range[1] + 30
