"""`eefstream watch`: the dashboard, fed by another tracker's records."""

import argparse
import asyncio
import logging
import time
from dataclasses import replace

import aiomqtt
import msgspec

from eefstream.app.runner import has_terminal, run_until_stopped
from eefstream.errors import InputError
from eefstream.mqtt.address import parse_address
from eefstream.mqtt.client import Connection
from eefstream.mqtt.client_id import create_command_id
from eefstream.mqtt.record_subscriber import RecordSubscriber
from eefstream.mqtt.topics import DEFAULT_PREFIX, TRACKER_PROPERTY, build_stream_topic
from eefstream.output_files import OutputFile
from eefstream.records import AnyRecord
from eefstream.settings import Settings

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 6.0


async def _receive_records(
    connection: Connection, subscriber: RecordSubscriber, stop: asyncio.Event
) -> None:
    def handle_message(message: aiomqtt.Message) -> None:
        silence_timer.cancel()
        tracker_id = dict(getattr(message.properties, "UserProperty", ())).get(TRACKER_PROPERTY)
        subscriber.handle_message(message.topic.value, message.payload, tracker_id)

    def warn_of_silence() -> None:
        # Mosquitto's acl_file grants a denied subscription, and withholds its messages.
        if connection.is_connected:
            log.warning(
                "no message has matched %s in %g s: check the prefix and the login's permissions",
                connection.address.topic,
                _SILENCE_SECONDS,
            )

    silence_timer = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, warn_of_silence)
    connection.on_disconnect = subscriber.handle_disconnect
    receive_task = asyncio.create_task(connection.receive_messages(handle_message, lambda: None))
    receive_task.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if not receive_task.cancel():
        receive_task.result()
    await asyncio.gather(receive_task, return_exceptions=True)


def run_watch(_arguments: argparse.Namespace, settings: Settings) -> int:
    """Show the records under the prefix in `settings.sources`: as JSON lines if stdout is piped."""
    address = parse_address(
        settings.sources[0], settings.mqtt, allow_wildcards=True, default_topic=DEFAULT_PREFIX
    )
    prefix = address.topic.removesuffix("#")
    topic_filter = build_stream_topic(prefix, "") + "#" if prefix else "#"
    client_id = create_command_id(settings, "watch")
    connection = Connection(replace(address, topic=topic_filter), client_id)
    try:
        _show_records(connection, settings.sources)
    except InputError as error:  # a refusal by the broker is no usage error
        log.error("%s", error)
        return 1
    return 0


def _show_records(connection: Connection, sources: list[str]) -> None:
    stop = asyncio.Event()
    if not has_terminal():

        def write_record(record: AnyRecord, _: float | None) -> None:
            try:
                OutputFile().append_lines(msgspec.json.encode(record) + b"\n")
            except BrokenPipeError:
                stop.set()

        run_until_stopped(_receive_records(connection, RecordSubscriber(write_record), stop), stop)
        return
    from eefstream.ui.terminal.dashboard import Dashboard

    dashboard = Dashboard(stop, sources)

    def show_record(record: AnyRecord, epoch: float | None) -> None:
        dashboard.registry.add_record(record, time.monotonic(), epoch)

    async def draw_records() -> None:
        async with dashboard.run_refresh_loop():
            await _receive_records(connection, RecordSubscriber(show_record), stop)

    with dashboard.acquire_terminal():
        run_until_stopped(draw_records(), stop)
