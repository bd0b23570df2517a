import math

import numpy as np
import pytest

from eefstream.arrival_clock import ArrivalClock


def compute_indices(arrival_times):
    """Return the indices of blocks of 0.1 s at 100 Hz that arrive at `arrival_times`."""
    clock, indexed = ArrivalClock(100, tolerance_seconds=0.25), []
    for now in arrival_times:
        indexed += clock.add_samples(np.zeros((10, 1)), now)
    return [index for index, _ in indexed + clock.release_expired_blocks(math.inf)]


@pytest.mark.parametrize(
    "arrival_times",
    [[0, 0.15, 0.2, 0.42, 0.43], [0, *[0.6] * 6], [0.101 * step for step in range(1000)]],
    ids=["jitter", "backlog", "drift"],
)
def test_a_delay_without_loss_gives_contiguous_indices(arrival_times):
    assert compute_indices(arrival_times) == list(range(0, 10 * len(arrival_times), 10))


def test_a_delay_without_a_backlog_is_a_gap_of_that_length():
    assert compute_indices([0, 0.1, 1.2, 1.3]) == [0, 10, 120, 130]
