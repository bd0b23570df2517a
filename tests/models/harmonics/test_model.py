import csv

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from eefstream import InputError, Tracker
from tests.support.commands import run_expecting_error, run_for_records
from tests.support.signals import collect_events, generate_white_noise, get_recording_path

RATE, AMPLITUDES = 8000, np.array([1, 0.1, 0.5, 0.03, 0.2])
TIMES = np.arange(20 * RATE) / RATE
RPM = 1000 + 200 * TIMES
REVOLUTIONS = RPM.cumsum() / 60 / RATE
VIBRATION = sum(a * np.cos(2 * np.pi * h * REVOLUTIONS + h) for h, a in enumerate(AMPLITUDES, 1))
VIBRATION = VIBRATION + 0.005 * generate_white_noise(len(TIMES)) + 7


def track_harmonics(x, rate=RATE, **settings):
    return Tracker(rate, model="harmonics", **settings).push(x)


def compute_error_db(actual, expected):
    return np.abs(20 * np.log10(actual / expected))


@pytest.mark.parametrize(
    ("speed", "settings"),
    [
        (RPM / 10, {"rpm_scale": 10}),
        (REVOLUTIONS % 1 < 0.1, {"pulses": 1}),
        (
            np.sin(2 * np.pi * 12 * REVOLUTIONS) * (REVOLUTIONS % 1 < 11 / 12)
            + 0.05 * generate_white_noise(len(TIMES)),
            {"pulses": 12},
        ),
    ],
    ids=["speed", "pulses", "a missing tooth"],
)
def test_a_run_up_has_accurate_amplitudes(speed, settings):
    update = track_harmonics(np.c_[speed, VIBRATION], rpm_channel=0, **settings)
    assert compute_error_db(update.amplitudes[:, 0, :5], AMPLITUDES).max() < 0.13
    np.testing.assert_allclose(update.rpm[:, 0], 1000 + 200 * (update.t - 0.256), rtol=1e-3)
    assert (update.order == 5).all()


def test_a_run_up_is_tracked_without_a_tachometer():
    update = track_harmonics(VIBRATION, rpm="800-6000")
    np.testing.assert_allclose(update.rpm, 1000 + 200 * (update.t - 0.256), rtol=0.02)
    assert np.median(compute_error_db(update.amplitudes[:, :5], AMPLITUDES), axis=0).max() < 0.2


def test_half_orders_at_a_fixed_speed_and_none_in_noise():
    x = np.c_[
        np.cos(2 * np.pi * 45 * TIMES) + generate_white_noise(len(TIMES)),
        generate_white_noise(len(TIMES), seed=1),
    ]
    update = track_harmonics(x, rpm=1800, half_orders=True)
    assert update.shaft_orders[0, 0, :3].tolist() == [0.5, 1, 1.5]
    assert update.amplitudes[:, 0, 2].mean() == pytest.approx(1, abs=0.02)
    assert np.median(update.order, axis=0).tolist() == [3, 0]


def test_a_stopped_shaft_silence_and_gaps_give_no_orders_however_they_are_split():
    x = np.c_[VIBRATION, RPM]
    x[:16_000, 1], x[40_000:50_000, 0], x[80_000:80_100], x[99_000, 1] = 0, 0, np.nan, np.nan
    update = track_harmonics(x, rpm_channel=1)
    assert not update.order[(update.t[:, None] < 2) | (update.state == "flat")].any()
    assert update.order[-1, 0] == 5
    trackers = (Tracker(RATE, model="harmonics", rpm_channel=1) for _ in range(2))
    assert collect_events(next(trackers), x) == collect_events(next(trackers), x, 999)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "--rpm 1800"),
        ({"rpm": 60, "window": 4096}, "--window of over 1.25s"),
        ({"rpm": 1800, "pfa": 2}, "pfa must be .* got 2"),
        ({"rpm": 1800, "pulses": 2}, "need --rpm-channel"),
        ({"rpm": 300_000}, "rpm must be below 230400 at 8000 Hz, got 300000"),
        ({"rpm": "fast"}, "LOW-HIGH"),
        ({"rpm_channel": 0}, "besides"),
        ({"rpm": 1800, "forget": 0.99}, "forget applies to model 'ar'"),
    ],
)
def test_invalid_settings_name_their_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        track_harmonics(VIBRATION, **settings)


@pytest.fixture
def car_run_up():
    """The cabin sound, the speed in rpm, and their sample rate."""
    x, rate = soundfile.read(get_recording_path("runup/car_cabin.wav"))
    return x[:, 0], x[:, 1] * 4821.43, rate


def test_order_two_of_a_real_run_up_matches_direct_demodulation(car_run_up):
    sound, rpm, rate = car_run_up
    update = track_harmonics(np.c_[sound, rpm], rate, rpm_channel=1)
    taper = np.hanning(update.window)
    baseband = sound * np.exp(-4j * np.pi * rpm.cumsum() / 60 / rate)
    windows = [baseband[: round(t * rate)][-update.window :] for t in update.t]
    expected = 2 * np.abs(np.array(windows) @ taper) / taper.sum()
    assert compute_error_db(update.amplitudes[:, 0, 1], expected).max() < 0.03


def test_the_speed_of_a_real_run_up_is_estimated_from_its_main_order(car_run_up):
    sound, rpm, rate = car_run_up
    update = track_harmonics(sound, rate, rpm=(800, 6000), main_order=2)
    expected = [rpm[: round(t * rate)][-update.window :].mean() for t in update.t]
    np.testing.assert_allclose(update.rpm, expected, rtol=0.02)


@pytest.mark.parametrize("name", ["105_inner007_1797", "130_outer007at6_1796", "97_normal_1796"])
def test_the_speed_of_real_bearings_is_estimated_in_every_frame(name):
    x, rate = soundfile.read(get_recording_path(f"bearing/{name}rpm.wav"))
    np.testing.assert_allclose(
        track_harmonics(x, rate, rpm="1000-3000").rpm, int(name[-4:]), rtol=0.005
    )


def test_the_command_takes_the_speed_from_a_named_column(tmp_path):
    path = tmp_path / "a.csv"
    np.savetxt(
        path, np.c_[TIMES, RPM, VIBRATION][:40_000], delimiter=",", header="time,speed,vibration"
    )
    flags = "--model", "harmonics", "--rpm-channel", "speed", "--frames", "--to", "-"
    last = run_for_records("track", path, *flags, "--to", tmp_path / "a.html", kind="frame")[-1]
    assert (last["channel"], last["order"]) == (0, 5)
    assert last["amplitudes"][:5] == pytest.approx(AMPLITUDES, rel=0.05)
    assert last["peaks_hz"][1] == pytest.approx(2 * last["rpm"] / 60, rel=1e-3)
    assert "Shaft orders by speed" in (tmp_path / "a.html").read_text()
    assert "applies to model 'harmonics'" in run_expecting_error("track", path, "--rpm", 1800)


@pytest.mark.parametrize("pole", [0, 0.99])
def test_noise_has_no_speed_and_the_default_window_fits_a_slow_shaft(pole):
    update = track_harmonics(
        lfilter([1], [1, -pole], generate_white_noise(120 * RATE)), rpm="60-200"
    )
    assert len(update) > 50
    assert np.isnan(update.rpm).all()
    assert not update.order.any()


@pytest.mark.parametrize("use_config", [False, True])
def test_each_listed_order_has_a_csv_column_for_its_amplitude_and_its_phase(tmp_path, use_config):
    angles = 2 * np.pi * 30 * TIMES
    x = np.cos(angles + 0.5) + 0.2 * np.cos(5.415 * angles - 1)
    soundfile.write(tmp_path / "a.wav", x + 0.01 * generate_white_noise(len(x)), RATE, "FLOAT")
    (tmp_path / "c.toml").write_text("orders = [1, 5.415]")
    orders = ("--config", tmp_path / "c.toml") if use_config else ("--orders", "1,5.415")
    arguments = "--model", "harmonics", "--rpm", 1800, "--frames", "--to", tmp_path / "a.csv"
    run_for_records("track", tmp_path / "a.wav", *orders, *arguments)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    expected = {"order_1": 1, "order_1_deg": 28.65, "order_5.415": 0.2, "order_5.415_deg": -57.3}
    for name, value in expected.items():
        np.testing.assert_allclose([float(row[name]) for row in rows], value, rtol=0.015)


def test_the_octave_of_a_real_run_up_is_found_without_a_hint(car_run_up):
    sound, rpm, rate = car_run_up
    update = track_harmonics(sound, rate, rpm="900-5000")
    expected = [rpm[: round(t * rate)][-update.window :].mean() for t in update.t]
    assert np.mean(abs(update.rpm / expected - 1) < 0.02) >= 0.9


def test_one_unrelated_line_at_half_the_speed_does_not_halve_a_track():
    shaft = sum(np.sin(2 * np.pi * 50 * h * TIMES) / h for h in (1, 2, 3))
    line = 0.2 * np.sin(2 * np.pi * 25 * TIMES) * (TIMES > 5)
    update = track_harmonics(shaft + line + 0.3 * generate_white_noise(len(TIMES)), rpm="900-5000")
    np.testing.assert_allclose(update.rpm, 3000, rtol=0.01)
