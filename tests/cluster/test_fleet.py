import asyncio
import json
import os
import signal
import time

import psutil
import pytest

from tests.support.commands import run_command, run_expecting_error
from tests.support.mqtt import create_client, generate_payloads, listen_on_topic
from tests.support.services import Cluster, wait_until
from tests.support.signals import generate_bursts
from tests.support.state import count_checkpoints


def write_fleet_config(tmp_path, broker, *topics):
    sources = json.dumps([broker.get_url(topic) for topic in topics])
    (tmp_path / "f.toml").write_text(
        f"sources = {sources}\nto = '{broker.get_url('out')}'\nframes = true"
    )
    return tmp_path / "f.toml"


async def test_a_fleet_moves_the_sources_of_a_dead_worker(start, broker, tmp_path, state_directory):
    async def publish_samples():
        async with create_client(broker) as client:
            for payload in generate_payloads(generate_bursts(120, [])):
                for topic in ("a/1", "b/1"):
                    await client.publish(topic, payload)
                await asyncio.sleep(0.05)

    with Cluster() as cluster:
        config = write_fleet_config(tmp_path, broker, "a/#", "b/+")
        command = start("fleet", config, "--scheduler", cluster.address)
        async with listen_on_topic(broker, "out/#") as wait_for_message:
            publish_task = asyncio.create_task(publish_samples())
            await wait_for_message("a/1/frame")
            messages = await wait_for_message("b/1/frame")
            assert [len(keys) for keys in cluster.client.processing().values()] == [1, 1]
            await asyncio.to_thread(wait_until, lambda: count_checkpoints(state_directory) == 2)
            cluster.workers[0].kill()
            kill_time = time.monotonic()
            lost_level = (await wait_for_message("tracker/status", b"offline"))[-1].topic.value[4]
            messages.clear()
            await wait_for_message(f"{lost_level}/1/gap")
            assert time.monotonic() - kill_time < 15
            await wait_for_message(f"{lost_level}/1/order_change")
            command.process.terminate()
            await wait_for_message("a/1/summary")
            await wait_for_message("b/1/summary")
            publish_task.cancel()
        assert command.wait_for_exit() == 0
    assert not any(b"warming" in message.payload for message in messages)
    frames = [message.payload for message in messages if message.topic.matches("out/+/1/frame")]
    times = [(frame["stream"], frame["t"]) for frame in map(json.loads, frames)]
    assert len(times) == len(set(times)) > 50
    assert all(text in command.log for text in ("is lost", "again", "too few workers"))


async def test_the_tasks_of_a_killed_fleet_end(start, broker, tmp_path):
    with Cluster(workers=1) as cluster:
        command = start(
            "fleet", write_fleet_config(tmp_path, broker, "a"), "--scheduler", cluster.address
        )
        broker.wait_for_subscriber("a")
        command.wait_for_exit(signal.SIGKILL)
        async with listen_on_topic(broker, "out/#") as wait_for_message:
            await wait_for_message("out/a/tracker/status", b"offline")
        assert cluster.workers[0].poll() is None


def test_a_fleet_runs_on_local_workers_and_refuses_overlaps(broker, tmp_path):
    result = run_command("fleet", write_fleet_config(tmp_path, broker, "a/+", "b"), "--duration", 1)
    assert (result.returncode, result.stderr.count(b"is tracked by tcp://127.0.0.1")) == (0, 2)
    assert "overlap" in run_expecting_error(
        "fleet", write_fleet_config(tmp_path, broker, "a/+/x", "a/1/#")
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_to_the_whole_group_suspends_a_fleets_events(
    start, broker, tmp_path, signal_number
):
    command = start("fleet", write_fleet_config(tmp_path, broker, "a"), start_new_session=True)
    broker.wait_for_subscriber("a")
    workers = psutil.Process(command.process.pid).children()
    async with (
        listen_on_topic(broker, "out/#") as wait_for_message,
        create_client(broker) as client,
    ):
        for payload in generate_payloads(generate_bursts(5.4, [5])):
            await client.publish("a", payload)
        await wait_for_message("a/alarm")
        os.killpg(command.process.pid, signal_number)
        messages = await wait_for_message("a/summary")
    assert not any(message.topic.matches("out/a/detection") for message in messages)
    assert (command.wait_for_exit(), "Traceback" in command.log) == (0, False)
    assert not any(map(is_alive, workers))


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
