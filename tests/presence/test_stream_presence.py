"""Runs an MQTT source and a router together, on a simulated clock."""

import asyncio
import json
from datetime import datetime
from types import SimpleNamespace

import aiomqtt
import numpy as np
import pytest

from eefstream import Tracker
from eefstream.mqtt import timelines
from eefstream.mqtt.binary_frame import encode_frame
from eefstream.mqtt.message import SampleMessage
from eefstream.presence.stream_presence import StreamPresence
from eefstream.routing.router import Router
from eefstream.settings import Settings, StreamSection
from eefstream.sources import mqtt
from eefstream.streams import Heartbeat
from tests.support.signals import filter_events, generate_white_noise

UNIX_ORIGIN, START_TIME, RATE = 1.8e9, 1000.0, 1000


class SimulatedRun:
    def __init__(self, monkeypatch, topic_filter="#", **values):
        self.now, self.events, self.trackers = START_TIME, [], {}
        clock = SimpleNamespace(monotonic=lambda: self.now, time=lambda: UNIX_ORIGIN + self.now)
        monkeypatch.setattr(mqtt, "time", clock)
        monkeypatch.setattr(timelines, "time", clock)
        settings = Settings.build_from_flat(values)
        self._router = Router(
            self._create_tracker,
            pytest.fail,
            asyncio.Event(),
            lambda name: settings.resolve_stream(name).input.get_expect_seconds(),
        )
        monkeypatch.setattr(mqtt, "BlockQueue", lambda: SimpleNamespace(put_item=self._route_item))
        address = SimpleNamespace(topic=topic_filter, broker="localhost:1883")
        self._connection = SimpleNamespace(address=address, is_connected=True)
        self._source = mqtt.Subscription(self._connection, settings)
        self._source._handle_subscribe()
        self.advance_time(1)

    def _create_tracker(self, block):
        self.trackers[block.stream] = Tracker(block.rate, name=block.stream)
        return self.trackers[block.stream]

    def _route_item(self, item):
        self.events += [
            event for output in self._router.route_item(item) for event in output.events
        ]

    def advance_time(self, seconds):
        for _ in range(round(2 * seconds)):
            self.now += 0.5
            self._source._check_timeouts(self.now)

    def publish_payload(self, payload, topic="a"):
        content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self._source._handle_message(aiomqtt.Message(topic, content, 0, False, 0, None))

    def publish_readings(self, count, interval_seconds=1):
        for value in generate_white_noise(count).tolist():
            self.publish_payload({"ts": UNIX_ORIGIN + self.now, "value": value})
            self.advance_time(interval_seconds)

    def simulate_outage(self, seconds):
        self._connection.is_connected = False
        self._source._handle_disconnect()
        self.advance_time(seconds)
        self._connection.is_connected = True
        self._source._handle_subscribe()

    def end_streams(self):
        self._source._end_streams()
        return filter_events(self.events, "summary")

    def list_absences(self, record_type="alarm"):
        return [
            event for event in filter_events(self.events, record_type) if event.kind == "absent"
        ]

    def count_stalls(self):
        return sum(event.state == "stalled" for event in filter_events(self.events, "status"))


@pytest.mark.parametrize(
    ("values", "interval_seconds", "timeout_seconds"),
    [({"expect": "20s"}, 1, 20), ({}, 1, 60), ({}, 60, 210)],
)
def test_silence_is_one_alarm_until_the_sensor_returns(
    monkeypatch, values, interval_seconds, timeout_seconds
):
    run = SimulatedRun(monkeypatch, idle=1, **values)
    run.publish_readings(70, interval_seconds)
    run.advance_time(timeout_seconds - interval_seconds - 1)
    assert not run.list_absences()
    run.advance_time(3)
    (alarm,) = run.list_absences()
    run.advance_time(1200)
    assert not filter_events(run.events, "summary")
    run.publish_readings(5, interval_seconds)
    assert run.list_absences() == [alarm]
    (clear,) = filter_events(run.events, "clear")
    assert (clear.id, clear.reason) == (alarm.id, "recovered")


def test_an_accepted_absence_lets_the_stream_end(monkeypatch):
    run = SimulatedRun(monkeypatch, expect=10, idle=5)
    run.publish_readings(70)
    run.advance_time(100)
    assert not filter_events(run.events, "summary")
    run.trackers["a"].accept_alarms()
    run.advance_time(2)
    assert len(filter_events(run.events, "summary")) == 1


def test_a_broker_outage_is_no_absence(monkeypatch):
    run = SimulatedRun(monkeypatch, expect=10)
    run.publish_readings(20)
    run.advance_time(8)
    run.simulate_outage(100)
    run.advance_time(8)
    assert not run.list_absences()
    run.advance_time(4)
    assert len(run.list_absences()) == 1


def test_a_last_frame_is_no_absence(monkeypatch):
    run = SimulatedRun(monkeypatch, "a", expect=10)
    run.publish_payload(encode_frame(SampleMessage(np.ones((9, 1)), "", RATE, 0, is_last=True)))
    run.advance_time(100)
    assert len(filter_events(run.events, "summary")) == 1
    assert not run.list_absences()


def test_a_one_off_topic_ends_without_an_alarm(monkeypatch):
    run = SimulatedRun(monkeypatch, idle=20)
    run.publish_readings(12)
    run.advance_time(300)
    assert len(filter_events(run.events, "summary")) == 1
    assert not run.list_absences()


def test_on_change_holds_each_reading_from_the_first(monkeypatch):
    run = SimulatedRun(monkeypatch, on_change=True, rate=1)
    for value, interval_seconds in enumerate([3, 7, 2, 90, 1, 5] * 10):
        run.publish_payload({"ts": UNIX_ORIGIN + run.now, "value": value % 7})
        run.advance_time(interval_seconds)
    (summary,) = run.end_streams()
    assert (summary.rate, summary.samples, summary.lost_samples) == (1, 1076, 0)


def test_a_quiet_on_change_sensor_is_no_absence(monkeypatch):
    run = SimulatedRun(monkeypatch)
    rng, value = np.random.default_rng(0), 0
    for _ in range(300):
        value += rng.choice([-1, 1])
        run.publish_payload({"ts": UNIX_ORIGIN + run.now, "value": int(value)})
        run.advance_time(rng.geometric(0.6))
    run.advance_time(500)
    assert run.trackers
    assert not run.list_absences()


@pytest.mark.parametrize(
    ("topic_filter", "values"),
    [("a", {"expect": 10}), ("#", {"streams": [StreamSection("a", {"expect": 10})]})],
)
def test_a_named_topic_that_never_sends_is_absent(monkeypatch, topic_filter, values):
    run = SimulatedRun(monkeypatch, topic_filter, **values)
    run.advance_time(30)
    (alarm,) = run.list_absences()
    run.publish_readings(20)
    (clear,) = filter_events(run.events, "clear")
    assert (clear.stream, clear.id, len(run.list_absences())) == ("a", alarm.id, 1)


def test_a_section_is_present_if_a_topic_below_it_sends(monkeypatch):
    run = SimulatedRun(monkeypatch, streams=[StreamSection("a", {"expect": 10})])
    for _ in range(30):
        run.publish_payload({"rate": 10, "samples": [0] * 10}, "a/x")
        run.advance_time(1)
    assert not run.list_absences()


def publish_bursts(run, layout, message_count, missed=(), count=6):
    """Publish bursts of 2 s, 605 s apart, the last one louder. Return the last one's Unix time."""
    length = 2 * RATE // message_count
    for burst in range(count):
        start_time = UNIX_ORIGIN + run.now
        samples = generate_white_noise(2 * RATE, seed=burst) * (4 if burst == count - 1 else 1)
        for offset in range(0, 2 * RATE, length):
            fields = {
                "bare": {},
                "stamped": {"ts": start_time + offset / RATE},
                "clock index": {"index": burst * 605 * RATE + offset},
                "burst index": {"index": offset},
                "sample index": {"index": burst * 2 * RATE + offset},
            }[layout]
            run.advance_time(length / RATE)
            if burst not in missed:
                block = samples[offset : offset + length].tolist()
                run.publish_payload({"rate": RATE, "samples": block} | fields)
        run.advance_time(603)
    return start_time


LAYOUTS = ["bare", "stamped", "clock index", "burst index", "sample index"]


@pytest.mark.parametrize("message_count", [1, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_pauses_between_bursts_are_no_stall_and_no_loss(monkeypatch, layout, message_count):
    run = SimulatedRun(monkeypatch)
    start_time = publish_bursts(run, layout, message_count)
    (alarm,) = filter_events(run.events, "alarm")
    assert 0 <= datetime.fromisoformat(alarm.time).timestamp() - start_time < 1
    (summary,) = run.end_streams()
    assert (summary.samples, summary.lost_samples) == (12 * RATE, 0)
    assert not filter_events(run.events, "gap")
    assert run.count_stalls() == 1  # the first burst could be a continuous stream that stops


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missed_burst_is_a_stall_and_loss(monkeypatch, layout):
    run = SimulatedRun(monkeypatch, expect="35min")
    publish_bursts(run, layout, 4, missed=[3])
    (summary,), (gap,) = run.end_streams(), filter_events(run.events, "gap")
    assert summary.lost_samples == 2 * RATE
    assert gap.end - gap.start == pytest.approx(2)
    assert run.count_stalls() == 1


def test_an_outage_of_a_continuous_stream_is_loss(monkeypatch):
    run = SimulatedRun(monkeypatch)
    for _ in range(3):
        run.publish_readings(100)
        run.advance_time(30)
    assert run.end_streams()[0].lost_samples == 60


def test_the_learned_timeout_survives_export_as_json():
    presence, restored = StreamPresence("a"), StreamPresence("a")
    for _ in range(5):
        presence.add_heartbeat(Heartbeat(elapsed_seconds=100, received_streams={"a"}))
    restored.restore_state(json.loads(json.dumps(presence.export_state())))
    assert restored.timeout_seconds == 350
