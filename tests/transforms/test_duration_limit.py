from functools import partial
from itertools import count

import numpy as np
import pytest

from eefstream.streams import Block
from eefstream.transforms.chain import transform_items
from eefstream.transforms.duration_limit import DurationLimit


def limit_blocks(start_indices, duration):
    blocks = (Block("a", index, 10, np.zeros((10, 1))) for index in start_indices)
    outputs = transform_items(blocks, [partial(DurationLimit, duration)])
    return [(block.index, block.end) for block in outputs]


@pytest.mark.parametrize("duration", [1.5, "1.5", "1500ms"])
def test_an_infinite_stream_ends_at_the_exact_sample(duration):
    assert limit_blocks(count(0, 10), duration) == [(0, 10), (10, 15)]


def test_a_gap_counts_towards_the_duration():
    assert limit_blocks([0, 50], 3) == [(0, 10)]
