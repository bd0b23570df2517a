"""The default detector on real recordings. tools/evaluate.py prints the whole table."""

import numpy as np
import pytest
import soundfile
from scipy import signal

from eefstream import InputError, Tracker
from tests.support.signals import collect_events, filter_events, get_recording_path


def find_starts(x, rate, **options):
    return np.array(
        [d.start for d in filter_events(collect_events(Tracker(rate, **options), x), "detection")]
    )


def get_nearest_error(found, t):
    return np.abs(np.append(found, np.inf) - t).min()


@pytest.fixture(scope="module")
def sea():
    return np.concatenate(
        [soundfile.read(get_recording_path(f"hydrophone/ambient_{i}.flac"))[0] for i in "12"]
    )


def test_sea_noise_is_quiet(sea):
    assert len(find_starts(sea, 8000)) <= 1


def test_tones_at_0_db_are_found_in_sea_noise(sea):
    x, times = sea.copy(), range(20, 590, 15)
    spectrum = signal.welch(sea, 8000, nperseg=1024)
    for t, hz in zip(times, np.random.default_rng(0).uniform(200, 3600, 99), strict=False):
        amplitude = np.sqrt(8000 * np.interp(hz, *spectrum))
        x[t * 8000 :][:8000] += amplitude * np.sin(2 * np.pi * hz / 8000 * np.arange(8000))
    found = find_starts(x, 8000)
    assert np.mean([get_nearest_error(found, t) < 0.2 for t in times]) >= 0.9


def test_earthquakes_are_picked_where_analysts_picked_them():
    traces = np.load(get_recording_path("seismic/picks.npz"))["z"]
    crops = zip(traces, np.random.default_rng(7).integers(0, 500, len(traces)), strict=True)
    errors = np.array(
        [get_nearest_error(find_starts(z[cut:], 100), 30 - cut / 100) for z, cut in crops]
    )
    assert (errors <= 1).mean() >= 0.9
    assert (errors <= 0.1).mean() >= 0.8


def test_the_end_of_constant_padding_is_no_event():
    for z in np.load(get_recording_path("seismic/padded.npz"))["z"]:
        padding = np.argmax(z != z[0]) / 100
        assert Tracker(100).push(z).state[0] == "flat"
        assert get_nearest_error(find_starts(z, 100), padding) > 5


@pytest.mark.parametrize("fault", ["105_inner007_1797rpm", "130_outer007at6_1796rpm"])
def test_a_faulty_bearing_differs_from_a_healthy_one(fault):
    healthy = signal.decimate(
        soundfile.read(get_recording_path("bearing/97_normal_1796rpm.wav"))[0][:, 0], 4
    )
    faulty = soundfile.read(get_recording_path(f"bearing/{fault}.wav"))[0][:, 0]
    spliced = np.concatenate([healthy / healthy.std(), faulty / faulty.std()])
    assert find_starts(spliced, 12_000) == pytest.approx([len(healthy) / 12_000], abs=0.1)
    learner = Tracker(12_000, learn=True)
    learner.push(healthy[:30_000])
    assert len(find_starts(healthy[30_000:], 12_000, background=learner.background())) == 0
    assert len(find_starts(faulty, 12_000, background=learner.background())) == 1


def test_a_knock_on_a_ship_is_an_impulse_as_long_as_the_knock():
    x, rate = soundfile.read(get_recording_path("ships/tanker_9.flac"))
    knock = filter_events(collect_events(Tracker(rate), x), "detection")[0]
    assert (knock.kind, knock.start) == ("impulse", pytest.approx(8.33, abs=0.05))
    assert 0.01 < knock.end - knock.start < 0.15


def test_a_higher_false_alarm_rate_gives_more_events_up_to_a_named_limit():
    x, rate = soundfile.read(get_recording_path("hydrophone/right_whale.wav"))
    counts = [len(find_starts(x, rate, false_alarms_per_hour=n)) for n in (1, 100, 500)]
    assert counts[0] < counts[1] < counts[2]
    with pytest.raises(InputError, match="at most 878"):
        Tracker(rate, false_alarms_per_hour=100_000)


@pytest.mark.parametrize(("gain_db", "seconds"), [(3, 0.001), (6, 8), (10, 60)])
def test_sea_noise_that_gets_louder_is_found(sea, gain_db, seconds):
    x = sea[: 420 * 8000] - sea.mean()
    x *= 10 ** (gain_db / 20 * np.clip((np.arange(len(x)) / 8000 - 300) / seconds, 0, 1))
    [alarm] = [a for a in filter_events(collect_events(Tracker(8000), x), "alarm") if a.t > 290]
    assert (alarm.kind, alarm.t < 330 + seconds) == ("level_up", True)
