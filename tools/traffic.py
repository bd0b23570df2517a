"""A broker, a tracker and a low-overhead publisher, for the benchmarks on MQTT. Linux only."""

import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.services import Broker, Cluster

__all__ = ["Broker", "Cluster"]

FRAME_SAMPLES, RATE = 1024, 5120
_NOISE = (1000 * np.random.default_rng(0).standard_normal(2**22)).astype("<i2").tobytes()


def encode_frame(message_index: int, topic: int, is_last: bool = False) -> bytes:
    """Return the binary frame (docs/live.md) at `message_index` of the stream `topic`."""
    start = 2 * FRAME_SAMPLES * ((message_index + 7 * topic) % 4096)
    fields = 1, 0, 1, is_last, 0, RATE, message_index * FRAME_SAMPLES, float("nan")
    return struct.pack("<4sBBHIIdQd", b"EEFS", *fields) + _NOISE[start : start + 2 * FRAME_SAMPLES]


def encode_publish_packet(topic: str, payload: bytes) -> bytes:
    """Return a PUBLISH packet of under 16 kB. A client library would saturate a core."""
    name = topic.encode()
    size = 2 + len(name) + len(payload)
    length = bytes([size & 127 | 128, size >> 7] if size > 127 else [size])
    return b"\x30" + length + struct.pack(">H", len(name)) + name + payload


def connect_to_broker(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
    connection.recv(4)
    return connection


def send_load(port: int, message_rate: int, seconds: int, topic_count: int) -> None:
    """Publish `message_rate` frames per second, then an empty frame with each sample count."""
    with connect_to_broker(port) as connection:
        start_time, total = time.monotonic(), message_rate * seconds
        for first in range(0, total, 50):
            time.sleep(max(start_time + first / message_rate - time.monotonic(), 0))
            indexes = (divmod(n, topic_count) for n in range(first, first + 50))
            connection.sendall(
                b"".join(encode_publish_packet(f"load/{t}", encode_frame(n, t)) for n, t in indexes)
            )
        time.sleep(1)
        for topic in range(topic_count):
            end_frame = encode_frame(total // topic_count, topic, is_last=True)[
                : -2 * FRAME_SAMPLES
            ]
            connection.sendall(encode_publish_packet(f"load/{topic}", end_frame))
            time.sleep(0.001)


def start_tracker(broker: Broker, topic: str, *flags: object) -> subprocess.Popen:
    subscription_count = broker.log.read_text().count(f" {topic}\n")
    command = [sys.executable, "-m", "eefstream", "track", broker.get_url(topic), *map(str, flags)]
    state_flags = ["--state", str(broker.log.parent / f"state{subscription_count}")]
    tracker = subprocess.Popen(command + state_flags)
    broker.wait_for_subscriber(topic, subscription_count + 1)
    return tracker


class ProcessUsage(NamedTuple):
    cpu: float
    megabytes: float
    threads: int
    descriptors: int


def read_process_usage(process: subprocess.Popen) -> ProcessUsage:
    directory = Path(f"/proc/{process.pid}")
    fields = (directory / "stat").read_text().rpartition(") ")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    megabytes = int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return ProcessUsage(cpu, megabytes, int(fields[17]), len(list((directory / "fd").iterdir())))
