import numpy as np
import pytest
import soundfile

from eefstream import InputError, Tracker
from tests.support.commands import run_for_records
from tests.support.experiments import (
    generate_tone,
)
from tests.support.signals import (
    collect_events,
    filter_events,
    generate_white_noise,
    get_recording_path,
)


def generate_scene():
    """Return 20 s at 8 kHz: lines that are strong, drifting and weak (5-12 s), and an impulse."""
    t = np.arange(160_000) / 8000
    x = (
        generate_white_noise(len(t))
        + 300 * np.cos(2 * np.pi * 440.3 * t)
        + np.cos(2 * np.pi * (1000 + 2 * t) * t)
    )
    x[120_000] += 1e4
    return x + 0.25 * np.cos(2 * np.pi * 2750 * t) * ((t > 5) & (t < 12))


def test_lines_appear_are_tracked_and_are_lost():
    update = Tracker(8000, model="tones").push(generate_scene())
    strong, drifting, weak, lost = filter_events(update.events, "line")
    assert (strong.hz, strong.amplitude) == pytest.approx((440.3, 300), rel=1e-3)
    assert (lost.id, lost.state, drifting.state) == (weak.id, "lost", "appeared")
    assert (lost.start, lost.end) == pytest.approx((5, 12), abs=0.3)
    assert [event.order for event in filter_events(update.events, "order_change")] == [2, 3, 2]
    assert update.peaks_hz[-1, :2] == pytest.approx([440.3, 1079.5], abs=0.5)
    np.testing.assert_array_equal(update.scores.argmax(axis=-1), update.order)


def test_lines_do_not_depend_on_the_split_and_survive_a_gap():
    x = np.c_[generate_scene(), generate_white_noise(160_000, seed=1)]
    x[60_000:61_000] = np.nan
    whole, parts = (collect_events(Tracker(8000, model="tones"), x, size) for size in (None, 777))
    assert whole == parts
    assert [(line.channel, line.id) for line in filter_events(whole, "line")] == [
        (0, i) for i in (1, 2, 3, 3, 1, 2)
    ]


def test_the_strongest_lines_are_kept_above_max_order():
    x = (
        generate_white_noise(80_000)
        + generate_tone(0.1, -5, 80_000)
        + generate_tone(0.3, 20, 80_000) * (np.arange(80_000) > 40_000)
    )
    update = Tracker(8000, max_order=1, model="tones").push(x)
    assert update.peaks_hz[[50, -1], 0] == pytest.approx([800, 2400], abs=1)


def test_a_real_comb_is_tracked_as_steady_lines():
    x, rate = soundfile.read(get_recording_path("hydrophone/harmonic_comb.wav"))
    update = Tracker(rate, model="tones").push(x)
    steady = update.peaks_hz[(update.t > 30) & (update.t < 110)]
    for harmonic in range(2, 14):
        assert (np.nanmin(np.abs(steady / harmonic - 62.4), axis=1) < 1.2).all()
    assert sum(30 < line.t < 110 for line in filter_events(update.events, "line")) < 20


def test_the_command_writes_lines_and_marks_them(tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_scene(), 8000, "FLOAT")
    flags = "--model", "tones", "--band", "300-2000", "--frames", "--to", "-"
    records = run_for_records("track", tmp_path / "a.wav", *flags, "--to", tmp_path / "a.html")
    last = [record for record in records if record["type"] == "frame"][-1]
    assert last["amplitudes"] == pytest.approx([300, 1], rel=0.1)
    lines = [(r["id"], r["state"], r.get("cut_short")) for r in records if r["type"] == "line"]
    assert [line[:2] for line in lines[:2]] == [(1, "appeared"), (2, "appeared")]
    assert lines[2:] == [(1, "lost", True), (2, "lost", True)]
    assert "with lines in red" in (tmp_path / "a.html").read_text()


def test_each_line_removes_its_power_from_the_variance():
    t = np.arange(40_000)
    x = generate_white_noise(len(t)) + 4 * np.cos(0.5 * t) + 2 * np.cos(1.5 * t)
    update = Tracker(8000, model="tones", detect=False).push(x)
    assert update.variances[-20:, :4].mean(axis=0) == pytest.approx([11, 3, 1, 1], abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 64}, "window must be 128 to 262,144 samples .* got 64"),
        ({"window": 1024, "hop": 15}, "hop must be at least window / 64 = 16 samples .* got 15"),
        ({"window": 300, "max_order": 101}, "max_order must be 1 to 100 .* got 101"),
        ({"band": "5000-6000", "detect": False}, "band 5000-6000 Hz"),
    ],
)
def test_invalid_settings_are_refused_before_the_first_sample(options, message):
    with pytest.raises(InputError, match=message):
        Tracker(8000, model="tones", **options)
