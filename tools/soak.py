"""Soak test with topic churn and fault injection: soak.py [MINUTES]. Linux only.

Each of 500 topics sends five messages a second for a minute, and is then replaced by a new one. One
message in a hundred is malformed, and the broker is killed every two minutes. The tracker's memory
must not grow, and it must account for every sample.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from timing import print_table
from traffic import (
    FRAME_SAMPLES,
    Broker,
    connect_to_broker,
    encode_frame,
    encode_publish_packet,
    read_process_usage,
    start_tracker,
)

TOPIC_COUNT, MESSAGES_PER_TOPIC = 500, 300
SETTLE_SECONDS = 8.0  # seconds after a restart in which no topic begins or ends


def publish_messages(port, seconds, broker_is_up, results):
    """Topics begin and end only while the tracker is subscribed, so that it can count losses."""
    connection, settled_time, sent = connect_to_broker(port), 0.0, Counter()
    names, start_time, count = list(range(TOPIC_COUNT)), time.monotonic(), 0
    while (now := time.monotonic()) < start_time + seconds or now < settled_time:
        packets = []
        settled_time = settled_time if broker_is_up.is_set() else now + SETTLE_SECONDS
        for slot, name in enumerate(names):
            is_finished = sent[name] >= (
                MESSAGES_PER_TOPIC
                if name >= TOPIC_COUNT
                else 5 + slot * MESSAGES_PER_TOPIC // TOPIC_COUNT
            )
            if is_finished and now > settled_time:
                name = names[slot] = name + TOPIC_COUNT
            packets.append(encode_publish_packet(f"soak/{name}", encode_frame(sent[name], name)))
            sent[name] += 1
            if (count := count + 1) % 101 == 0:
                packets.append(encode_publish_packet(f"soak/{name}", b"{garbage"))
        try:
            connection = connection or connect_to_broker(port)
            connection.sendall(b"".join(packets))
        except OSError:
            connection = None
        time.sleep(max(now + 0.2 - time.monotonic(), 0))
    time.sleep(2)
    results.put(sum(sent.values()) * FRAME_SAMPLES)


if __name__ == "__main__":
    minutes = int(sys.argv[1]) if sys.argv[1:] else 20
    is_up, results, rows = multiprocessing.Event(), multiprocessing.Queue(), []
    is_up.set()
    with Broker() as broker, tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "records.jsonl"
        tracker = start_tracker(
            broker, "soak/#", "--to", path, "--to", broker.get_url("out"), "--idle", 20
        )
        arguments = broker.port, 60 * minutes, is_up, results
        multiprocessing.Process(target=publish_messages, args=arguments).start()
        for minute in range(1, minutes + 1):
            time.sleep(27)
            if minute % 2:
                is_up.clear()
            time.sleep(1)
            if minute % 2:
                broker.kill_process()
                time.sleep(2)
                broker.start_process()
                is_up.set()
            time.sleep(29.5 if minute % 2 else 31.5)
            rows.append([minute, *read_process_usage(tracker)[1:]])
        sent = results.get()
        tracker.terminate()
        status = tracker.wait()
        summaries = [
            r for r in map(json.loads, path.read_text().splitlines()) if r["type"] == "summary"
        ]
    print_table(["minute", "MB", "threads", "descriptors"], rows)
    tracked, lost, bad = (
        sum(r[k] for r in summaries) for k in ("samples", "lost_samples", "bad_messages")
    )
    header = [
        "topics",
        "samples sent",
        "tracked",
        "counted lost",
        "neither",
        "bad messages",
        "exit",
    ]
    print_table(header, [[len(summaries), sent, tracked, lost, sent - tracked - lost, bad, status]])
