"""A bounded FIFO queue of messages to publish, which survives reconnections."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import aiomqtt
from paho.mqtt.properties import Properties

from eefstream.errors import InputError
from eefstream.mqtt.aiomqtt_adapter import BrokerClient
from eefstream.mqtt.client import MAX_RETRY_SECONDS, Connection
from eefstream.mqtt.rejections import RejectionCache
from eefstream.mqtt.topics import OFFLINE_PAYLOAD, ONLINE_PAYLOAD
from eefstream.shutdown import STALL_TIMEOUT_SECONDS, abort_request, delivery_progress

log = logging.getLogger(__name__)

MAX_QUEUED_MESSAGES = 100_000
_MAX_IN_FLIGHT_MESSAGES = 32
_BACKPRESSURE_MESSAGES = 1024  # a longer queue blocks the producer, unless the broker is stalled
_STALL_TIMEOUT_SECONDS, _POLL_SECONDS = 0.5, 0.1
# A restarted broker discards messages until its subscribers have reconnected too.
_RECONNECT_DELAY_SECONDS = MAX_RETRY_SECONDS + 1.0
_FLUSH_TIMEOUT_SECONDS = 15.0  # without progress
_UNCONNECTED_FLUSH_TIMEOUT_SECONDS = 2.0  # if the broker was never reached
_MAX_HEADER_BYTES = 10  # of a PUBLISH packet, apart from its topic and properties
_MAX_ISOLATED_FAILURES = 2  # one could be a network fault
_MAX_LOGGED_TOPIC_LENGTH = 100


class OutgoingMessage(NamedTuple):
    """A message to publish. At QoS 0 it is dropped if the broker is unavailable."""

    topic: str
    payload: bytes
    qos: int
    retain: bool = False
    properties: Properties | None = None
    on_done: Callable[[], None] | None = None
    """Called once the message is accepted, rejected, or dropped from a full queue."""


class PublishQueue:
    """Publishes over `connection` in a background task. Setting `stop` shortens all waits.

    If `presence_topic` is given, `online` or `offline` is retained there.
    """

    def __init__(
        self, connection: Connection, stop: asyncio.Event, presence_topic: str = ""
    ) -> None:
        self.connection, self._stop, self._presence_topic = connection, stop, presence_topic
        self.dropped_count = 0
        """The messages that the broker rejected, and those at QoS 1 that overflowed the queue."""
        self.has_broker_restarted = False
        """Set at a reconnection, unless a message in flight may have caused it."""
        self._messages: deque[OutgoingMessage] = deque()
        self._wakeup, self._progress = asyncio.Event(), asyncio.Event()
        self._is_closing = self._is_stalled = self._is_presence_stale = False
        self._head_sequence_number = 0
        self._in_flight_end = 0  # the sequence number after the last message that was sent
        self._isolation_end = 0  # messages before this sequence number are sent one at a time
        self._rejections = RejectionCache()
        self._rejection_reasons: dict[str, None] = {}
        self._logged_warnings: set[str] = set()

    @property
    def queued_count(self) -> int:
        """The number of messages that the broker has not yet acknowledged."""
        return len(self._messages)

    def start_publishing(self) -> None:
        """Start the background task, which connects."""
        self._task = asyncio.create_task(
            self.connection.run_with_reconnect(
                self._run_session, self._handle_presence, self._presence_topic
            )
        )
        self._task.add_done_callback(lambda _: self._progress.set())

    def enqueue_message(self, message: OutgoingMessage) -> None:
        """Append `message`. A full queue drops its oldest message, and counts it if at QoS 1."""
        if not message.qos and not self._can_accept_qos0():
            return
        if len(self._messages) >= MAX_QUEUED_MESSAGES and self._pop_message().qos:
            self.dropped_count += 1
        self._messages.append(message)
        self._wakeup.set()

    async def wait_for_capacity(self) -> None:
        """Wait while the queue is long and draining. Raise the connection's fatal error, if any."""
        while len(self._messages) > _BACKPRESSURE_MESSAGES:
            if self._is_stalled or self._stop.is_set():
                break
            self._is_stalled = not await self._wait_for_progress(_STALL_TIMEOUT_SECONDS)
        if self._task.done():
            self._task.result()

    async def wait_until_connected(self) -> None:
        """Wait for the first connection, or raise the connection's fatal error."""
        while not (self.connection.session_count or self._task.done() or self._stop.is_set()):
            await self._wait_for_progress(_POLL_SECONDS)
        await self.wait_for_capacity()

    async def flush_and_close(self) -> None:
        """Publish the remaining messages. Raise `InputError` if any was dropped or is left."""
        self._is_closing = True
        self._wakeup.set()
        await self._wait_for_flush()
        error = await self.cancel_publishing()
        left_count = sum(1 for message in self._messages if message.qos)
        if error and not (isinstance(error, InputError) and left_count):
            raise error
        if lost_count := self.dropped_count + left_count:
            reasons = list(self._rejection_reasons)
            if not self.connection.is_connected:
                reasons.append(str(self.connection.create_unreachable_error()))
            elif left_count or not reasons:
                reasons.append(f"{self.connection.address.broker} was unavailable or too slow")
            subject = "1 message was" if lost_count == 1 else f"{lost_count:,} messages were"
            raise InputError(f"{subject} not delivered: {'; '.join(reasons)}")

    async def cancel_publishing(self) -> Exception | None:
        """End the background task, and return the error with which it had failed, if any."""
        self._task.cancel()
        (result,) = await asyncio.gather(self._task, return_exceptions=True)
        return result if isinstance(result, Exception) else None

    def _can_accept_qos0(self) -> bool:
        if self._is_stalled:
            return False
        if self.connection.is_connected:
            return True
        # Before the first connection, half of the queue is reserved for QoS 1.
        return not self.connection.session_count and len(self._messages) < MAX_QUEUED_MESSAGES // 2

    def _pop_message(self) -> OutgoingMessage:
        self._head_sequence_number += 1
        message = self._messages.popleft()
        if message.on_done:
            message.on_done()
        return message

    async def _wait_for_flush(self) -> None:
        idle_seconds = 0.0  # counted in polls, because other sinks may block the event loop
        while not self._task.done() and not abort_request.is_set():
            has_progressed = await self._wait_for_progress(_POLL_SECONDS)
            idle_seconds = 0.0 if has_progressed else idle_seconds + _POLL_SECONDS
            timeout = STALL_TIMEOUT_SECONDS if self._stop.is_set() else _FLUSH_TIMEOUT_SECONDS
            if not self.connection.session_count:
                timeout = _UNCONNECTED_FLUSH_TIMEOUT_SECONDS
            if idle_seconds > timeout:
                return

    async def _wait_for_progress(self, timeout_seconds: float) -> bool:
        """Return whether the session made progress within `timeout_seconds`."""
        self._progress.clear()
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._progress.wait()
        except TimeoutError:
            return False
        return not self._task.done()

    async def _run_session(self, client: BrokerClient) -> None:
        # A message in flight may have made the broker disconnect, unless there was an outage.
        is_message_suspect = (
            self._in_flight_end > self._head_sequence_number
            and not self.connection.failed_attempt_count
        )
        if is_message_suspect:
            self._isolation_end = max(self._isolation_end, self._in_flight_end)
        else:  # a restarted broker may have other limits
            self._rejections = RejectionCache()
        self._in_flight_end = 0
        self._warn_of_limits(client)
        if self._presence_topic:  # a refusal only disables the correction of a false `offline`
            await client.subscribe(self._presence_topic)
        await self._publish_presence(client, ONLINE_PAYLOAD)
        if self.connection.session_count > 1 and not is_message_suspect:
            self.has_broker_restarted = True
            await self._wait_for_subscribers()
        while self._messages or not self._is_closing:
            if self._is_presence_stale:
                await self._publish_presence(client, ONLINE_PAYLOAD)
            elif self._messages:
                await self._publish_batch(client)
            else:
                self._is_stalled = False
                self._wakeup.clear()
                await self._wakeup.wait()
        await self._publish_presence(client, OFFLINE_PAYLOAD)
        if not client.limits.max_qos:  # only a round trip shows that the broker has read them all
            await client.unsubscribe(self._presence_topic or self.connection.address.topic)

    async def _wait_for_subscribers(self) -> None:
        if not self.connection.is_auxiliary:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECONNECT_DELAY_SECONDS):
                    await self._stop.wait()

    def _warn_of_limits(self, client: BrokerClient) -> None:
        if not client.limits.max_qos:
            self._log_once("supports only QoS 0: lost records cannot be detected")
        if self._presence_topic and not client.limits.can_retain:
            self._log_once("retains no messages: late subscribers miss the status and states")

    def _log_once(self, warning: str, detail: str = "") -> None:
        if warning not in self._logged_warnings and not self.connection.is_auxiliary:
            self._logged_warnings.add(warning)
            log.warning("%s %s%s", self.connection.address.broker, warning, detail)

    def _handle_presence(self, message: aiomqtt.Message) -> None:
        """Correct an `offline` from another tracker, or from the will of a previous connection."""
        if message.payload == OFFLINE_PAYLOAD and not message.retain:
            self._is_presence_stale = True
            self._wakeup.set()

    async def _publish_presence(self, client: BrokerClient, payload: bytes) -> None:
        self._is_presence_stale = False
        topic = self._presence_topic
        if topic and (reason := await client.start_publish(topic, payload, 1, True, None)):
            self._log_once(f"rejected the status on {topic}: {reason}")

    async def _publish_batch(self, client: BrokerClient) -> None:
        """Publish the oldest messages concurrently, so that they share one round trip."""
        first_number = self._head_sequence_number
        is_isolated = first_number < self._isolation_end
        count = 1 if is_isolated else min(_MAX_IN_FLIGHT_MESSAGES, client.limits.max_in_flight)
        messages = list(islice(self._messages, count))
        self._in_flight_end = first_number + len(messages)
        results = [self._send_message(client, message, is_isolated) for message in messages]
        for sequence_number, result in enumerate(results, first_number):
            reason = result if isinstance(result, str) else await result
            if sequence_number == self._head_sequence_number:  # else an overflow dropped it
                self._finish_message(self._pop_message(), str(reason or ""))
        self._is_stalled = False

    def _send_message(
        self, client: BrokerClient, message: OutgoingMessage, is_isolated: bool
    ) -> Awaitable[object] | str:
        """Return the pending reason code of `message`, or the reason why it is not sent."""
        topic, payload, qos, retain, properties, _ = message
        if _is_oversized(message, client.limits.max_packet_bytes):
            return f"its maximum packet size is {client.limits.max_packet_bytes:,} bytes"
        if is_isolated and (failure_count := self._rejections.count_attempt(message)):
            self.connection.short_session_count = 0
            if failure_count >= _MAX_ISOLATED_FAILURES:
                self._rejections.add_rejection(topic, len(payload))
        if self._rejections.is_rejected(topic, len(payload), qos):
            return "it disconnects at such a message (check its limits of topic depth and size)"
        # Without an acknowledgement, the next message would be blamed for this one.
        return client.start_publish(topic, payload, 1 if is_isolated else qos, retain, properties)

    def _finish_message(self, message: OutgoingMessage, rejection_reason: str) -> None:
        self._progress.set()
        delivery_progress.set()
        if rejection_reason:
            self.dropped_count += 1
            broker = self.connection.address.broker
            self._rejection_reasons[f"rejected by {broker}: {rejection_reason}"] = None
            self._log_once(
                f"rejected a message: {rejection_reason}",
                f"; such messages are skipped, the first on "
                f"{message.topic[:_MAX_LOGGED_TOPIC_LENGTH]}",
            )


def _is_oversized(message: OutgoingMessage, max_bytes: float) -> bool:
    if max_bytes == math.inf:
        return False
    property_bytes = len(message.properties.pack()) if message.properties else 0
    content_bytes = len(message.topic.encode()) + len(message.payload) + property_bytes
    return content_bytes + _MAX_HEADER_BYTES > max_bytes
