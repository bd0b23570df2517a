import json

import pytest

from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.mqtt.sequencer import Sequencer
from eefstream.setting_groups import InputSettings
from eefstream.states import ConnectionState
from eefstream.streams import Block


def run_sequencer(arrivals):
    """Return (block indices, bad message count) of each stream, for (time, fields) pairs."""
    items, streams, indices = [], [], []
    sequencer = Sequencer("topic", items.append, 0.0)
    for now, fields in arrivals:
        payload = json.dumps({"rate": 100, "samples": [0] * 10} | fields).encode()
        sequencer.check_timeouts(now, is_connected=True)
        sequencer.add_message(
            PayloadParser(InputSettings()).parse_payload(payload)[0], payload, now
        )
    sequencer.end_stream(is_final=True)
    for item in items:
        if isinstance(item, Block):
            indices.append(item.index)
        elif item.state is ConnectionState.ENDED:
            streams.append((indices, item.bad_messages))
            indices = []
    return streams


HUNDRED_INDICES = list(range(0, 1000, 10))


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([50, 60, 90], [([0, 10, 40], 0)]),
        ([0, 0, 10, 20, 0, 10, 20, 30], [([0, 10, 20, 30], 4)]),
        ([0, 30, 10, 20, 40], [([0, 30, 40], 2)]),
        ([*HUNDRED_INDICES, 0, 1000], [([*HUNDRED_INDICES, 1000], 1)]),
        ([*HUNDRED_INDICES, 0, 10, 20], [(HUNDRED_INDICES, 0), ([0, 10, 20], 0)]),
        ([0, 10**12, 10], [([0, 10], 1)]),
        ([0, 10**7, 10**7 + 10], [([0, 10**7, 10**7 + 10], 0)]),
    ],
    ids=["loss", "duplicates", "late", "old duplicate", "restart", "outlier index", "long loss"],
)
def test_indices_reveal_loss_duplicates_and_restarts(indices, expected):
    assert run_sequencer((0.0, {"index": index}) for index in indices) == expected


def test_replaying_the_same_file_starts_a_new_stream():
    arrivals = [(now, {"index": index}) for now in (0.0, 9.0) for index in (0, 10, 20)]
    assert run_sequencer(arrivals) == [([0, 10, 20], 0)] * 2


def test_one_message_of_another_rate_is_bad_and_two_are_a_restart():
    rates = [100, 200, 100, 200, 200]
    assert run_sequencer((0.0, {"rate": rate}) for rate in rates) == [([0, 10], 1), ([0, 10], 0)]


def test_timestamps_reveal_loss_and_duplicates_despite_jitter():
    timestamps = ["05.000", "05.130", "05.190", "05.190", "07.290"]
    arrivals = [(0.0, {"dateTime": f"2026-01-02T03:04:{timestamp}Z"}) for timestamp in timestamps]
    assert run_sequencer(arrivals) == [([0, 10, 20, 229], 1)]


def test_bursts_are_separated_by_gaps_and_a_backlog_is_not():
    assert run_sequencer((now, {}) for now in (0, 10, 20)) == [([0, 1000, 2000], 0)]
    backlog = [0, 0.1, *[1.2] * 11, 1.3]
    assert run_sequencer((now, {}) for now in backlog) == [(list(range(0, 140, 10)), 0)]
