import msgspec
import pytest

from eefstream.mqtt.record_subscriber import RecordSubscriber
from eefstream.records import State, Status
from eefstream.states import ConnectionState


def receive_payload(payload):
    records = []
    subscriber = RecordSubscriber(lambda record, epoch: records.append(record))
    subscriber.handle_message("out/a/status", payload)
    return records


def test_a_valid_record_is_forwarded():
    status = Status(2.0, ConnectionState.STALLED.value, stream="a")
    assert receive_payload(msgspec.json.encode(status)) == [status]


@pytest.mark.parametrize(
    "payload",
    [
        b'{"type":"status",',
        b"[1, 2]",
        msgspec.json.encode(Status(-1.0, "ok", stream="a")),
        msgspec.json.encode(Status(1.0, "ok", stream="a", channel=10**6)),
    ],
    ids=["truncated", "samples", "negative time", "channel out of range"],
)
def test_an_invalid_record_is_ignored(payload):
    assert receive_payload(payload) == []


def test_the_streams_of_an_offline_tracker_are_reported_as_offline():
    records = []
    subscriber = RecordSubscriber(lambda record, epoch: records.append(record))
    state = State(2.0, "ok", alarm=False, rate=8000.0, orders=[1], scores=[0.0], stream="a")
    subscriber.handle_message("out/a/state", msgspec.json.encode(state))
    subscriber.handle_message("other/status", b"offline")
    subscriber.handle_message("out/status", b"offline")
    assert records == [state, Status(2.0, "offline", stream="a")]


def test_only_the_streams_of_the_offline_tracker_on_a_shared_prefix_are_offline():
    records = []
    subscriber = RecordSubscriber(lambda record, epoch: records.append(record))
    for stream, tracker_id in ("a", "first"), ("b", "second"):
        state = State(2.0, "ok", alarm=False, rate=8000.0, orders=[1], scores=[0.0], stream=stream)
        subscriber.handle_message(f"out/{stream}/state", msgspec.json.encode(state), tracker_id)
    subscriber.handle_message("out/status", b"offline")
    subscriber.handle_message("out/trackers/second/status", b"offline")
    assert records[2:] == [Status(2.0, "offline", stream="b")]
