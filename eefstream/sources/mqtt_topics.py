"""Resolves which topics an MQTT source tracks, and the settings of each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import aiomqtt

from eefstream.mqtt.address import MAX_TOPIC_LENGTH, validate_topic
from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.quantities import parse_duration
from eefstream.settings import Settings
from eefstream.text import escape_control_characters

_MIN_CACHED_TOPICS = 4096
_WILDCARDS = frozenset("+#*?[")


class TopicSettings(NamedTuple):
    """What applies to one topic. `parser` is None if the source ignores it."""

    stream: str
    parser: PayloadParser | None
    idle_seconds: float
    holds_values: bool


def _is_matched_by(topic: str, topic_filter: str) -> bool:
    """Return whether a subscriber to `topic_filter` receives every message of `topic`."""
    is_hidden = topic.startswith("$") and topic_filter.startswith(("+", "#"))
    if not topic or is_hidden or topic_filter.startswith("$share/"):
        return False
    return aiomqtt.Topic(topic).matches(topic_filter)


class TopicResolver:
    """Applies the sections of `settings` to topics, whose streams start with `stream_prefix`.

    A topic that matches one of `earlier_filters` belongs to another source, and is ignored.
    """

    def __init__(
        self, settings: Settings, stream_prefix: str, earlier_filters: Sequence[str]
    ) -> None:
        self._settings, self._stream_prefix = settings, stream_prefix
        self._earlier_filters = earlier_filters
        self._excluded_filters = [*earlier_filters, *settings.input.exclude_topic]
        for topic_filter in settings.input.exclude_topic:
            validate_topic(topic_filter, allow_wildcards=True)
        self._parsers: dict[tuple[int, ...], PayloadParser] = {(): PayloadParser(settings.input)}
        parse_duration(settings.input.idle, "idle")
        cache_size = max(2 * settings.input.max_streams, _MIN_CACHED_TOPICS)
        self._resolve_cached = lru_cache(cache_size)(self._compute_settings)

    def copy_with_settings(self, settings: Settings) -> "TopicResolver":
        """Return a resolver for the same source with other `settings`."""
        return TopicResolver(settings, self._stream_prefix, self._earlier_filters)

    def get_stream_name(self, topic: str) -> str:
        """Return the name of the stream of `topic`."""
        return escape_control_characters(self._stream_prefix + topic)

    def resolve_topic(self, topic: str) -> TopicSettings:
        """Return the settings of `topic`."""
        return self._resolve_cached(topic[: MAX_TOPIC_LENGTH + 1])

    def is_stream_of_filter(self, topic_filter: str, stream: str) -> bool:
        """Return whether the source with `topic_filter` tracks a topic as `stream`."""
        topic = stream.removeprefix(self._stream_prefix)
        is_match = _WILDCARDS.isdisjoint(topic) and _is_matched_by(topic, topic_filter)
        has_prefix = stream.startswith(self._stream_prefix)
        return has_prefix and is_match and self.resolve_topic(topic).parser is not None

    def list_named_streams(self, topic_filter: str) -> list[str]:
        """Return the streams that `topic_filter`, or a section within it, names literally."""
        patterns = [section.pattern for section in self._settings.streams]
        topics = [pattern.removeprefix(self._stream_prefix) for pattern in patterns]
        return [
            self.get_stream_name(topic)
            for topic in (topic_filter, *topics)
            if _WILDCARDS.isdisjoint(topic)
            and _is_matched_by(topic, topic_filter)
            and self.resolve_topic(topic).parser
        ]

    def _compute_settings(self, topic: str) -> TopicSettings:
        stream = self.get_stream_name(topic)
        indices = self._settings.find_section_indices(stream)
        settings = self._settings.apply_sections(indices).input
        if indices not in self._parsers:
            self._parsers[indices] = PayloadParser(settings)
        is_taken = any(_is_matched_by(topic, other) for other in self._excluded_filters)
        parser = None if is_taken or settings.exclude else self._parsers[indices]
        return TopicSettings(
            stream, parser, parse_duration(settings.idle, "idle"), settings.on_change
        )
