"""Keeps the discovery configs and the availability of an MQTT target's streams current."""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import aiomqtt

from eefstream.errors import InputError
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.mqtt.address import Address
from eefstream.mqtt.aiomqtt_adapter import BrokerClient
from eefstream.mqtt.client import Connection
from eefstream.mqtt.publish_queue import OutgoingMessage
from eefstream.mqtt.topics import (
    DISCOVERY_PREFIX,
    OFFLINE_PAYLOAD,
    ONLINE_PAYLOAD,
    build_stream_topic,
)
from eefstream.sinks.home_assistant.discovery import build_config_messages, build_id
from eefstream.sinks.writer import is_end_of_stream
from eefstream.streams import Output

log = logging.getLogger(__name__)

_BIRTH_TOPIC = f"{DISCOVERY_PREFIX}/status"
_MAX_BIRTH_DELAY_SECONDS = 1.0  # all devices respond to the same birth message
_MAX_QUEUED_MESSAGES, _POLL_SECONDS = 200, 0.05  # so that an alarm does not wait behind configs


class Publisher(Protocol):
    """The members of `MqttSink` that the announcer uses."""

    address: Address
    tracker_id: str
    status_topic: str

    @property
    def queued_count(self) -> int:
        """The number of messages that wait for the broker."""

    def enqueue_message(self, message: OutgoingMessage) -> None:
        """Publish `message` after those already enqueued."""


@dataclass
class _AnnouncedStream:
    topic: str
    availability_topic: str
    has_samples: bool = False  # in this run
    is_available: bool | None = None


class Announcer:
    """An `MqttExtension` that announces each stream of `publisher`.

    A retained state record outlives its run, so the tracker's status is not sufficient: a stream
    also has its own availability, which is `online` once it has samples or an alarm in this run.
    """

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._availability_prefix = f"{DISCOVERY_PREFIX}/{build_id(publisher.status_topic)}"
        self._streams: dict[str, _AnnouncedStream] = {}
        self._online_topics: set[str] = set()
        self._is_announcement_due = asyncio.Event()

    def handle_output(self, output: Output, status: StreamStatus) -> None:
        """Announce the stream of `output` if it is new, and publish a change of availability."""
        stream = self._streams.get(output.stream)
        if stream is None:
            if not status.has_content:  # a topic filter, or a topic without samples
                return
            stream = self._add_stream(output.stream)
        if output.block and len(output.block.samples):
            stream.has_samples = True
        if has_ended := is_end_of_stream(output):
            del self._streams[output.stream]
        is_available = not has_ended and (stream.has_samples or bool(status.open_alarms))
        if is_available != stream.is_available:
            stream.is_available = is_available
            self._publish_availability(stream.availability_topic, is_available)

    def handle_reconnect(self) -> None:
        """Announce all streams again."""
        self._is_announcement_due.set()

    async def run_background(self) -> None:
        """Respond to Home Assistant's birth messages, until cancelled."""
        client_id = f"{self._publisher.tracker_id}-ha"
        connection = Connection(self._publisher.address, client_id, is_auxiliary=True)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._repeat_announcements())
            with suppress(InputError):  # the publisher's connection reports the same failure
                await connection.run_with_reconnect(self._subscribe_topics, self._handle_message)

    def _add_stream(self, name: str) -> _AnnouncedStream:
        topic = build_stream_topic(self._publisher.address.topic, name)
        availability_topic = f"{self._availability_prefix}/{build_id(topic)}/status"
        stream = self._streams[name] = _AnnouncedStream(topic, availability_topic)
        self._publish_configs(name, stream)
        return stream

    def _publish_configs(self, name: str, stream: _AnnouncedStream) -> None:
        availability_topics = [self._publisher.status_topic, stream.availability_topic]
        for message in build_config_messages(name, stream.topic, availability_topics):
            self._publisher.enqueue_message(message)

    def _publish_availability(self, topic: str, is_available: bool) -> None:
        if is_available:
            self._online_topics.add(topic)
        else:
            self._online_topics.discard(topic)
        payload = ONLINE_PAYLOAD if is_available else OFFLINE_PAYLOAD
        self._publisher.enqueue_message(OutgoingMessage(topic, payload, qos=1, retain=True))

    async def _subscribe_topics(self, client: BrokerClient) -> None:
        for topic_filter in (_BIRTH_TOPIC, f"{self._availability_prefix}/+/status"):
            (reason,) = await client.subscribe(topic_filter)
            if getattr(reason, "is_failure", False):
                broker = self._publisher.address.broker
                log.warning("%s rejected the subscription to %s: %s", broker, topic_filter, reason)
        await asyncio.Future()

    def _handle_message(self, message: aiomqtt.Message) -> None:
        topic = message.topic.value
        if message.payload != ONLINE_PAYLOAD:
            return
        if topic == _BIRTH_TOPIC:
            self._is_announcement_due.set()
        elif message.retain and topic not in self._online_topics:  # from a run that was killed
            self._publish_availability(topic, is_available=False)

    async def _repeat_announcements(self) -> None:
        while True:
            await self._is_announcement_due.wait()
            await asyncio.sleep(random.uniform(0, _MAX_BIRTH_DELAY_SECONDS))
            self._is_announcement_due.clear()
            for name in list(self._streams):
                await asyncio.sleep(0)
                while self._publisher.queued_count > _MAX_QUEUED_MESSAGES:
                    await asyncio.sleep(_POLL_SECONDS)
                if stream := self._streams.get(name):
                    self._publish_configs(name, stream)
                    self._publish_availability(stream.availability_topic, bool(stream.is_available))
