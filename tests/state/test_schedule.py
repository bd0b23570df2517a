from collections import Counter
from functools import partial

import pytest

from eefstream.state.schedule import CheckpointSchedule


def collect_saves(stream_count, changed_count, seconds):
    """Return the pairs of a time and a stream, polling four times a second."""
    schedule, keys, saves = CheckpointSchedule(), [], []
    for key in range(stream_count):
        schedule.add_stream(key, 1, partial(keys.append, key))
    for step in range(4 * seconds + 1):
        for key in range(changed_count):
            schedule.mark_changed(key)
        schedule.save_due_checkpoints(step / 4)
        saves += [(step / 4, key) for key in keys]
        keys.clear()
    return saves


@pytest.mark.parametrize("stream_count", [1, 7, 180])
def test_each_stream_is_saved_within_10_seconds(stream_count):
    saves = collect_saves(stream_count, stream_count, 10)
    assert {key for _, key in saves} == set(range(stream_count))


def test_1000_streams_are_spread_over_50_seconds():
    saves = collect_saves(1000, 1000, 50)
    assert sorted(key for _, key in saves) == list(range(1000))
    assert max(Counter(time for time, _ in saves).values()) == 5


def test_an_unchanged_stream_is_skipped():
    assert {key for _, key in collect_saves(10, 2, 30)} == {0, 1}
