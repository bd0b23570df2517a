"""Publishes records to an MQTT broker, at <prefix>/<stream>/<type>."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import msgspec
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from eefstream.errors import InputError
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.mqtt.address import Address, is_mqtt_url, parse_address
from eefstream.mqtt.client import Connection
from eefstream.mqtt.client_id import get_tracker_id
from eefstream.mqtt.publish_queue import OutgoingMessage, PublishQueue
from eefstream.mqtt.topics import (
    DEFAULT_PREFIX,
    TRACKER_PROPERTY,
    TRACKERS_LEVEL,
    build_stream_topic,
)
from eefstream.records import Frame, Record
from eefstream.settings import Settings
from eefstream.sinks.frames import build_records
from eefstream.sinks.home_assistant.announcer import Announcer
from eefstream.sinks.writer import StreamWriter, Target
from eefstream.state.outbox import AlarmRecord, Outbox
from eefstream.streams import Output, OutputBatches

_ENCODER = msgspec.json.Encoder()
# These two limit the state records of streams whose state has not changed.
_MIN_STATE_INTERVAL_SECONDS = 1.0  # for each stream
_MAX_STATES_PER_SECOND = 100  # for all streams together
_RECONNECT_POLL_SECONDS = 0.5
_STATUS_TIMEOUT_SECONDS = 1.0


@dataclass
class _PublishedStream:
    status: StreamStatus
    state_published_at: float = 0.0  # by time.monotonic


class MqttExtension(Protocol):
    """Publishes further messages through `MqttSink.enqueue_message`."""

    def handle_output(self, output: Output, status: StreamStatus) -> None:
        """Respond to `output`, which `status` includes. Its state record is not yet enqueued."""

    def handle_reconnect(self) -> None:
        """Publish retained messages again, because the broker may have lost them."""

    async def run_background(self) -> None:
        """Do any further work, until cancelled."""


class MqttSink(StreamWriter[_PublishedStream]):
    """Publishes events at QoS 1 and frames at QoS 0, and retains each stream's state.

    `url` is one of the targets in `settings`, and its topic is the prefix. `stop` signals
    shutdown. Trackers with the same `name` share the status topic <prefix>/`name`/status.
    """

    def __init__(self, url: str, settings: Settings, stop: asyncio.Event, name: str = "") -> None:
        self.address: Address = parse_address(url, settings.mqtt, False, DEFAULT_PREFIX)
        self.tracker_id, prefix = get_tracker_id(settings), self.address.topic
        self.status_topic = build_stream_topic(prefix, f"{TRACKERS_LEVEL}/{self.tracker_id}/status")
        self.display_name = (
            f"mqtt{'s' if self.address.tls else ''}://{self.address.broker}/{prefix}"
        )
        self.outbox = Outbox(self.display_name)
        self.extensions: list[MqttExtension] = []
        self._include_frames = settings.output.frames
        self._statuses: dict[str, StreamStatus] = {}
        self._state_properties = Properties(PacketTypes.PUBLISH)
        self._state_properties.UserProperty = TRACKER_PROPERTY, self.tracker_id

        urls = list(filter(is_mqtt_url, settings.output.to))
        index = urls.index(url) if url in urls else 0
        if settings.output.home_assistant and not index:  # a second target would duplicate devices
            self.extensions.append(Announcer(self))
        client_id = f"{self.tracker_id}-out{index + 1}" if index else self.tracker_id
        self._queue = PublishQueue(Connection(self.address, client_id), stop, self.status_topic)
        # A connection has only one last will, so the shared status needs another connection.
        self._shared_status_queue = PublishQueue(
            Connection(self.address, f"{client_id}-s", is_auxiliary=True),
            stop,
            build_stream_topic(prefix, f"{name}/status".lstrip("/")),
        )

    @classmethod
    def create_from_target(cls, target: Target) -> "MqttSink":
        """Return the sink for `target`, whose location is an MQTT URL."""
        sink = cls(target.location, target.settings, target.stop)
        target.outboxes.append(sink.outbox)
        return sink

    @property
    def queued_count(self) -> int:
        """The number of messages that wait for the broker."""
        return self._queue.queued_count

    @property
    def dropped_count(self) -> int:
        """The number of messages that were rejected, or overflowed the queue."""
        return self._queue.dropped_count

    def enqueue_message(self, message: OutgoingMessage) -> None:
        """Publish `message` after those already enqueued."""
        self._queue.enqueue_message(message)

    async def __call__(self, batches: OutputBatches) -> None:
        """Stay connected while `batches` are published."""
        for record in await self.outbox.claim_records():
            self._enqueue_record(record)
        self._shared_status_queue.start_publishing()
        self._queue.start_publishing()
        tasks = [asyncio.create_task(extension.run_background()) for extension in self.extensions]
        tasks.append(asyncio.create_task(self._publish_states_on_reconnect()))
        try:
            await super().__call__(batches)
        finally:
            for task in tasks:
                task.cancel()
            await self._flush_queues()

    async def _flush_queues(self) -> None:
        try:
            await self._queue.flush_and_close()
        except InputError as error:
            if self.queued_count and self.outbox.is_durable:
                note = "queued alarms, detections and clears are kept for the next run"
                raise InputError(f"{error}; {note}") from None
            raise
        finally:
            await self._close_shared_status()

    async def _close_shared_status(self) -> None:
        if self._queue.connection.is_connected:
            with suppress(InputError, TimeoutError):  # the last will has the same effect
                async with asyncio.timeout(_STATUS_TIMEOUT_SECONDS):
                    await self._shared_status_queue.flush_and_close()
        await self._shared_status_queue.cancel_publishing()

    def start_stream(self, output: Output) -> _PublishedStream:
        """Start to track the status of the stream of `output`."""
        status = self._statuses[output.stream] = StreamStatus(output.stream)
        return _PublishedStream(status)

    def write_output(self, state: _PublishedStream, output: Output) -> None:
        """Enqueue the records of `output`, and a state record if it has changed or is due."""
        for record in build_records(output, self._include_frames):
            self._enqueue_record(record)
        has_changed = state.status.apply_output(output)
        for extension in self.extensions:
            extension.handle_output(output, state.status)
        interval = max(_MIN_STATE_INTERVAL_SECONDS, len(self._statuses) / _MAX_STATES_PER_SECOND)
        now = time.monotonic()
        if has_changed or (output.block and now - state.state_published_at >= interval):
            state.state_published_at = now
            self._enqueue_state(state.status, qos=1 if has_changed else 0)

    def end_stream(self, state: _PublishedStream) -> None:
        """Stop republishing the stream that has `state`."""
        del self._statuses[state.status.stream]

    async def flush_batch(self) -> None:
        """Apply back-pressure while the broker is behind."""
        await self._queue.wait_for_capacity()

    def _build_message(self, record: Record, qos: int) -> OutgoingMessage:
        topic = f"{build_stream_topic(self.address.topic, record.stream)}/{record.type}"
        return OutgoingMessage(topic, _ENCODER.encode(record), qos)

    def _enqueue_record(self, record: Record) -> None:
        message = self._build_message(record, qos=0 if isinstance(record, Frame) else 1)
        if isinstance(record, AlarmRecord):
            message = message._replace(on_done=partial(self.outbox.delete_record, record))
        self.enqueue_message(message)

    def _enqueue_state(self, status: StreamStatus, qos: int) -> None:
        message = self._build_message(status.create_state_record(), qos)
        self.enqueue_message(message._replace(retain=True, properties=self._state_properties))

    async def _publish_states_on_reconnect(self) -> None:
        """A broker that has restarted may have lost its retained messages."""
        while True:
            await asyncio.sleep(_RECONNECT_POLL_SECONDS)
            if self._queue.has_broker_restarted:
                self._queue.has_broker_restarted = False
                for extension in self.extensions:
                    extension.handle_reconnect()
                for status in self._statuses.values():
                    self._enqueue_state(status, qos=1)
