"""Dashboard screens, without a terminal. UPDATE_SNAPSHOTS=1 rewrites the expected screens."""

import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from eefstream.sources.demo import generate_demo_blocks
from eefstream.states import ConnectionState
from eefstream.streams import StreamStateChange
from eefstream.ui.terminal.screen import draw_screen
from eefstream.ui.terminal.view import View
from tests.support.screens import (
    TrackedRegistry,
    capture_view,
    create_block,
    create_fleet_registry,
    render_screen,
)
from tests.support.signals import generate_bursts, generate_white_noise

KEYS = [*" +-ls?", "left", "right", "up", "down", "tab", "back tab", "enter", "escape", "end"]


@pytest.fixture(scope="module")
def demo_registry():
    return TrackedRegistry(*generate_demo_blocks())


def assert_matches_snapshot(name, text):
    path = Path(__file__).parents[1] / "snapshots" / f"{name}.txt"
    text = "".join(line.rstrip() + "\n" for line in text.splitlines())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50), (50, 12)], ids=str)
def test_pages_match_their_snapshots(demo_registry, size):
    pages = (demo_registry, ()), (create_fleet_registry(), ()), (demo_registry, "?")
    screens = [render_screen(View(registry), size, keys, clock=12) for registry, keys in pages]
    assert_matches_snapshot("{}x{}".format(*size), "\n\n".join(screens))


@pytest.mark.parametrize(
    ("options", "end_hz"),
    [({"model": "tones"}, 20), ({"model": "harmonics", "rpm": "1000-1900"}, 30)],
)
def test_sinusoid_panels_match_their_snapshots(options, end_hz):
    revolutions = np.cumsum(np.linspace(20, end_hz, 80_000)) / 8000
    harmonics = sum(np.cos(2 * np.pi * h * revolutions) / h for h in (2, 9, 14))
    block = create_block("a", generate_white_noise(80_000) / 9 + harmonics)
    view = View(TrackedRegistry(block, **options))
    assert_matches_snapshot(options["model"], render_screen(view, (100, 30)))


@pytest.mark.parametrize("keys", [(), "l", ["left"]], ids=["channel", "list", "frozen"])
def test_drawing_is_a_pure_function_of_the_snapshot(keys, monkeypatch):
    samples = generate_bursts(12, [9]) + np.sin(np.arange(96_000)) / 50
    view = View(TrackedRegistry(create_block("a", samples[:64_000])))
    snapshot = capture_view(view, keys=keys)
    serialized = pickle.dumps(snapshot)
    for class_name in (b"View", b"MonitoredStream", b"Spectra", b"Update"):
        assert class_name not in serialized
    with monkeypatch.context() as patch:
        patch.setattr("eefstream.monitoring.snapshots.select_order", pytest.fail)
        expected = draw_screen(snapshot)
    assert pickle.dumps(snapshot) == serialized

    view.registry.track_items(create_block("a", samples[64_000:], 64_000))
    assert render_screen(view, keys="-") != "\n".join(expected.get_lines())
    for canvas in (draw_screen(snapshot), draw_screen(pickle.loads(serialized))):
        np.testing.assert_array_equal(canvas.chars, expected.chars)
        np.testing.assert_array_equal(canvas.styles, expected.styles)


@given(st.integers(1, 220), st.integers(1, 60), st.lists(st.sampled_from(KEYS), max_size=8))
def test_any_keys_at_any_size_give_a_screen_of_that_size(demo_registry, width, height, keys):
    registry = TrackedRegistry(
        create_block("三/轴", generate_white_noise((9000, 3)), channel_numbers=(4, 1, 7)),
        StreamStateChange("x", ConnectionState.DISCONNECTED),
    )
    if width % 2:
        registry.streams |= demo_registry.streams
    lines = render_screen(View(registry), (width, height), keys).split("\n")
    assert [cell_len(line) for line in lines] == [width] * height


@pytest.mark.parametrize("keys", [(), ["enter"]])
def test_control_characters_and_markup_in_a_name_are_not_interpreted(keys):
    blocks = (
        create_block(name, generate_white_noise(9000)) for name in ("[red]a\x1b[2J\u202e", "b")
    )
    text = render_screen(View(TrackedRegistry(*blocks)), (120, 36), keys)
    assert "[red]a\\x1b[2J\\u202e" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("names", "labels"), [((), ("channel 5", "channel 2")), (("Ax", "Ay"), ("Ax", "Ay"))]
)
def test_selected_channels_have_their_source_numbers_and_names(names, labels):
    samples = np.column_stack([generate_bursts(8, [], seed=1), generate_bursts(8, [5])])
    view = View(TrackedRegistry(create_block("a", samples, channel_numbers=(5, 2), names=names)))
    text = render_screen(view, (160, 36))
    assert text.startswith(f" a   {labels[0]}   8000 Hz")
    assert not re.search("×10 ┤[^│]*█", text)
    text = render_screen(view, (160, 36), ["tab"])
    assert text.startswith(f" a   {labels[1]}   8000 Hz")
    assert re.search("×10 ┤[^│]*█", text)
    assert f"△ {labels[1]}  level up" in text
    assert re.search(f"ALARMED +a {labels[1]}", render_screen(view, keys="l"))


def test_a_stalled_stream_is_hatched():
    block = create_block("a", generate_white_noise(80_000))
    view = View(TrackedRegistry(block, StreamStateChange("a", ConnectionState.STALLED)))
    text = render_screen(view, clock=30)
    assert "STALLED 20 s" in text
    assert text.count("╱" * 19) > 6


def test_an_impulse_is_visible_at_the_widest_zoom():
    samples = generate_white_noise(800_000)
    samples[400_000] = 200
    view = View(TrackedRegistry(create_block("a", samples)))
    assert "█" in render_screen(view, keys="-" * 12).splitlines()[8][:51]


def test_a_tone_is_drawn_in_the_column_of_its_frequency():
    tone = 3 * np.sin(2 * np.pi * 3010 / 8000 * np.arange(80_000))
    view = View(TrackedRegistry(create_block("a", generate_white_noise(80_000) + tone)))
    cells = next(line for line in render_screen(view).splitlines() if " 0s ┤" in line)[7:51]
    assert cells.index(max(cells, key=" ░▒▓█".index)) == 44 * 3010 // 4000
