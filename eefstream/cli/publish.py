"""`eefstream publish`: send a file, a pipe or a device to a broker."""

import argparse
import asyncio
import random
import time

from eefstream.app.runner import run_until_stopped
from eefstream.errors import check_input
from eefstream.mqtt.address import parse_address
from eefstream.mqtt.binary_frame import encode_frame
from eefstream.mqtt.client import Connection
from eefstream.mqtt.client_id import create_command_id
from eefstream.mqtt.message import SampleMessage
from eefstream.mqtt.payload_parser import MAX_MESSAGE_CHANNELS
from eefstream.mqtt.publish_queue import OutgoingMessage, PublishQueue
from eefstream.mqtt.topics import build_stream_topic
from eefstream.settings import Settings
from eefstream.sources.registry import is_live_source, open_sources
from eefstream.states import ConnectionState
from eefstream.streams import Block, Source
from eefstream.transforms.pace import pace_source

_MAX_FRAME_SAMPLES = 2**16  # summed over channels
_MAX_SPEED = 1e6


class _StreamPublisher:
    """Encodes one stream as frames. Samples use QoS 0: a gap is better than a late sample."""

    def __init__(self, first_block: Block, topic: str, queue: PublishQueue) -> None:
        channel_count = first_block.samples.shape[1]
        check_input(
            channel_count <= MAX_MESSAGE_CHANNELS,
            f"a message holds at most {MAX_MESSAGE_CHANNELS} channels, got {channel_count}",
        )
        if first_block.has_sibling_streams:
            topic = build_stream_topic(topic, first_block.stream)
        self._topic, self._queue, self._last_block = topic, queue, first_block
        self._session_id = random.getrandbits(32)
        self._epoch = first_block.epoch or time.time() - first_block.end / first_block.rate

    def send_block(self, block: Block) -> None:
        self._last_block = block
        frame_length = _MAX_FRAME_SAMPLES // block.samples.shape[1]
        for start in range(0, len(block.samples), frame_length):
            self._enqueue_frame(block.slice_samples(start, frame_length), is_last=False)

    def end_stream(self) -> None:
        empty_block = self._last_block.slice_samples(len(self._last_block.samples), 0)
        self._enqueue_frame(empty_block, is_last=True)

    def _enqueue_frame(self, block: Block, is_last: bool) -> None:
        message = SampleMessage(
            block.samples,
            description="",
            rate=block.rate,
            index=block.index,
            start_time=self._epoch + block.index / block.rate,
            session_id=self._session_id,
            is_last=is_last,
        )
        qos = 1 if is_last else 0
        self._queue.enqueue_message(OutgoingMessage(self._topic, encode_frame(message), qos=qos))


async def _publish_source(source: Source, connection: Connection, stop: asyncio.Event) -> None:
    queue, topic = PublishQueue(connection, stop), connection.address.topic
    queue.start_publishing()
    publishers: dict[str, _StreamPublisher] = {}
    await queue.wait_until_connected()
    try:
        async for item in source:
            if isinstance(item, Block):
                if item.stream not in publishers:
                    publishers[item.stream] = _StreamPublisher(item, topic, queue)
                publishers[item.stream].send_block(item)
                await queue.wait_for_capacity()
            elif item.state is ConnectionState.ENDED and item.stream in publishers:
                publishers.pop(item.stream).end_stream()
    finally:
        for publisher in publishers.values():
            publisher.end_stream()
        await queue.flush_and_close()


def run_publish(arguments: argparse.Namespace, settings: Settings) -> int:
    """Send the one source in `settings` to the URL `arguments.target`, as binary frames."""
    speed, is_live = getattr(arguments, "speed", 1.0), is_live_source(settings.sources[0])
    check_input(0 < speed <= _MAX_SPEED, f"speed must be in (0, {_MAX_SPEED:g}], got {speed:g}")
    check_input(not is_live or speed == 1, "--speed has no effect on a live source")
    check_input(
        getattr(arguments, "realtime", True), "publish takes no --no-realtime: use a high --speed"
    )
    address = parse_address(arguments.target, settings.mqtt, allow_wildcards=False)
    stop = asyncio.Event()
    (source,) = open_sources(settings.replace_values(to=[arguments.target], realtime=False), stop)
    if not is_live:
        source = pace_source(source, stop, speed)
    client_id = create_command_id(settings, "publish")
    connection = Connection(address, client_id, retry_first_connection=False)
    run_until_stopped(_publish_source(source, connection, stop), stop)
    return 0
