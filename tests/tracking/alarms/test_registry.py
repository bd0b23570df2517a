import numpy as np
import pytest

from eefstream import Tracker
from tests.support.signals import filter_events
from tests.support.trackers import collect_alarm_records


def generate_fault(kind, rate, seconds, start, end=np.inf):
    t = np.arange(round(seconds * rate)) / rate
    noise, is_on = np.random.default_rng(0).standard_normal(len(t)), (t >= start) & (t < end)
    faults = {
        "louder": 2 * noise,
        "slightly_louder": 0.3 * noise,
        "quieter": -0.8 * noise,
        "tone": np.sin(2 * np.pi * 0.123 * rate * t),
        "faint_tone": 0.12 * np.sin(2 * np.pi * 0.123 * rate * t),
        "step": np.full(len(t), 8.0),
    }
    return noise + is_on * faults[kind]


CASES = [
    *[(kind, 4000, 100) for kind in ("louder", "slightly_louder", "quieter", "tone", "faint_tone")],
    *[(kind, 100, 500) for kind in ("louder", "tone", "step")],
    *[(kind, 1, 2000) for kind in ("louder", "quieter", "step")],
]


@pytest.mark.parametrize(("kind", "rate", "period"), CASES)
def test_a_lasting_fault_stays_in_alarm(kind, rate, period):
    samples = generate_fault(kind, rate, 4 * period, period)
    events, tracker = collect_alarm_records(samples, rate, false_alarms_per_hour=0.05)
    assert [event.type for event in events] == ["alarm", "detection"]
    assert tracker.active_alarms == events[:1]


@pytest.mark.parametrize(("kind", "rate", "period"), CASES)
def test_a_fault_that_ends_is_cleared_and_its_end_does_not_stay_in_alarm(kind, rate, period):
    samples = generate_fault(kind, rate, 5 * period, period, 3 * period)
    events, tracker = collect_alarm_records(samples, rate, false_alarms_per_hour=0.05)
    clear = filter_events(events, "clear")[0]
    assert (clear.id, clear.reason) == (1, "recovered")
    assert 3 * period < clear.t < 3.4 * period
    assert not tracker.active_alarms


def test_a_stop_is_not_the_recovery_of_a_loud_machine():
    samples = generate_fault("louder", 4000, 200, 50)
    samples[120 * 4000 :] *= 0.01
    events, tracker = collect_alarm_records(samples, 4000)
    assert [alarm.kind for alarm in tracker.active_alarms] == ["level_up", "level_down"]
    assert not filter_events(events, "clear")


def test_two_steps_are_both_cleared_by_one_return():
    samples = generate_fault("step", 1, 8000, 1000, 5000)
    samples[3000:5000] += 15
    events, tracker = collect_alarm_records(samples, 1, false_alarms_per_hour=0.05)
    assert [clear.id for clear in filter_events(events, "clear")] == [1, 2, 3]
    assert not tracker.active_alarms


@pytest.mark.parametrize("block_length", [1, 37, 1000])
def test_clears_are_the_same_for_any_split(block_length):
    samples = generate_fault("louder", 1, 4000, 1000, 2000) + generate_fault("step", 1, 4000, 3000)
    samples[2010:2050] = np.nan
    options = {"limits": ":9", "auto_accept": "30min"}
    expected, _ = collect_alarm_records(samples, 1, **options)
    assert filter_events(expected, "clear")
    assert collect_alarm_records(samples, 1, block_length, **options)[0] == expected


def test_an_accepted_change_is_the_new_normal():
    samples = generate_fault("step", 1, 5000, 1000, 3000)
    _, tracker = collect_alarm_records(samples[:2000], 1, false_alarms_per_hour=0.05)
    [clear] = tracker.accept_alarms().events
    assert (clear.id, clear.t, clear.reason) == (1, 2000, "accepted")
    assert not filter_events(tracker.push(samples[2000:]).events, "clear")
    assert [alarm.kind for alarm in tracker.active_alarms] == ["mean_down"]


def test_a_change_is_accepted_automatically():
    samples = generate_fault("step", 1, 2000, 1000)
    [alarm, _, clear], _ = collect_alarm_records(samples, 1, auto_accept="10min")
    assert (clear.reason, clear.t) == ("accepted", alarm.t + 600)


def test_a_fault_against_a_saved_background_ends_with_a_clear():
    learner = Tracker(4000, learn=True)
    learner.push(np.random.default_rng(1).standard_normal(400_000))
    samples = generate_fault("louder", 4000, 80, 10, 60)
    events, _ = collect_alarm_records(samples, 4000, background=learner.background())
    assert [event.type for event in events] == ["alarm", "detection", "clear"]


def test_a_sensor_that_never_returns_keeps_its_first_and_latest_alarms():
    samples = np.random.default_rng(2).standard_normal(400_000) * 3.0 ** (
        np.arange(400_000) // 20_000
    )
    events, tracker = collect_alarm_records(samples, 100, false_alarms_per_hour=0.05)
    ids = [alarm.id for alarm in tracker.active_alarms]
    assert (len(ids), ids[0], ids[-1]) == (16, 1, filter_events(events, "alarm")[-1].id)
    assert {clear.reason for clear in filter_events(events, "clear")} == {"superseded"}


def test_an_absence_is_one_alarm_that_the_next_sample_clears():
    _, tracker = collect_alarm_records(generate_fault("step", 1, 500, 500), 1)
    [alarm] = tracker.report_absence(60).events
    assert (alarm.kind, alarm.start, alarm.t) == ("absent", 500, 560)
    assert not tracker.report_absence(120).events
    detection, clear, gap = tracker.push([0.0], index=900).events
    assert (detection.id, detection.start, detection.end) == (alarm.id, 500, 900)
    assert (clear.id, clear.reason, gap.type) == (alarm.id, "recovered", "gap")


@pytest.mark.parametrize("step", [8, 50])
def test_each_further_step_is_one_more_alarm(step):
    samples = np.random.default_rng(2).standard_normal(6000) + step * (np.arange(6000) // 1000)
    events, tracker = collect_alarm_records(samples, 1)
    assert [(a.kind, a.start) for a in tracker.active_alarms] == [
        ("mean_up", start) for start in range(1000, 6000, 1000)
    ]
    assert len(filter_events(events, "alarm")) == 5
