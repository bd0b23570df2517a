import numpy as np

from eefstream.monitoring.timeline import Timeline


def test_each_level_retains_the_maxima_of_its_last_columns():
    values = np.random.default_rng(0).integers(1, 256, (64, 1), np.uint8)
    timeline = Timeline(step=1.0, width=1, capacity=8, level_count=4)
    timeline.add_rows(np.arange(64.0), values)
    for level in range(4):
        expected = values.reshape(-1, 2**level).max(axis=1)
        expected[:-8] = 0
        np.testing.assert_array_equal(timeline.read_columns(level, 0, 64 >> level)[:, 0], expected)
