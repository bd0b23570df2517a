"""Contract tests of the private aiomqtt API that the adapter uses."""

import asyncio

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from eefstream.mqtt.address import parse_address
from eefstream.mqtt.aiomqtt_adapter import BrokerClient, create_callback_queue_type
from eefstream.mqtt.client import Connection
from eefstream.setting_groups import MqttSettings


async def test_publishing_while_the_socket_closes_raises_no_loop_error(broker):
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    connection = Connection(
        parse_address(broker.get_url("out"), MqttSettings(), allow_wildcards=False), "test"
    )

    async def run_session(client):
        if connection.session_count == 1:
            broker.kill_process()
            broker.start_process()
            await asyncio.sleep(0)  # the next loop iteration both sends and closes the socket
        await client.publish("out", "payload", qos=1)

    await connection.run_with_reconnect(run_session)
    assert (connection.session_count, errors) == (2, [])


async def test_a_write_error_causes_a_reconnection(broker):
    connection = Connection(
        parse_address(broker.get_url("out"), MqttSettings(), allow_wildcards=False), "test"
    )

    def raise_broken_pipe():
        raise BrokenPipeError

    async def run_session(client):
        if connection.session_count == 1:
            client._client.loop_write = raise_broken_pipe
        await client.publish("out", "payload", qos=1)

    await asyncio.wait_for(connection.run_with_reconnect(run_session), 5)
    assert connection.session_count == 2


async def test_the_callback_queue_receives_messages_and_stores_none(broker):
    received = asyncio.get_running_loop().create_future()
    queue_type = create_callback_queue_type(received.set_result)
    async with aiomqtt.Client("127.0.0.1", broker.port, queue_type=queue_type) as client:
        await client.subscribe("in")
        await client.publish("in", "payload")
        assert (await asyncio.wait_for(received, 60)).payload == b"payload"
        assert len(client.messages) == 0


async def test_mqtt5_messages_arrive_whole_with_and_without_properties(broker):
    messages = asyncio.Queue()
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = "key", "value"
    options = {"protocol": aiomqtt.ProtocolVersion.V5}
    async with BrokerClient("127.0.0.1", broker.port, messages.put_nowait, **options) as client:
        await client.start_publish("in/ü", b"\x00retained", 1, True, None)
        await client.subscribe("in/#")
        await client.start_publish("in/b", b"live", 1, False, properties)
        first, second = [await asyncio.wait_for(messages.get(), 60) for _ in range(2)]
    assert (first.topic.value, first.payload, first.retain) == ("in/ü", b"\x00retained", True)
    assert (second.payload, second.properties.UserProperty) == (b"live", [("key", "value")])
