import numpy as np
import pytest
from scipy.signal import butter, lfilter

from eefstream import Tracker


def track_in_blocks(samples, rate, block_length=None, **options):
    tracker, length = Tracker(rate, **options), block_length or len(samples)
    updates = [tracker.push(samples[i : i + length]) for i in range(0, len(samples), length)]
    updates.append(tracker.close())
    events = [event for update in updates for event in update.events]
    return events, np.concatenate([update.variances for update in updates]), tracker.summary()


def list_detection_starts(events):
    return [event.start for event in events if event.type == "detection"]


def drop_samples(samples, share, seed=0):
    is_lost = np.random.default_rng(seed).random(samples.shape) < share
    return np.where(is_lost, np.nan, samples)


def generate_bursts(is_coloured):
    samples = np.random.default_rng(1).standard_normal(130_000)
    for start in range(10_000, 130_000, 6000):
        samples[start : start + 300] *= 4
    return lfilter(*butter(4, 0.3), samples) if is_coloured else samples


@pytest.mark.parametrize("is_coloured", [False, True])
@pytest.mark.parametrize("share", [0.005, 0.1])
def test_scattered_loss_neither_hides_nor_causes_events(share, is_coloured):
    complete = generate_bursts(is_coloured)
    expected = list_detection_starts(track_in_blocks(complete, 100)[0])
    incomplete = drop_samples(complete, share)
    events, _, summary = track_in_blocks(incomplete, 100)
    assert len(expected) == 20
    np.testing.assert_allclose(list_detection_starts(events), expected, atol=1.0)
    assert summary.lost_samples == np.isnan(incomplete).sum()
    assert summary.tested_share > 0.95


def test_one_lost_sample_of_a_strong_tone_is_no_impulse():
    n = np.arange(200_000)
    samples = np.sin(0.2 * n) + 1e-3 * np.random.default_rng(2).standard_normal(len(n))
    samples[100_000::10_007] = np.nan
    events, _, _ = track_in_blocks(samples, 8000)
    assert {event.type for event in events} == {"status", "order_change", "gap"}


def test_loss_does_not_end_a_flatline():
    samples = 120 + np.random.default_rng(3).standard_normal(3000)
    samples[1500:] = 0
    events, _, _ = track_in_blocks(drop_samples(samples, 0.1), 1)
    assert [e.kind for e in events if e.type == "detection"].count("flatline") == 1


@pytest.mark.parametrize("block_length", [1, 7, 64, 1000])
def test_filled_frames_and_events_are_the_same_for_any_split(block_length):
    samples = drop_samples(np.random.default_rng(4).standard_normal((4096, 2)), 0.05)
    samples[3000:] *= 5
    samples[1000:1017, 0] = samples[2000:2016] = samples[-3] = np.nan
    expected_events, expected_variances, expected_summary = track_in_blocks(samples, 100)
    events, variances, summary = track_in_blocks(samples, 100, block_length)
    assert (events, summary) == (expected_events, expected_summary)
    np.testing.assert_array_equal(variances, expected_variances)


@pytest.mark.parametrize("lost_count", [5, 100_000])
def test_an_index_jump_gives_the_frames_of_as_many_nan(lost_count):
    samples = np.random.default_rng(5).standard_normal(2048 + lost_count + 1000)
    samples[2046] = samples[2048 : 2048 + lost_count] = np.nan
    tracker = Tracker(100)
    first = tracker.push(samples[:2048])
    second = tracker.push(samples[-1000:], index=2048 + lost_count)
    expected = Tracker(100).push(samples)
    np.testing.assert_array_equal(np.concatenate([first.t, second.t]), expected.t)
    assert first.events + second.events == expected.events


def test_a_long_run_is_not_filled():
    samples = np.random.default_rng(6).standard_normal(4096)
    samples[2000:2017] = np.nan
    tracker = Tracker(100)
    ends = np.rint(tracker.push(samples).t * 100)
    assert not ((ends > 2000) & (ends < 2017 + tracker.window)).any()
