from eefstream.monitoring.stream_registry import (
    MAX_ENDED_STREAMS,
    MAX_SPECTRUM_CHANNELS,
    StreamRegistry,
)
from eefstream.records import State, Summary
from tests.support.screens import TrackedRegistry, create_block
from tests.support.signals import generate_white_noise


def test_a_channel_above_the_spectrum_limit_evicts_the_last_one_enabled():
    registry = TrackedRegistry(create_block("a", generate_white_noise((2000, 20))))
    stream = registry.streams["a"]
    for channel in (18, 19):
        registry.enable_spectra(stream, channel)
    assert list(stream.history.spectra) == [*range(MAX_SPECTRUM_CHANNELS), 19]


def test_the_oldest_ended_stream_is_removed_at_the_limit():
    registry = StreamRegistry()
    for index in range(MAX_ENDED_STREAMS + 1):
        registry.add_record(Summary(100, 1, 0, 0, 0, 0, stream=str(index)), 0.0, None)
    assert len(registry.streams) == MAX_ENDED_STREAMS
    assert "0" not in registry.streams


def test_a_restart_resets_the_history_but_not_an_unacknowledged_alarm():
    registry = StreamRegistry()
    registry.add_record(State(90, "ok", True, 100, [2], [3.0], [4], stream="a"), 0.0, None)
    registry.add_record(State(1, "ok", False, 100, [6], [0.1], [4], stream="a"), 1.0, None)
    stream = registry.streams["a"]
    assert list(stream.history.order_changes[4]) == [(1, 6)]
    assert stream.acknowledgements.pending_channels == {4}
