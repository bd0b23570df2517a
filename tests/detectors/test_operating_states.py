import numpy as np
import pytest

from eefstream import Background, InputError, Tracker
from tests.support.signals import (
    build_resonant_filter,
    collect_events,
    filter_events,
    generate_ar_process,
    generate_white_noise,
)

RATE = 4000
RUNNING, LOADED = build_resonant_filter((0.9, 0.1)), build_resonant_filter((0.9, 0.2))
WEAR = 10 ** (2 / 20)


def build_envelope(schedule, rate, ramp_seconds):
    """Return the values of `schedule`, pairs of seconds and value, joined by linear ramps."""
    ends = np.cumsum([seconds for seconds, _ in schedule])
    times = np.column_stack([np.r_[0, ends[:-1] + ramp_seconds], ends]).ravel()
    values = np.repeat([value for _, value in schedule], 2)
    return np.interp(np.arange(ends[-1] * rate) / rate, times, values)


def generate_vibration(schedule, seed, ramp_seconds=2.0, machine=RUNNING):
    gains = build_envelope(schedule, RATE, ramp_seconds)
    floor = 0.05 * generate_white_noise(len(gains), seed + 100)
    return gains * generate_ar_process(machine, len(gains), seed) + floor


def generate_process_values(schedule, seed):
    """Return a flow that is exactly 0 at a stop, a pressure and a temperature, at 1 Hz."""
    load = build_envelope(schedule, 1, 8)
    noise = np.random.default_rng(seed).standard_normal((3, len(load)))
    flow = load * 50 + (load > 0) * 0.5 * noise[0]
    return np.column_stack([flow, 1 + 3 * load + 0.02 * noise[1], 40 + 0.1 * noise[2]])


def learn_background(samples, rate=RATE):
    learner = Tracker(rate, learn=True)
    learner.push(samples)
    return Background.from_json(learner.background().to_json())


def find_alarms(samples, background, **options):
    tracker = Tracker(background.rate, background=background, **options)
    return filter_events(collect_events(tracker, samples), "alarm")


@pytest.fixture(scope="module")
def pump():
    return learn_background(generate_vibration([(60, 1), (40, 0), (60, 1), (20, 0)], 0))


def test_running_and_stopped_are_two_states_with_their_shares(pump):
    assert pump.version == 3
    assert [state.share for state in pump.states] == pytest.approx([0.67, 0.33], abs=0.03)


def test_a_steady_or_drifting_signal_is_one_state_of_version_2():
    steady = generate_vibration([(150, 1)], 0)
    for samples in (steady, steady * np.geomspace(1, 4, len(steady))):
        background = learn_background(samples)
        assert (background.version, len(background.list_states())) == (2, 1)


@pytest.mark.parametrize("ramp_seconds", [0.001, 1, 4])
@pytest.mark.parametrize("first_gain", [0, 1])
def test_starts_and_stops_raise_no_alarm(pump, first_gain, ramp_seconds):
    schedule = [(20, first_gain), (20, 1 - first_gain)] * 2
    assert find_alarms(generate_vibration(schedule, 1, ramp_seconds), pump) == []


def test_2_db_of_wear_is_found_within_20_seconds(pump):
    [alarm] = find_alarms(generate_vibration([(20, 0), (30, 1), (30, WEAR)], 2), pump)
    assert (alarm.kind, 50 < alarm.t < 70) == ("level_up", True)


@pytest.mark.parametrize("gain", [WEAR, 3, 0.3])
def test_a_start_into_no_learned_state_is_one_alarm(pump, gain):
    [alarm] = find_alarms(generate_vibration([(20, 0), (40, gain)], 3), pump)
    assert 20 < alarm.t < 40


def test_a_click_within_a_state_is_reported_with_its_own_onset(pump):
    samples = generate_vibration([(30, 1)], 4)
    samples[15 * RATE] += 100
    events = collect_events(Tracker(RATE, background=pump), samples)
    [detection] = filter_events(events, "detection")
    assert (detection.kind, detection.start) == ("impulse", pytest.approx(15, abs=0.05))


def test_loads_that_differ_only_in_spectrum_are_states():
    def generate_loads(seed):
        machines = enumerate([RUNNING, LOADED, RUNNING], seed)
        parts = [generate_vibration([(30, 1)], i, machine=machine) for i, machine in machines]
        return np.concatenate([part / part.std() for part in parts])

    background = learn_background(generate_loads(0))
    assert len(background.states) == 2
    assert find_alarms(generate_loads(5), background) == []


@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
def test_process_values_have_a_state_for_each_load(columns):
    training = generate_process_values([(900, 1), (600, 0), (900, 0.6), (600, 1)], 0)
    background = learn_background(training[:, columns], rate=1)
    assert len(background.states) == 3
    schedule = [(300, 0), (300, 0.6), (300, 1), (300, 0), (300, 1), (300, 0.9)]
    samples = generate_process_values(schedule, 1)[:, columns]
    [alarm] = find_alarms(samples, background, false_alarms_per_hour=0.05)
    assert (alarm.kind, 1500 < alarm.t < 1570) == ("mean_down", True)


def test_results_do_not_depend_on_the_split_or_on_a_restored_checkpoint(pump):
    samples = generate_vibration([(10, 0), (15, 1), (15, 2), (10, 0)], 6)
    samples[50_000:53_000] = np.nan
    whole = Tracker(RATE, background=pump).push(samples)
    tracker, events, scores = Tracker(RATE, background=pump), [], []
    for block in np.array_split(samples, 37):
        update, state = tracker.push(block), tracker.export_state()
        events += update.events
        scores.append(update.statistic)
        tracker = Tracker(RATE, background=pump)
        tracker.restore_state(state)
    assert len(filter_events(events, "detection")) == 1
    assert events == whole.events
    np.testing.assert_array_equal(np.concatenate(scores), whole.statistic)


def test_learning_does_not_depend_on_the_split_or_on_an_earlier_export(pump):
    learner = Tracker(RATE, learn=True)
    for block in np.array_split(generate_vibration([(60, 1), (40, 0), (60, 1), (20, 0)], 0), 7):
        learner.push(block)
        background = learner.background()
    assert Background.from_json(background.to_json()) == pump


@pytest.mark.parametrize("has_states", [False, True])
def test_an_accepted_event_becomes_a_further_normal_state(pump, has_states):
    background = pump if has_states else learn_background(generate_vibration([(60, 1)], 0))
    samples = generate_vibration([(10, 1), (70, 2), (30, 1), (30, 2), (30, 4)], 7)
    tracker = Tracker(RATE, background=background)
    [alarm] = filter_events(tracker.push(samples[: 30 * RATE]).events, "alarm")
    tracker.accept_alarms()
    [detection] = filter_events(tracker.push(samples[30 * RATE : 35 * RATE]).events, "detection")
    assert (detection.id, detection.lasting, tracker.states) == (alarm.id, True, ["warming"])
    tracker.push(samples[35 * RATE : 60 * RATE])
    restored = Tracker(RATE, background=background)
    restored.restore_state(tracker.export_state())
    [later] = filter_events(restored.push(samples[60 * RATE :]).events, "alarm")
    assert (140 < later.t < 160, restored.states) == (True, ["ok"])


def test_auto_accept_learns_a_lasting_change_and_finds_the_next(pump):
    samples = generate_vibration([(10, 1), (80, 2), (20, 4)], 8)
    alarms = find_alarms(samples, pump, auto_accept=20)
    assert [alarm.start for alarm in alarms] == pytest.approx([10, 90], abs=2)


def test_a_damaged_profile_is_refused(pump):
    damaged = Background.from_json(pump.to_json().replace(b'"means":[[', b'"means":[[1,'))
    with pytest.raises(InputError, match="damaged"):
        Tracker(RATE, background=damaged).push(np.zeros(9))
