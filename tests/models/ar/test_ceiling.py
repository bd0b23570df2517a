from copy import deepcopy

import numpy as np
import pytest

from eefstream import Tracker
from tests.support.signals import KAY_AR4, generate_ar_process


def generate_echo(count, seed=0):
    """An AR(90) process whose best order under a ceiling of 16 is 1, far from that ceiling."""
    return generate_ar_process(np.convolve([1, -0.8], [1, *[0] * 88, -0.7]), count, seed)


SPLICE = np.concatenate(
    [
        generate_ar_process(KAY_AR4, 50_000),
        generate_echo(50_000),
        generate_ar_process(KAY_AR4, 9000),
    ]
)


def test_the_default_order_is_that_of_the_highest_ceiling():
    update = Tracker(8000, detect=False).push(SPLICE)
    expected = Tracker(8000, max_order=256, detect=False).push(SPLICE)
    assert np.median(expected.order[220:380]) == 90
    assert np.mean(update.order == expected.order) > 0.95
    np.testing.assert_array_equal(update.scores.argmax(axis=-1), update.order)
    np.testing.assert_allclose(update.variances[:, :17], expected.variances[:, :17], rtol=1e-7)


def test_a_simple_signal_keeps_the_lowest_ceiling_and_returns_to_it():
    tracker = Tracker(8000, detect=False)
    assert set(tracker.push(SPLICE[:50_000]).ceiling) == {16}
    assert tracker.push(SPLICE[50_000:100_000]).ceiling[-1] > 90
    assert tracker.push(generate_ar_process(KAY_AR4, 600_000)).ceiling[-1] == 16


@pytest.mark.parametrize("forget", [None, 0.999])
@pytest.mark.parametrize("block_length", [256, 1000, 30_001])
def test_a_moving_ceiling_gives_the_same_frames_for_any_split(block_length, forget):
    tracker = Tracker(8000, detect=False, coefficients=True, forget=forget)
    expected = deepcopy(tracker).push(SPLICE)
    starts = range(0, len(SPLICE), block_length)
    updates = [tracker.push(SPLICE[start : start + block_length]) for start in starts]
    assert len(set(expected.ceiling)) > 1
    for name in ("order", "ceiling", "variances", "glr", "coefficients", "peaks_hz"):
        actual = np.concatenate([getattr(update, name) for update in updates])
        np.testing.assert_array_equal(actual, getattr(expected, name))


def test_an_explicit_max_order_is_never_exceeded():
    update = Tracker(8000, max_order=16, detect=False).push(SPLICE)
    assert set(update.ceiling) == {16}
    assert update.variances.shape[-1] == 17
