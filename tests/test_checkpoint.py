import copy
import pickle

import numpy as np
import pytest

from eefstream import InputError, Tracker
from tests.support.signals import filter_events, generate_white_noise

OPTIONS = [
    {},
    {"forget": 0.99},
    {"null": "white"},
    {"detect": False},
    {"model": "tones"},
    {"model": "harmonics", "rpm": "1000-4000"},
]


def generate_scene():
    """Return two channels with an event from 20,000 to 24,000, and a gap."""
    x = generate_white_noise((40_000, 2))
    x[20_000:24_000, 0] += 5 * np.sin(0.3 * np.arange(4000))
    x[30_000:30_100] = np.nan
    return x


def copy_by_pickle(tracker, options):
    return pickle.loads(pickle.dumps(tracker))


def copy_by_deepcopy(tracker, options):
    return copy.deepcopy(tracker)


def copy_by_export(tracker, options):
    restored = Tracker(1000, **options)
    restored.restore_state(tracker.export_state())
    return restored


@pytest.mark.parametrize("copy_tracker", [copy_by_pickle, copy_by_deepcopy, copy_by_export])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("split", [0, 22_001, 30_050])
def test_a_copy_continues_as_the_original_does(copy_tracker, options, split):
    x, original = generate_scene(), Tracker(1000, **options)
    original.push(x[:split])
    duplicate = copy_tracker(original, options)
    expected, actual = original.push(x[split:]), duplicate.push(x[split:])
    assert actual.events + duplicate.close().events == expected.events + original.close().events
    for name in ("t", "order", "variances", "statistic", "threshold", "state"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    assert duplicate.summary() == original.summary()


def test_an_event_that_is_open_in_the_copy_is_closed():
    x, tracker = generate_scene(), Tracker(1000)
    [alarm] = filter_events(tracker.push(x[:22_001]).events, "alarm")
    [detection] = filter_events(copy.deepcopy(tracker).close().events, "detection")
    assert (detection.id, detection.cut_short) == (alarm.id, True)


def test_a_state_of_other_settings_is_refused():
    with pytest.raises(InputError, match="the state has window=256, the tracker 512"):
        Tracker(1000, window=512).restore_state(Tracker(1000).export_state())


def test_an_update_can_be_pickled():
    update = Tracker(1000, coefficients=True).push(generate_scene())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(update)).peaks_hz, update.peaks_hz)
