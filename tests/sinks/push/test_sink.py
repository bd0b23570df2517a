import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest

from eefstream.errors import InputError
from eefstream.sinks.push.webhook import WebhookTransport
from eefstream.streams import Output
from tests.sinks.push.support import create_alarms, create_sink, send_records
from tests.support.commands import parse_records
from tests.support.mqtt import generate_payloads, publish_payloads, wait_for_condition
from tests.support.receiver import HANG, Receiver
from tests.support.services import wait_until
from tests.support.signals import generate_bursts


def list_ids(receiver):
    return [body["id"] for body in receiver.accepted_bodies]


async def test_a_permanently_refused_record_is_counted_and_skipped():
    with Receiver(200, 400, 413) as receiver:
        sink = create_sink(WebhookTransport(receiver.url))
        with pytest.raises(InputError, match=r": 2 records refused$"):
            await send_records(sink, create_alarms(4))
    assert list_ids(receiver) == [1, 4]
    assert (sink.queued_count, sink.dropped_count) == (0, 2)


@pytest.mark.parametrize(
    ("status", "remedy"), [(401, "credentials"), (403, "permissions"), (404, "path")]
)
async def test_a_misconfigured_target_is_reported_once_and_loses_nothing(status, remedy, caplog):
    with Receiver(status, status, status) as receiver:
        await send_records(create_sink(WebhookTransport(receiver.url)), create_alarms(2))
    assert list_ids(receiver) == [1, 2]
    (warning,) = [message for message in caplog.messages if f"HTTP {status}" in message]
    assert remedy in warning


async def test_no_request_is_sent_before_retry_after_has_elapsed():
    with Receiver(429, headers={"Retry-After": "600"}) as receiver:
        sink = create_sink(WebhookTransport(receiver.url), stall_timeout=0.5)
        with pytest.raises(InputError, match="1 record not delivered"):
            await send_records(sink, create_alarms(1))
    assert len(receiver.requests) == 1


async def test_a_hung_receiver_applies_no_backpressure_and_the_queue_is_bounded():
    async def generate_batches():
        first, *others = create_alarms(100)
        yield [Output("a", [first])]
        await wait_for_condition(lambda: receiver.requests)
        for alarm in others:
            yield [Output("a", [alarm])]
            assert sink.queued_count <= 10
        assert len(receiver.requests) == 1

    with Receiver(HANG) as receiver:
        transport = WebhookTransport(receiver.url, timeout_seconds=60)
        sink = create_sink(transport, max_queued_records=10, attempt_timeout=1)
        with pytest.raises(InputError, match=r": 90 records dropped by a full queue$"):
            await sink(generate_batches())
    assert list_ids(receiver) == [1, *range(92, 101)]


async def test_a_stop_request_ends_delivery_and_counts_the_rest():
    stop = asyncio.Event()
    stop.set()
    with Receiver(HANG) as receiver:
        sink = create_sink(WebhookTransport(receiver.url), stop, stall_timeout=0.1)
        with pytest.raises(InputError, match=r": 3 records not delivered$"):
            await send_records(sink, create_alarms(3))


async def test_a_stop_request_delivers_2000_records_to_a_healthy_receiver():
    stop = asyncio.Event()
    stop.set()
    with Receiver() as receiver:
        sink = create_sink(WebhookTransport(receiver.url), stop, shutdown_timeout=0)
        await send_records(sink, create_alarms(2000))
    assert list_ids(receiver) == list(range(1, 2001))


def test_track_posts_the_records_that_it_writes(run_track, stereo_path):
    with Receiver() as webhook, Receiver() as service:
        targets = "--to", webhook.url, "--to", f"notify:json://{service.address}", "--to", "-"
        records = parse_records(run_track(stereo_path, *targets).out)
    expected = [record for record in records if record["type"] in ("alarm", "detection")]
    assert len(expected) == 2
    assert webhook.accepted_bodies == expected
    (message,) = service.accepted_bodies
    assert message["message"].startswith("stereo.wav (channel 1): ")


def publish_bursts(broker):
    asyncio.run(publish_payloads(broker, "a", generate_payloads(generate_bursts(12, [5, 9]))))


def test_undelivered_records_survive_sigkill_and_sigterm(start, broker, tmp_path):
    def start_tracker(run_number):
        targets = "--to", receiver.url, "--to", "-"
        command = start("track", broker.get_url("a"), "--state", tmp_path, *targets)
        broker.wait_for_subscriber("a", run_number)
        return command

    with Receiver(default_response=503) as receiver:
        first = start_tracker(1)
        publish_bursts(broker)
        first.wait_for("detection", 2)
        first.wait_for_exit(signal.SIGKILL)
        expected = [r for r in first.records if r["type"] in ("alarm", "detection")]

        second = start_tracker(2)
        assert second.wait_for_exit(signal.SIGTERM) == 1
        assert "4 records not delivered (HTTP 503 Service Unavailable), and kept" in second.log

        receiver.default_response = 200
        third = start_tracker(3)
        assert third.wait_for_exit(signal.SIGTERM) == 0, third.log
    assert receiver.accepted_bodies == expected
    with closing(sqlite3.connect(tmp_path / "state.db")) as connection:
        assert not connection.execute("SELECT * FROM outbox").fetchall()


def test_a_fleet_posts_records_and_counts_the_undelivered(start, broker, tmp_path):
    with Receiver(200, default_response=HANG) as receiver:
        config = tmp_path / "fleet.toml"
        config.write_text(f"sources = ['{broker.get_url('a')}']\nto = '{receiver.url}'")
        command = start("fleet", config)
        broker.wait_for_subscriber("a")
        publish_bursts(broker)
        wait_until(lambda: len(receiver.requests) == 2)
        assert command.wait_for_exit(signal.SIGTERM) == 1
    assert [body["type"] for body in receiver.accepted_bodies] == ["alarm"]
    assert "not delivered" in command.log
    assert "/hook" not in command.log
