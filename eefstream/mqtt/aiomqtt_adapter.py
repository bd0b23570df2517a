"""The only module that uses the private API of aiomqtt and paho."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import aiomqtt
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

MessageHandler = Callable[[aiomqtt.Message], None]

_QOS_MASK, _RETAIN_MASK = 0x06, 0x01  # in the first byte of a PUBLISH packet


class ClosedBeforeConnackError(aiomqtt.MqttError):
    """The broker closed the connection without a reply. The message is the TLS error, if any."""


class BrokerLimits(NamedTuple):
    """What an MQTT 5 broker states in its CONNACK."""

    max_qos: int = 1
    can_retain: bool = True
    max_packet_bytes: float = math.inf
    max_in_flight: int = 65_535


class BrokerClient(aiomqtt.Client):
    """Exposes the reason codes and limits that aiomqtt discards, and passes on each message.

    `on_message` receives the messages. `host`, `port` and `options` are those of aiomqtt.
    """

    def __init__(self, host: str, port: int, on_message: MessageHandler, **options: Any) -> None:
        logger = logging.Logger("aiomqtt", logging.ERROR)
        logger.addFilter(self._capture_tls_error)
        queue_type = create_callback_queue_type(on_message)
        super().__init__(host, port, logger=logger, queue_type=queue_type, **options)
        self.limits = BrokerLimits()
        self.disconnect_reason: ReasonCode | None = None
        """From the broker's DISCONNECT packet, if it sent one."""
        self._tls_error = ""
        self._acknowledgements: dict[int, asyncio.Future[ReasonCode | None]] = {}
        self._is_mqtt5 = options["protocol"] == aiomqtt.ProtocolVersion.V5
        if self._is_mqtt5:
            self._skip_empty_properties(on_message)

    def start_publish(
        self, topic: str, payload: bytes, qos: int, retain: bool, properties: Properties | None
    ) -> asyncio.Future[ReasonCode | None]:
        """Send `payload` to `topic`, with `qos` and `retain` reduced to the broker's limits.

        The result is the reason code if the broker rejects it. `properties` need MQTT 5.
        """
        qos, retain = min(qos, self.limits.max_qos), retain and self.limits.can_retain
        info = self._client.publish(
            topic, payload, qos, retain, properties if self._is_mqtt5 else None
        )
        if info.rc != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise aiomqtt.MqttError("the connection was lost")
        self._acknowledgements[info.mid] = self._loop.create_future()
        return self._acknowledgements[info.mid]

    def close_socket(self) -> None:
        """Close the socket without a DISCONNECT, so that the broker publishes the last will."""
        self._client._sock_close()
        if self._disconnected.done() and not self._disconnected.cancelled():
            self._disconnected.exception()  # or asyncio logs it as never retrieved

    def _capture_tls_error(self, record: logging.LogRecord) -> bool:
        """Paho only logs an alert that follows a TLS 1.3 handshake. Nothing is printed."""
        if "[SSL" in (text := record.getMessage()):
            self._tls_error = text[text.index("[SSL") :]
        return False

    def _skip_empty_properties(self, on_message: MessageHandler) -> None:
        """Paho spends longer on a message's empty MQTT 5 properties than on all the rest."""
        client: Any = self._client
        handle_with_paho = client._handle_publish

        def handle_publish() -> Any:
            flags, packet = client._in_packet["command"], client._in_packet["packet"]
            topic_end = 2 + int.from_bytes(packet[:2])
            if flags & _QOS_MASK or packet[topic_end]:
                return handle_with_paho()
            topic, payload = packet[2:topic_end].decode(), bytes(packet[topic_end + 1 :])
            on_message(aiomqtt.Message(topic, payload, 0, bool(flags & _RETAIN_MASK), 0, None))
            return MQTTErrorCode.MQTT_ERR_SUCCESS

        client._handle_publish = handle_publish

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        self.limits = BrokerLimits(
            getattr(properties, "MaximumQoS", self.limits.max_qos),
            bool(getattr(properties, "RetainAvailable", self.limits.can_retain)),
            getattr(properties, "MaximumPacketSize", self.limits.max_packet_bytes),
            getattr(properties, "ReceiveMaximum", self.limits.max_in_flight),
        )
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self.disconnect_reason = reason_code
        if not self._connected.done():  # aiomqtt would wait for a CONNACK indefinitely
            self._connected.set_exception(ClosedBeforeConnackError(self._tls_error))
        elif not self._connected.cancelled():
            super()._on_disconnect(client, userdata, flags, reason_code, properties)

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any
    ) -> None:
        acknowledgement = self._acknowledgements.pop(mid, None)
        if acknowledgement is None:
            super()._on_publish(client, userdata, mid, reason_code, properties)
        elif not acknowledgement.done():
            acknowledgement.set_result(reason_code if reason_code.is_failure else None)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """Register a writer only on an open socket. aiomqtt's own hook raises on a closed one."""

        def write_packets() -> None:
            try:
                client.loop_write()
            except Exception as error:
                if not self._disconnected.done():
                    self._disconnected.set_exception(error)

        def register_writer() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), write_packets)

        self._loop.call_soon_threadsafe(register_writer)


def create_callback_queue_type(on_message: MessageHandler) -> type[asyncio.Queue[aiomqtt.Message]]:
    """Return a `queue_type` that passes each message to `on_message` and stores none.

    The default queue is unbounded, and reading it costs a task for each message. This relies on
    aiomqtt enqueuing with `put_nowait`.
    """

    class CallbackQueue(asyncio.Queue[aiomqtt.Message]):
        put_nowait = staticmethod(on_message)  # type: ignore[assignment]

    return CallbackQueue
