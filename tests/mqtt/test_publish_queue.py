import json
import subprocess

import pytest

from tests.support.commands import (
    parse_records,
    run_command,
    run_expecting_error,
)
from tests.support.mqtt import generate_payloads, listen_on_topic, publish_payloads, start_tracking
from tests.support.services import find_free_port
from tests.support.signals import generate_bursts


async def test_after_a_broker_restart_the_gap_is_exact_and_no_event_is_lost(start, broker):
    payloads = list(generate_payloads(generate_bursts(12, [9])))
    flags = "--format", "f32le", "--rate", 8000, "--to", broker.get_url("out"), "--to", "-"
    pipe_command = start("track", "-", *flags, stdin=subprocess.PIPE)
    command = start_tracking(start, broker, "in", "--frames")
    await publish_payloads(broker, "in", payloads[:50])
    command.wait_for("frame", t=4.992)
    async with listen_on_topic(broker, "out/status") as wait_for_message:
        await wait_for_message("status", b"online")
    broker.kill_process()
    command.wait_for("status", state="disconnected")
    pipe_command.process.stdin.write(generate_bursts(12, [5, 9]).astype("<f4").tobytes())
    pipe_command.process.stdin.close()
    pipe_command.wait_for("summary")
    broker.start_process()
    async with listen_on_topic(broker, "out/stdin/#") as wait_for_message:
        broker.wait_for_subscriber("in")
        await publish_payloads(broker, "in", payloads[70:])
        messages = await wait_for_message("summary")
    assert [
        json.loads(m.payload) for m in messages if not m.topic.matches("+/+/state")
    ] == pipe_command.records
    assert {m.qos for m in messages if m.topic.matches("+/+/alarm")} == {1}
    assert pipe_command.wait_for_exit() == 0
    assert command.wait_for("detection")["start"] == pytest.approx(9, abs=0.01)
    assert [(gap["start"], gap["end"]) for gap in command.get_records("gap")] == [(5, 7)]
    states = [status["state"] for status in command.get_records("status")]
    assert states[states.index("disconnected") + 1] == "ok"


async def test_a_late_subscriber_receives_the_state_and_sigkill_triggers_the_will(start, broker):
    command = start_tracking(start, broker, "in/+", "--to", broker.get_url("out"))
    async with listen_on_topic(broker, "out/#") as wait_for_message:
        await publish_payloads(broker, "in/a", generate_payloads(generate_bursts(5.4, [5])))
        await wait_for_message("in/a/state", b"stalled")
    async with listen_on_topic(broker, "out/#") as wait_for_message:
        await wait_for_message("out/status", b"online")
        state = next(
            m for m in await wait_for_message("state") if m.topic.value == "out/in/a/state"
        )
        assert state.retain
        assert {"state": "stalled", "alarm": True, "orders": [1]}.items() <= json.loads(
            state.payload
        ).items()
        command.process.kill()
        await wait_for_message("out/status", b"offline")


def test_undelivered_messages_are_reported_and_other_targets_are_complete(two_bursts):
    url = f"mqtt://127.0.0.1:{find_free_port()}/x"
    result = run_command("track", two_bursts, "--to", url, "--to", "-")
    assert (result.returncode, len(parse_records(result.stdout, "detection"))) == (1, 2)
    assert b"not delivered" in result.stderr
    assert "Connection refused" in run_expecting_error("publish", two_bursts, url)
    assert "Connection refused" in run_expecting_error("inspect", url)
