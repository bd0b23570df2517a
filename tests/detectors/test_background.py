from pathlib import Path

import numpy as np
import pytest
import soundfile

from eefstream import Background, InputError, Tracker
from tests.support.commands import run_command, run_expecting_error, run_for_records
from tests.support.signals import (
    build_resonant_filter,
    collect_events,
    filter_events,
    generate_ar_process,
    generate_white_noise,
)

MACHINE = build_resonant_filter((0.9, 0.1))
STORED = Path(__file__).parents[1] / "stored"


def learn_background(x, rate=8000):
    tracker = Tracker(rate, learn=True)
    tracker.push(x)
    return Background.from_json(tracker.background().to_json())


def test_slow_wear_is_learned_away_only_without_a_saved_background():
    background = learn_background(generate_ar_process(MACHINE, 8000 * 60))
    worn = generate_ar_process(MACHINE, 8000 * 600, 2) * np.geomspace(1, 2, 8000 * 600)
    assert len(filter_events(collect_events(Tracker(8000), worn), "alarm")) <= 1
    events = collect_events(Tracker(8000, background=background), worn)
    assert [status.state for status in filter_events(events, "status")] == ["ok"]
    assert filter_events(events, "alarm")[0].t > 30
    assert filter_events(events, "detection")[-1].cut_short


def test_a_version_1_file_still_works():
    background = Background.from_json((STORED / "background-v1.json").read_bytes())
    x = generate_ar_process(MACHINE, 20_000, 5)
    x[15_000:16_000] *= 3
    [found] = filter_events(collect_events(Tracker(100, background=background), x), "detection")
    assert (found.start, found.end) == pytest.approx((150, 160), abs=0.2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{}", "not a file from eefstream learn"),
        (b"\xff\xfe", "not a file from eefstream learn"),
        (b'{"format": "eefstream-background", "version": 9}', "version 9"),
    ],
)
def test_a_bad_file_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        Background.from_json(content)


def test_too_little_signal_or_other_channels_are_refused():
    with pytest.raises(InputError, match="too little signal"):
        learn_background(generate_ar_process(MACHINE, 8000))
    with pytest.raises(InputError, match="1 channels, and the stream 2"):
        Tracker(8000, background=learn_background(generate_ar_process(MACHINE, 40_000))).push(
            np.zeros((9, 2))
        )


def test_the_command_saves_a_background_for_one_rate(tmp_path):
    def write_wav(name, a, rate=8000):
        soundfile.write(tmp_path / name, generate_ar_process(a, 80_000, len(name)) / 50, rate)
        return tmp_path / name

    saved = tmp_path / "pump.json"
    assert run_command("learn", write_wav("new.wav", MACHINE), "--to", saved).returncode == 0
    assert saved.stat().st_size < 20_000
    held = "--background", saved
    assert run_for_records("track", write_wav("healthy.wav", MACHINE), *held, kind="alarm") == []
    [alarm] = run_for_records(
        "track", write_wav("worn.wav", build_resonant_filter((0.9, 0.2))), *held, kind="alarm"
    )
    assert alarm["t"] < 0.5
    assert "learned at 8000 Hz" in run_expecting_error(
        "track", write_wav("fast.wav", MACHINE, 16_000), *held
    )
    assert "is an input" in run_expecting_error("track", tmp_path / "new.wav", *held, "--to", saved)


def test_a_version_1_file_is_saved_again_as_version_2():
    migrated = Background.from_json((STORED / "background-v1.json").read_bytes())
    assert b'"version":2' in migrated.to_json()
    assert Background.from_json(migrated.to_json()) == migrated


def test_400_rows_of_a_slow_sensor_can_be_learned_and_a_drift_from_them_is_found():
    background = learn_background(60 + 0.1 * generate_white_noise(400), rate=1)
    x = 60 + 0.1 * generate_white_noise(7200, 1) + np.linspace(0, 35, 7200)
    events = collect_events(Tracker(1, background=background), x)
    [alarm] = filter_events(events, "alarm")
    assert (alarm.kind, alarm.t < 600) == ("mean_up", True)
    assert alarm.value_before == pytest.approx(60, abs=0.05)


def test_a_saved_background_holds_the_long_time_scales():
    background = learn_background(generate_white_noise(8000 * 120))
    healthy = generate_white_noise(8000 * 60, 1)
    line = 0.07 * np.sin(2 * np.pi * 1000.3 / 8000 * np.arange(len(healthy)))
    for x, kinds in ((healthy, []), (1.2 * healthy, ["level_up"]), (healthy + line, ["tone"])):
        events = collect_events(Tracker(8000, background=background), x)
        assert [found.kind for found in filter_events(events, "detection")] == kinds


def test_a_background_with_lists_of_the_wrong_length_is_refused():
    content = learn_background(generate_white_noise(40_000)).to_json()
    damaged = Background.from_json(content.replace(b'"spectrum":[', b'"spectrum":[1,'))
    with pytest.raises(InputError, match="damaged"):
        Tracker(8000, background=damaged).push(np.zeros(9))


def test_a_constant_channel_is_learned_beside_others_and_its_jump_is_found():
    x = np.column_stack([generate_white_noise(1000), np.full(1000, 21.0)])
    background = learn_background(x[:400], rate=1)
    x[700:, 1] = 60
    tracker = Tracker(1, background=background, false_alarms_per_hour=0.01)
    [found] = filter_events(collect_events(tracker, x), "detection")
    assert (found.kind, found.start, found.channels) == ("mean_up", 700, [1])
    with pytest.raises(InputError, match="too little signal"):
        learn_background(np.zeros(1000), rate=1)
