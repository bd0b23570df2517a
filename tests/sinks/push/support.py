"""Runs a `PushSink` in this process, with short timeouts."""

import asyncio
from dataclasses import replace

from eefstream.sinks.push.sink import DeliveryLimits, PushSink
from eefstream.state.outbox import Outbox
from eefstream.streams import Output
from tests.support.records import create_alarm

_SHORT_BACKOFF = DeliveryLimits(min_backoff=0.01, max_backoff=0.02)


def create_alarms(count):
    return [create_alarm("level_up", id=number) for number in range(1, count + 1)]


def create_sink(transport, stop=None, **limits):
    outbox = Outbox(transport.identity, transport.record_types)
    return PushSink(transport, outbox, stop or asyncio.Event(), replace(_SHORT_BACKOFF, **limits))


async def send_records(sink, records):
    async def generate_batches():
        yield [Output("a", records)]

    await sink(generate_batches())
