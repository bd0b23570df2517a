import numpy as np

from eefstream.monitoring.plot_data import select_orders, select_traces
from tests.support.screens import TrackedRegistry, create_block
from tests.support.signals import generate_bursts


def test_columns_have_the_burst_the_gap_and_the_stable_order_at_their_times():
    samples = generate_bursts(12, [5])
    blocks = create_block("a", samples[:64_000]), create_block("a", samples[72_000:], 72_000)
    stream = TrackedRegistry(*blocks).streams["a"]
    traces = select_traces(stream, channel=0, level=3, end=13.5, column_count=14)
    np.testing.assert_array_equal(traces.edges, np.arange(15))
    assert np.flatnonzero(traces.scores >= 1).tolist() == [5]
    assert np.flatnonzero(traces.is_missing).tolist() == [8, 13]
    assert select_orders(stream.history, 0, traces).orders[1:5].tolist() == [1, 1, 1, 1]
