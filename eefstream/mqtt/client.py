"""A broker connection with automatic reconnection, which aiomqtt does not provide."""

import asyncio
import logging
import math
import os
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import aiomqtt
from aiomqtt import ProtocolVersion
from aiomqtt.exceptions import MqttConnectError

from eefstream.errors import InputError
from eefstream.mqtt.address import Address
from eefstream.mqtt.aiomqtt_adapter import BrokerClient, ClosedBeforeConnackError, MessageHandler
from eefstream.mqtt.topics import OFFLINE_PAYLOAD

log = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.1, 1.6
_CONNECT_TIMEOUT_SECONDS, _DISCONNECT_TIMEOUT_SECONDS, _KEEPALIVE_SECONDS = 8.0, 0.3, 15
# Few brokers report a takeover. Its symptom is a series of short sessions, with no outage.
_SHORT_SESSION_SECONDS, _MAX_SHORT_SESSIONS = 3.0, 3
_CONNECTION_LOST = "the connection was lost"
_TRANSIENT_REASONS = "Server unavailable", "Server busy", "Connection rate exceeded"

SessionRunner = Callable[[BrokerClient], Awaitable[None]]


class Connection:
    """A connection to `address` as `client_id`, by MQTT 5 or else 3.1.1.

    Without `retry_first_connection`, a first failure is fatal. One that `is_auxiliary` logs no
    outage, and ends if it cannot have a session of its own.
    The event loop must support `add_reader`, which Windows' default proactor loop does not.
    """

    def __init__(
        self,
        address: Address,
        client_id: str,
        retry_first_connection: bool = True,
        is_auxiliary: bool = False,
    ) -> None:
        self.address, self.client_id = address, client_id
        self._retry_first_connection, self.is_auxiliary = retry_first_connection, is_auxiliary
        self.session_count, self.is_connected = 0, False
        self.failed_attempt_count = 0
        """The connection attempts that failed before the current session."""
        self.short_session_count = 0
        """Consecutive short sessions. A caller that finds another cause resets it."""
        self.on_disconnect: Callable[[], None] = lambda: None
        self._failure_reason = "no response"
        self._reported_reasons: set[str] = set()  # in the current outage
        self._initial_client_id = client_id

    def create_unreachable_error(self) -> InputError:
        """Return an error that names the broker and the reason for the last failure."""
        broker = self.address.broker
        return InputError(f"cannot reach the broker at {broker}: {self._failure_reason}")

    async def run_with_reconnect(
        self,
        run_session: SessionRunner,
        on_message: MessageHandler = lambda _: None,
        will_topic: str = "",
    ) -> None:
        """Call `run_session` with each new client, until a call returns.

        `on_message` receives incoming messages, and the last will is `offline` on `will_topic`.
        Retries are unlimited, but a permanent error before the first session raises `InputError`.
        """
        retry_seconds = MIN_RETRY_SECONDS
        while True:
            try:
                client = await self._open_client(on_message, will_topic)
            except (aiomqtt.MqttError, TimeoutError, UnicodeError) as error:
                self._failure_reason = _describe_failure(error, self.address)
                self.failed_attempt_count += 1
                self.short_session_count = 0
                can_retry = self._retry_first_connection and not _is_permanent_error(error)
                if not (self.session_count or can_retry):
                    raise self.create_unreachable_error() from None
            else:
                if await self._run_session(client, run_session):
                    return
                retry_seconds = MIN_RETRY_SECONDS
                if self.short_session_count >= _MAX_SHORT_SESSIONS:
                    if self.is_auxiliary and self.client_id != self._initial_client_id:
                        return
                    self._replace_client_id()
            self._report_outage()
            await asyncio.sleep(retry_seconds)
            retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)

    async def receive_messages(
        self, on_message: MessageHandler, on_subscribe: Callable[[], None]
    ) -> None:
        """Pass each message that matches the address's filter to `on_message`, until cancelled.

        `on_subscribe` is called once for each connection.
        """
        broker, topic_filter = self.address.broker, self.address.topic

        async def run_subscription(client: BrokerClient) -> None:
            # QoS 1 has no benefit here: a clean session discards undelivered messages.
            (reason,) = await client.subscribe(topic_filter)
            if getattr(reason, "is_failure", False):
                raise InputError(f"{broker} rejected the subscription to {topic_filter}: {reason}")
            on_subscribe()
            await asyncio.Future()

        await self.run_with_reconnect(run_subscription, on_message)

    async def _run_session(self, client: BrokerClient, run_session: SessionRunner) -> bool:
        """Return whether `run_session` has returned, rather than lost the connection."""
        if self._reported_reasons and not self.is_auxiliary:
            log.info("connected to %s", self.address.broker)
        self._reported_reasons.clear()
        self.session_count += 1
        self.is_connected, start_time = True, time.monotonic()
        try:
            await _run_until_disconnected(client, run_session(client))
            await _disconnect_client(client)
            return True
        except aiomqtt.MqttError:
            self.is_connected, self.failed_attempt_count = False, 0
        finally:
            client.close_socket()
        reason = client.disconnect_reason
        self._failure_reason = f"it closed the connection: {reason}" if reason else _CONNECTION_LOST
        if str(reason) == "Session taken over":
            self.short_session_count = _MAX_SHORT_SESSIONS
        elif reason is None and time.monotonic() - start_time < _SHORT_SESSION_SECONDS:
            self.short_session_count += 1
        else:
            self.short_session_count = 0
        return False

    def _replace_client_id(self) -> None:
        """Two clients with one id would disconnect each other indefinitely, and lose messages."""
        new_id = f"{self._initial_client_id}-{os.urandom(2).hex()}"
        if not self.is_auxiliary:
            log.warning(
                "another client of %s appears to use the client id %s: continuing as %s; "
                "give each process its own --client-id",
                self.address.broker,
                self.client_id,
                new_id,
            )
        self.client_id, self.short_session_count = new_id, 0

    def _report_outage(self) -> None:
        """Log each distinct reason: a lost connection may be followed by a refused login."""
        if self._failure_reason not in self._reported_reasons and not self.is_auxiliary:
            log.warning("%s; retrying", self.create_unreachable_error())
        if not self._reported_reasons:
            self.on_disconnect()
        self._reported_reasons.add(self._failure_reason)

    async def _open_client(self, on_message: MessageHandler, will_topic: str) -> BrokerClient:
        """Connect with the newest protocol, and the strongest will, that the broker supports."""
        protocol = ProtocolVersion.V5
        will = aiomqtt.Will(will_topic, OFFLINE_PAYLOAD, qos=1, retain=True) if will_topic else None
        while True:
            client = self._create_client(on_message, protocol, will)
            try:
                return await _connect_client(client)
            except (MqttConnectError, ClosedBeforeConnackError) as error:
                # Some 3.1.1 brokers close the connection at an unknown version, with no reply.
                reason = str(error.rc if isinstance(error, MqttConnectError) else error)
                if protocol == ProtocolVersion.V5 and reason in (
                    "Unsupported protocol version",
                    "",
                ):
                    protocol = ProtocolVersion.V311
                elif will and will.retain and reason == "Retain not supported":
                    will = replace(will, retain=False)
                elif will and will.qos and reason == "QoS not supported":
                    will = replace(will, qos=0)
                else:
                    raise

    def _create_client(
        self, on_message: MessageHandler, protocol: ProtocolVersion, will: aiomqtt.Will | None
    ) -> BrokerClient:
        address = self.address
        return BrokerClient(
            address.host,
            address.port,
            on_message,
            identifier=self.client_id,
            protocol=protocol,
            username=address.username,
            password=address.password,
            tls_context=address.tls,
            will=will,
            keepalive=_KEEPALIVE_SECONDS,
            max_inflight_messages=0,
            timeout=math.inf,  # aiomqtt's own timeouts can suppress a cancellation
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )


async def _connect_client(client: BrokerClient) -> BrokerClient:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
            return await client.__aenter__()
    except (MqttConnectError, TimeoutError):
        client.close_socket()
        raise


async def _run_until_disconnected(client: aiomqtt.Client, session: Awaitable[None]) -> None:
    """Await `session`, and also `client.messages`, which alone raises on a lost connection."""
    tasks = asyncio.ensure_future(session), asyncio.ensure_future(anext(client.messages))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _disconnect_client(client: aiomqtt.Client) -> None:
    with suppress(aiomqtt.MqttError, TimeoutError):
        async with asyncio.timeout(_DISCONNECT_TIMEOUT_SECONDS):
            await client.__aexit__(None, None, None)


def _is_permanent_error(error: Exception) -> bool:
    is_rejected = isinstance(error, MqttConnectError) and str(error.rc) not in _TRANSIENT_REASONS
    return is_rejected or isinstance(error, UnicodeError) or "[SSL" in str(error)


def _describe_failure(error: Exception, address: Address) -> str:
    if isinstance(error, TimeoutError):
        return "connection timed out (use mqtts:// if the broker requires TLS)"
    reason = str(error).partition("] ")[2].partition(" (_ssl")[0] or str(error)
    if isinstance(error, MqttConnectError):
        return f"it refused the login: {reason}"
    if not isinstance(error, ClosedBeforeConnackError):
        return reason
    if address.tls:
        remedy = "check --cert-file and --key-file if the broker requires a client certificate"
    else:
        remedy = "use mqtts:// if the broker requires TLS"
    return f"{reason or 'it closed the connection without a reply'} ({remedy})"
