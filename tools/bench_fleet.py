"""Failover time for the streams of a killed worker, on a real scheduler and Mosquitto."""

import asyncio
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiomqtt
from timing import print_table
from traffic import Broker, Cluster, connect_to_broker, encode_frame, encode_publish_packet


def publish_frames(port):
    with connect_to_broker(port) as connection:
        for message_index in range(10_000):
            connection.sendall(
                encode_publish_packet("a/1", encode_frame(message_index, 0))
                + encode_publish_packet("b/1", encode_frame(message_index, 1))
            )
            time.sleep(0.05)


async def measure_outage(broker, worker):
    """Kill a worker once both streams are tracked, and wait for one to restart its warm-up."""
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:

        async def wait_for_status(state):
            async for message in client.messages:
                if state in message.payload:
                    return time.monotonic()

        await client.subscribe("out/+/1/status")
        await wait_for_status(b'"ok"')
        await wait_for_status(b'"ok"')
        kill_time = time.monotonic()
        worker.kill()
        return await wait_for_status(b'"warming"') - kill_time


def run_trial(directory):
    with Broker() as broker, Cluster() as cluster:
        sources = [broker.get_url("a/#"), broker.get_url("b/#")]
        (config := directory / "fleet.toml").write_text(
            f"sources = {sources}\nto = '{broker.get_url('out')}'"
        )
        command = [sys.executable, "-m", "eefstream", "fleet", config]
        fleet = subprocess.Popen([*command, "--scheduler", cluster.address])
        (sender := multiprocessing.Process(target=publish_frames, args=(broker.port,))).start()
        try:
            return asyncio.run(measure_outage(broker, cluster.workers[0]))
        finally:
            sender.kill()
            fleet.terminate()
            fleet.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        times = [run_trial(Path(name)) for _ in range(5)]
    print_table(["s from the kill to the next record: min", "max"], [[min(times), max(times)]])
