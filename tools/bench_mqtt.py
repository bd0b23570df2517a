"""Load and latency through a real Mosquitto on loopback: bench_mqtt.py [SECONDS]."""

import asyncio
import json
import multiprocessing
import signal
import sys
import tempfile
import time
from pathlib import Path

import aiomqtt
import numpy as np
from timing import print_table
from traffic import (
    FRAME_SAMPLES,
    Broker,
    encode_frame,
    read_process_usage,
    send_load,
    start_tracker,
)

TOPIC_COUNT = 1000


def measure_load(broker, message_rate, topic_count, seconds):
    with tempfile.TemporaryDirectory() as directory:
        results = Path(directory) / "records.jsonl"
        tracker = start_tracker(broker, "load/#", "--to", results)
        sender = multiprocessing.Process(
            target=send_load, args=(broker.port, message_rate, seconds, topic_count)
        )
        sender.start()
        time.sleep(seconds / 2)
        midway = read_process_usage(tracker)
        sender.join()
        final = read_process_usage(tracker)
        time.sleep(4)
        start_time = time.monotonic()
        tracker.send_signal(signal.SIGTERM)
        tracker.wait()
        exit_seconds = time.monotonic() - start_time
        records = map(json.loads, results.read_text().splitlines())
        summaries = [record for record in records if record["type"] == "summary"]
    tracked, lost = (sum(s[key] for s in summaries) for key in ("samples", "lost_samples"))
    unaccounted = message_rate * seconds * FRAME_SAMPLES - tracked - lost
    cpu_percent = 200 * (final.cpu - midway.cpu) / seconds
    memory = f"{midway.megabytes:.0f}, {final.megabytes:.0f}"
    return (
        topic_count,
        message_rate,
        tracked / FRAME_SAMPLES / seconds,
        lost,
        unaccounted,
        cpu_percent,
        memory,
        exit_seconds,
    )


async def measure_subscriber_rate(broker, message_rate, seconds):
    """Return the messages per second that aiomqtt delivers to an empty loop."""
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("load/#")
        load = broker.port, message_rate, seconds, TOPIC_COUNT
        (sender := multiprocessing.Process(target=send_load, args=load)).start()
        count, end = 0, time.monotonic() + seconds
        async for _ in client.messages:
            count += 1
            if time.monotonic() > end or count == message_rate * seconds:
                break
    sender.join()
    return count / seconds


async def measure_latencies(broker, count=2000):
    """Return the ms from sending a hop to receiving its frame record."""
    flags = "--frames", "--window", 4 * FRAME_SAMPLES, "--to", broker.get_url("out")
    tracker, latencies_ms = start_tracker(broker, "light", *flags), []
    async with aiomqtt.Client("127.0.0.1", broker.port, socket_options=[(6, 1, 1)]) as client:
        await client.subscribe("out/light/frame")
        for message_index in range(count):
            start_time = time.perf_counter()
            await client.publish("light", encode_frame(message_index, 0))
            if message_index >= 3:
                await anext(client.messages)
                latencies_ms.append(1e3 * (time.perf_counter() - start_time))
            await asyncio.sleep(0.01)
    tracker.terminate()
    tracker.wait()
    return latencies_ms[1:]


if __name__ == "__main__":
    seconds = int(sys.argv[1]) if sys.argv[1:] else 15
    with Broker() as broker:
        latencies_ms = asyncio.run(measure_latencies(broker))
        print_table(
            ["ms from hop to record: median", "p99"], [np.percentile(latencies_ms, [50, 99])]
        )
        baseline_rate = asyncio.run(measure_subscriber_rate(broker, 16_000, 5))
        print_table(["bare aiomqtt subscriber, messages/s"], [[baseline_rate]])
        header = ["topics", "sent/s", "tracked/s", "samples counted lost", "not counted", "CPU %"]
        loads = (1500, TOPIC_COUNT), (3000, TOPIC_COUNT), (16_000, TOPIC_COUNT)
        rows = (measure_load(broker, *load, seconds) for load in loads)
        print_table([*header, "MB midway, at the end", "s to exit"], rows)
