import numpy as np
import pytest

from eefstream import InputError, Tracker
from tests.support.commands import parse_records, run_command
from tests.support.trackers import collect_alarm_records


def test_an_excursion_is_one_event_although_it_crosses_the_limit_often():
    samples = np.full(300, 50.0)
    samples[5:100:4], samples[41] = 91, 97
    [alarm, detection, clear], _ = collect_alarm_records(samples, 1, detect=False, limits="5:90")
    assert (alarm.kind, alarm.t, alarm.value_before, alarm.value_after) == ("limit", 6, 90, 91)
    assert (detection.start, detection.end, detection.value_after) == (5, 98, 97)
    assert (clear.id, clear.t) == (alarm.id, 128)


def test_a_gap_does_not_end_an_excursion():
    samples = np.array([0.0] * 10 + [np.nan] * 500 + [0.0] * 10)
    events, tracker = collect_alarm_records(samples, 1, detect=False, limits=(5, None))
    assert len(events) == 1
    assert tracker.active_alarms == events


def test_named_limits_override_the_common_ones(tmp_path):
    rows = [f"{t},{60 + t % 3},{4 + t % 2 + 3 * (t > 20)}" for t in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["time,temperature,pressure", *rows]))
    result = run_command("track", tmp_path / "a.csv", "--limits", "5:90", "--limits", "pressure=:6")
    [alarm] = parse_records(result.stdout, "alarm")
    assert (alarm["channel_names"], alarm["start"]) == (["pressure"], 21)


@pytest.mark.parametrize("limits", ["90:5", "5", "a:b", (1, 2, 3)])
def test_invalid_limits_are_refused(limits):
    with pytest.raises(InputError, match="limits must"):
        Tracker(1, limits=limits)
