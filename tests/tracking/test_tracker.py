import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eefstream import InputError, Tracker
from tests.support.signals import (
    KAY_AR4,
    filter_events,
    generate_ar_process,
    generate_white_noise,
)
from tests.support.trackers import assert_least_squares, create_tracker


@given(
    cuts=st.lists(st.integers(0, 3000), max_size=12),
    hop=st.sampled_from([1, 7, 32, 130]),
    channels=st.sampled_from([1, 3, 9]),
    forget=st.sampled_from([None, 0.99]),
)
def test_any_split_gives_the_same_frames_and_events(cuts, hop, channels, forget):
    x = np.vstack(
        [
            generate_white_noise((1500, channels)),
            generate_ar_process(KAY_AR4, 1500, records=(channels,)).T,
        ]
    )
    x[700:720], x[2000, 0] = np.nan, np.inf

    def push_blocks(blocks):
        tracker = Tracker(1000, 96, hop, 6, null="white", forget=forget)
        return [*map(tracker.push, blocks), tracker.close()]

    whole, parts = push_blocks([x]), push_blocks(np.split(x, sorted(cuts)))
    for column in ("t", "order", "variances", "glr", "statistic", "state"):
        joined = np.concatenate([getattr(part, column) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole[0], column))
    assert [e for u in parts for e in u.events] == [e for u in whole for e in u.events]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u2", "i4", "i8", "f2", "f4", "?"])
def test_loud_samples_of_any_real_type_do_not_overflow(dtype):
    kind = np.dtype(dtype)
    x = generate_white_noise((1000, 9))
    if kind.kind in "iu":
        x = np.where(x > 0, np.iinfo(kind).max, np.iinfo(kind).min)
    x = (x > 0 if kind.kind == "b" else x).astype(kind)
    for samples in (x, x[:, 0]):
        expected = create_tracker().push(samples.astype(float)).variances
        np.testing.assert_array_equal(create_tracker().push(samples).variances, expected)


def test_silence_is_flat_and_tracking_recovers():
    update = create_tracker().push(
        np.concatenate([generate_white_noise(999), np.zeros(3000), generate_white_noise(999, 1)])
    )
    assert [event.state for event in filter_events(update.events, "status")] == ["ok", "flat", "ok"]
    assert np.isfinite(update.scores).all()
    assert (update.order[update.state == "flat"] == 0).all()


@pytest.mark.parametrize("lost_count", [17, 100_000])
def test_a_jump_in_the_index_is_a_run_of_nan(lost_count):
    x = generate_ar_process(KAY_AR4, 2000 + lost_count) + 1e3
    tracker = create_tracker()
    tracker.push(x[:1000])
    after = tracker.push(x[1000 + lost_count :], index=1000 + lost_count)
    x[1000 : 1000 + lost_count] = np.nan
    with_nan = create_tracker().push(x)
    assert after.t[0] >= (1000 + lost_count + 256) / 1000
    np.testing.assert_array_equal(after.t, with_nan.t[with_nan.t > 1])
    assert_least_squares(after, x, 256)
    for update in (after, with_nan):
        [gap] = filter_events(update.events, "gap")
        assert (gap.start, gap.end, gap.channel) == (1, (1000 + lost_count) / 1000, None)
    assert (tracker.summary().samples, tracker.summary().lost_samples) == (2000, lost_count)


def test_repeated_samples_are_dropped():
    x, tracker = generate_white_noise(1000), create_tracker()
    tracker.push(x[:600])
    assert_least_squares(tracker.push(x[500:], index=500), x, 256)
    assert tracker.index == 1000


def test_a_dead_channel_does_not_stop_the_others():
    x = generate_white_noise((1000, 2))
    x[:, 1] = np.nan
    tracker = create_tracker()
    update = tracker.push(x)
    assert update.state[-1].tolist() == ["ok", "gap"]
    assert np.isfinite(update.variances).all()
    assert [gap.channel for gap in filter_events(tracker.close().events, "gap")] == [1]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [([1j], "real"), (np.zeros((2, 9000)), "channels"), (np.zeros((2, 2, 2)), "shape")],
)
def test_samples_of_the_wrong_type_or_shape_are_named(samples, cause):
    with pytest.raises(InputError, match=cause):
        create_tracker().push(samples)


def test_samples_before_the_first_index_are_not_lost():
    tracker = create_tracker(first_index=30_000)
    update = tracker.push(generate_white_noise(1000), index=30_000)
    assert not filter_events(update.events, "gap")
    assert update.t[0] > 30
    assert (tracker.summary().samples, tracker.summary().lost_samples) == (1000, 0)
