"""What reaches the broker when the command is stopped."""

import asyncio
import json
import signal

import pytest

from tests.support.mqtt import ANONYMOUS, create_client, listen_on_topic, start_tracking
from tests.support.services import Broker

# Its values exceed the limit, which raises an alarm without a warm-up.
PAYLOAD = json.dumps({"rate": 10, "index": 0, "samples": [5.0 + index for index in range(8)]})


async def open_events(start, source, target, count, *flags):
    """Return a running command that has an open event on each of `count` streams."""
    flags = "--limits", ":1", "--to", target.get_url("out"), "--to", "-", *flags
    command = start_tracking(start, source, "in/+", *flags)
    async with create_client(source) as client:
        for index in range(count):
            await client.publish(f"in/{index}", PAYLOAD)
    await asyncio.to_thread(command.wait_for, "alarm", count)
    return command


@pytest.mark.parametrize(("has_state", "count"), [(False, 2000), (True, 100)])
async def test_sigterm_with_many_open_events_delivers_every_record(start, has_state, count):
    with Broker(f"{ANONYMOUS}\nmax_queued_messages 0") as broker:
        async with create_client(broker) as client:
            topics = "out/in/+/alarm", "out/in/+/detection", "out/in/+/summary", "out/status"
            await client.subscribe([(topic, 0) for topic in topics])
            flags = () if has_state else ("--no-state",)
            command = await open_events(start, broker, broker, count, *flags)
            assert await asyncio.to_thread(command.wait_for_exit, signal.SIGTERM) == 0, command.log
            payloads = []
            async with asyncio.timeout(60):
                while b"offline" not in payloads[-1:]:
                    payloads.append((await anext(client.messages)).payload)
    records = [json.loads(payload) for payload in payloads if payload.startswith(b"{")]
    assert records == [r for r in command.records if r["type"] in ("alarm", "detection", "summary")]
    assert len(command.get_records("summary")) == count
    assert len(command.get_records("detection", cut_short=True)) == (0 if has_state else count)


async def test_what_a_dead_broker_missed_is_counted_and_sent_after_a_restart(start, broker):
    with Broker() as target:
        target.process.send_signal(signal.SIGSTOP)
        command = await open_events(start, broker, target, 3)
        command.process.terminate()
        assert command.process.wait(10) == 1
        command.wait_for_exit()
        assert "messages were not delivered" in command.log
        assert "kept for the next run" in command.log
        target.kill_process()
        target.start_process()
        async with listen_on_topic(target, "out/in/+/alarm") as wait_for_message:
            start("track", broker.get_url("in/+"), "--limits", ":1", "--to", target.get_url("out"))
            messages = await wait_for_message("in/2/alarm")
    assert [json.loads(message.payload) for message in messages] == command.get_records("alarm")


async def test_sigterm_ends_the_run_when_a_connected_broker_stops_responding(start, broker):
    with Broker() as target:
        async with listen_on_topic(target, "out/#") as wait_for_message:
            command = await open_events(start, broker, target, 3, "--no-state")
            await wait_for_message("in/2/alarm")
        target.process.send_signal(signal.SIGSTOP)
        command.process.terminate()
        assert command.process.wait(10) == 1
    command.wait_for_exit()
    assert "messages were not delivered" in command.log
