"""An MQTT topic filter as a source, with one stream for each topic."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import aiomqtt

from eefstream.errors import InputError, check_input
from eefstream.mqtt.address import MAX_TOPIC_LENGTH, list_earlier_filters, parse_address
from eefstream.mqtt.client import Connection
from eefstream.mqtt.client_id import create_command_id, get_tracker_id
from eefstream.mqtt.message import SampleMessage
from eefstream.mqtt.sequencer import Sequencer
from eefstream.mqtt.topics import is_own_output
from eefstream.settings import Settings
from eefstream.sources.base import SourceContext, SourceKind
from eefstream.sources.block_queue import BlockQueue
from eefstream.sources.heartbeat import HeartbeatTimer
from eefstream.sources.mqtt_topics import TopicResolver
from eefstream.sources.settings_updates import StreamPredicate
from eefstream.states import ConnectionState
from eefstream.streams import (
    STALL_SECONDS,
    Source,
    SourceScope,
    SourceStatistics,
    StreamStateChange,
)
from eefstream.transforms.regrid.regridder import load_regrid_kernel

log = logging.getLogger(__name__)

_MAX_WARNINGS, _WARNING_PERIOD_SECONDS = 10, 600.0  # distinct log lines in each period
_MAX_STREAMS_LIMIT = 100_000
_RECONNECT_GRACE_SECONDS = 2.0  # time for publishers to reconnect to a restarted broker
_NO_MATCH_SECONDS = 6.0


class Subscription:
    """Receives the topics of `connection`, and parses them according to `settings`.

    A stream's name is `stream_prefix` plus its topic. If `requires_rate`, a block with no
    sample rate is a bad message. Topics that match `earlier_filters` are left to their sources.
    """

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        stream_prefix: str = "",
        requires_rate: bool = True,
        earlier_filters: Sequence[str] = (),
    ) -> None:
        self._connection, self._requires_rate = connection, requires_rate
        self._resolver = TopicResolver(settings, stream_prefix, earlier_filters)
        self._queue, self._max_streams = BlockQueue(), settings.input.max_streams
        check_input(
            0 < self._max_streams <= _MAX_STREAMS_LIMIT,
            f"max_streams must be 1 to {_MAX_STREAMS_LIMIT:,}, got {self._max_streams}",
        )
        self._duration_seconds = settings.input.get_duration_seconds()
        self._sequencers: dict[str, Sequencer] = {}  # by topic, or by topic/series
        self._evictable_topics: list[str] = []
        self._removed_bad_count = 0  # of the topics that have been removed
        self._filter_name = self._resolver.get_stream_name(connection.address.topic)
        self._logged_warnings: set[tuple[str, str]] = set()
        self._warning_period_start = self._subscribe_time = 0.0
        self._is_filter_disconnected, self._needs_match = False, requires_rate
        self._timer = HeartbeatTimer(self._resolver.list_named_streams(connection.address.topic))
        connection.on_disconnect = self._handle_disconnect

    async def read_blocks(self, stop: asyncio.Event) -> Source:
        """Yield the items of all topics, until `stop` is set or the duration has elapsed."""
        load_regrid_kernel()
        async for item in self._queue.drain_items(
            self._receive_messages(), self._check_timeouts, self._end_streams, stop
        ):
            yield item

    def get_statistics(self) -> SourceStatistics:
        """Return the bad messages of all topics so far, and the size of the queue."""
        bad_count = sum(sequencer.count_bad_messages() for sequencer in self._sequencers.values())
        return SourceStatistics(self._removed_bad_count + bad_count, self._queue.byte_count)

    def apply_settings(self, settings: Settings, is_changed: StreamPredicate) -> None:
        """Parse further messages with `settings`, and end each stream for which `is_changed`."""
        topic_filter = self._connection.address.topic
        old_names = set(self._resolver.list_named_streams(topic_filter))
        self._resolver = self._resolver.copy_with_settings(settings)
        for topic, sequencer in list(self._sequencers.items()):
            if any(map(is_changed, (sequencer.stream, *sequencer.get_open_streams()))):
                self._remove_topic(topic)
        names = set(self._resolver.list_named_streams(topic_filter))
        awaited_names = {name for name in names if name not in old_names or is_changed(name)}
        awaited_names -= {sequencer.stream for sequencer in self._sequencers.values()}
        self._timer.named_streams = self._timer.named_streams & names | awaited_names
        if awaited_names:
            self._timer.reset_timer()

    async def _receive_messages(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._duration_seconds):
                await self._connection.receive_messages(
                    self._handle_message, self._handle_subscribe
                )
        if not self._connection.session_count:
            raise self._connection.create_unreachable_error()

    def _handle_message(self, received: aiomqtt.Message) -> None:
        topic, payload, now = received.topic.value, received.payload, time.monotonic()
        if is_own_output(topic, payload):
            return
        self._needs_match = False
        topic_settings = self._resolver.resolve_topic(topic)
        if received.retain or topic_settings.parser is None:
            return
        try:
            messages = topic_settings.parser.parse_payload(payload)
            if not messages:
                sequencer = self._sequencers.get(topic)
                is_missing_sample = sequencer and sequencer.add_missing_sample(now)
                check_input(is_missing_sample, "payload contains no samples")
                self._timer.received_streams.add(topic_settings.stream)
        except InputError as error:
            self._count_bad_message(topic, str(error), now)
            return
        for message in messages:
            stream_topic = self._get_series_topic(topic, message) if message.series else topic
            self._add_message(stream_topic, message, payload, now)

    def _get_series_topic(self, topic: str, message: SampleMessage) -> str:
        """Return `topic`/series, or `topic` for the first series of single JSON objects."""
        series_topic = f"{topic}/{message.series}"
        if message.is_row or series_topic in self._sequencers:
            return series_topic
        sequencer = self._sequencers.get(topic)
        return series_topic if sequencer and sequencer.series not in ("", message.series) else topic

    def _add_message(self, topic: str, message: SampleMessage, payload: bytes, now: float) -> None:
        sequencer = self._sequencers.get(topic) or self._add_topic(topic, now)
        if sequencer is None:
            return
        if not sequencer.has_started:  # a name also stands for the streams below it
            named, prefix = self._timer.named_streams, f"{sequencer.stream}/"
            named -= {name for name in named if prefix.startswith(f"{name}/")}
        sequencer.series = message.series
        try:
            sequencer.add_message(message, payload, now)
        except InputError as error:
            self._count_bad_message(topic, str(error), now)
        self._timer.received_streams.add(sequencer.stream)
        if message.skipped_row_error:
            self._log_rate_limited(
                sequencer.stream, f"row skipped: {message.skipped_row_error}", now
            )
        if sequencer.warning:
            self._log_rate_limited(sequencer.stream, sequencer.warning, now)
            sequencer.warning = ""

    def _count_bad_message(self, topic: str, reason: str, now: float) -> None:
        if sequencer := self._sequencers.get(topic) or self._add_topic(topic, now):
            sequencer.bad_message_count += 1
            self._log_rate_limited(sequencer.stream, f"message skipped: {reason}", now)

    def _add_topic(self, topic: str, now: float) -> Sequencer | None:
        """Return a new sequencer for `topic`, or None if it exceeds a limit."""
        while len(self._sequencers) >= self._max_streams and self._evictable_topics:
            candidate = self._evictable_topics.pop()
            if candidate in self._sequencers and _is_evictable(self._sequencers[candidate]):
                self._remove_topic(candidate)
        if len(topic) > MAX_TOPIC_LENGTH:
            warning = f"topic skipped: its length exceeds {MAX_TOPIC_LENGTH:,} characters"
        elif len(self._sequencers) >= self._max_streams:
            warning = f"topics after the first {self._max_streams:,} skipped: raise --max-streams"
        else:
            stream = self._resolver.get_stream_name(topic)
            self._sequencers[topic] = Sequencer(
                stream, self._queue.put_item, now, self._requires_rate
            )
            self._sequencers[topic].holds_values = self._resolver.resolve_topic(topic).holds_values
            return self._sequencers[topic]
        self._log_rate_limited(self._filter_name, warning, now)
        return None

    def _remove_topic(self, topic: str) -> None:
        sequencer = self._sequencers.pop(topic)
        sequencer.end_stream(is_final=True)
        self._removed_bad_count += sequencer.count_bad_messages()

    def _log_rate_limited(self, stream: str, warning: str, now: float) -> None:
        logged = self._logged_warnings
        if now - self._warning_period_start > _WARNING_PERIOD_SECONDS:
            logged.clear()
            self._warning_period_start = now
        # The value is excluded, so that one repeated error does not exhaust the limit.
        key = stream, warning.partition(", got ")[0]
        if len(logged) < _MAX_WARNINGS and key not in logged:
            logged.add(key)
            log.warning("%s: %s", stream, warning)

    def _check_timeouts(self, now: float) -> None:
        is_connected = (
            self._connection.is_connected and now - self._subscribe_time > _RECONNECT_GRACE_SECONDS
        )
        self._evictable_topics = []
        for topic, sequencer in list(self._sequencers.items()):
            sequencer.check_timeouts(now, is_connected)
            if is_connected and self._is_idle(topic, sequencer, now):
                self._remove_topic(topic)
            elif _is_evictable(sequencer):
                self._evictable_topics.append(topic)
        if self._connection.is_connected and self._subscribe_time:
            self._emit_heartbeat(now)
            self._warn_if_unmatched(now)

    def _is_idle(self, topic: str, sequencer: Sequencer, now: float) -> bool:
        idle_seconds = now - max(sequencer.last_arrival_time, self._subscribe_time)
        if idle_seconds <= STALL_SECONDS / 2:  # a heartbeat must have reached the receiver
            return False
        timeout = sequencer.compute_idle_timeout(self._resolver.resolve_topic(topic).idle_seconds)
        # Until the rate is known, silence may be the normal interval of a slow sensor.
        if idle_seconds <= timeout or sequencer.is_measuring_rate:
            return False
        return sequencer.stream not in self._timer.retained_streams

    def _emit_heartbeat(self, now: float) -> None:
        if heartbeat := self._timer.create_heartbeat(now):
            # A topic whose fields have different rates has several streams.
            heartbeat.received_streams = {
                stream
                for sequencer in self._sequencers.values()
                if sequencer.stream in heartbeat.received_streams
                for stream in (sequencer.stream, *sequencer.get_open_streams())
            }
            self._queue.put_item(heartbeat)

    def _warn_if_unmatched(self, now: float) -> None:
        if self._needs_match and now - self._subscribe_time > _NO_MATCH_SECONDS:
            self._needs_match = False
            log.warning(
                "no message has matched the topic filter %s in %g s: check its spelling and the "
                "login's permissions; the subscription continues",
                self._filter_name,
                _NO_MATCH_SECONDS,
            )

    def _handle_disconnect(self) -> None:
        """Report the disconnection on each started stream, or on the filter if there is none."""
        streams = []
        for sequencer in self._sequencers.values():
            sequencer.is_stalled = False
            streams += sequencer.get_open_streams()
        self._is_filter_disconnected = not streams
        for stream in streams or [self._filter_name]:
            self._queue.put_item(StreamStateChange(stream, ConnectionState.DISCONNECTED))

    def _handle_subscribe(self) -> None:
        self._subscribe_time = time.monotonic()
        self._timer.reset_timer()
        if self._is_filter_disconnected:
            self._queue.put_item(StreamStateChange(self._filter_name, ConnectionState.CONNECTED))

    def _end_streams(self) -> None:
        for sequencer in self._sequencers.values():
            sequencer.end_stream(is_final=True)


def _is_evictable(sequencer: Sequencer) -> bool:
    return sequencer.is_stalled or not sequencer.has_started


def _open_subscriptions(urls: list[str], context: SourceContext) -> Iterator[Source]:
    settings, is_tracking = context.settings, not context.inspecting
    addresses = [parse_address(url, settings.mqtt, allow_wildcards=True) for url in urls]
    has_several_brokers = len({address.broker for address in addresses}) > 1
    run_id = get_tracker_id(settings) if is_tracking else create_command_id(settings, "scan")
    for position, address in enumerate(addresses):
        prefix = f"{address.broker}/" if has_several_brokers else ""
        connection = Connection(
            address, f"{run_id}-in{position + 1}", retry_first_connection=is_tracking
        )
        earlier = list_earlier_filters(addresses, position)
        subscription = Subscription(connection, settings, prefix, is_tracking, earlier)
        if context.updates:
            context.updates.listeners.append(subscription.apply_settings)
        resolver = TopicResolver(settings, prefix, earlier)
        scope = SourceScope(
            f"mqtt://{address.broker}",
            can_resume=True,
            is_live=True,
            has_default_state=True,
            description=address.topic,
            matches_stream=partial(resolver.is_stream_of_filter, address.topic),
            get_statistics=subscription.get_statistics,
        )
        yield context.set_scope(subscription.read_blocks(context.stop), scope)


MQTT_SOURCE = SourceKind(_open_subscriptions, is_live=True, has_wall_clock_duration=True)
