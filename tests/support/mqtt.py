"""MQTT clients and payloads for tests that run a broker."""

import asyncio
import json
import os
from contextlib import asynccontextmanager, suppress

import aiomqtt

ANONYMOUS = "allow_anonymous true"


def create_client(broker):
    return aiomqtt.Client("127.0.0.1", broker.port, identifier=os.urandom(8).hex())


def generate_payloads(samples, block_size=800):
    for index in range(0, len(samples), block_size):
        block = samples[index : index + block_size]
        yield json.dumps({"rate": 8000, "index": index, "samples": block.tolist()})


async def publish_payloads(broker, topic, payloads, **options):
    async with create_client(broker) as client:
        for payload in payloads:
            await client.publish(topic, payload, qos=1, **options)


@asynccontextmanager
async def listen_on_topic(broker, topic):
    """Yield a function that waits for a matching message, and returns all messages so far."""
    messages = []

    async def wait_for_message(topic_suffix, content=b""):
        async with asyncio.timeout(60):
            while not any(
                message.topic.value.endswith(topic_suffix) and content in message.payload
                for message in messages
            ):
                messages.append(await anext(client.messages))
        return messages

    async with create_client(broker) as client:
        await client.subscribe(topic, qos=1)
        yield wait_for_message


def start_tracking(start, broker, topic, *flags):
    """Start `eefstream track` with the fixture `start`, and wait until it has subscribed."""
    command = start("track", broker.get_url(topic), *flags)
    broker.wait_for_subscriber(topic)
    return command


async def wait_for_condition(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def read_retained(broker, topic):
    """Return the retained payload of `topic`, or else the next one."""
    async with listen_on_topic(broker, topic) as wait_for_message:
        return (await wait_for_message(topic))[0].payload


class Proxy:
    """A loopback TCP proxy to `broker`. It replies to an MQTT 5 CONNECT with any `refusal`."""

    def __init__(self, broker, refusal=None):
        self._broker, self._refusal = broker, refusal
        self._broker_writers = {}  # by client writer

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve_client, "127.0.0.1", 0)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self.close_client_sides():
            writer.close()
        await asyncio.sleep(0.01)

    def get_url(self, topic):
        return f"mqtt://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/{topic}"

    def close_client_sides(self):
        """Leave every connection half-open, and return the writers that the broker still sees."""
        writers, self._broker_writers = self._broker_writers, {}
        for client_writer in writers:
            client_writer.close()
        return list(writers.values())

    async def _serve_client(self, reader, writer):
        connect_packet = await reader.read(65536)
        if self._refusal is not None and b"MQTT\x05" in connect_packet:
            writer.write(self._refusal)
            writer.close()
            return
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self._broker.port)
        self._broker_writers[writer] = broker_writer
        broker_writer.write(connect_packet)

        async def forward_bytes(source, destination):
            with suppress(ConnectionError):
                while data := await source.read(65536):
                    destination.write(data)
            if writer in self._broker_writers:
                destination.close()

        await asyncio.gather(
            forward_bytes(reader, broker_writer), forward_bytes(broker_reader, writer)
        )
