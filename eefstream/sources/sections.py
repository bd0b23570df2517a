"""Applies the `[streams."PATTERN"]` sections of a config to sources."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing

from eefstream.errors import check_input
from eefstream.mqtt.address import is_mqtt_url
from eefstream.settings import Settings
from eefstream.sources.recordings import Recording, assign_stream_names
from eefstream.sources.sequence_plan import find_sequences
from eefstream.states import ConnectionState
from eefstream.stream_patterns import can_match_file, can_match_filter, is_topic_match
from eefstream.streams import Heartbeat, Source, StreamStateChange

log = logging.getLogger(__name__)


def can_match_source(pattern: str, source: str) -> bool:
    """Return whether the section `pattern` may match a stream of the source named `source`."""
    if is_mqtt_url(source):
        return can_match_filter(pattern, source.partition("://")[2].partition("/")[2])
    stream = "stdin" if source == "-" else source
    return is_topic_match(pattern, stream) or can_match_file(pattern, os.path.abspath(source))


def warn_of_unmatched_sections(settings: Settings) -> None:
    """Log each section of `settings` that no stream of `settings.sources` can match."""
    for section in settings.streams:
        if not any(can_match_source(section.pattern, source) for source in settings.sources):
            log.warning("%s: %s matches no source", settings.config, section.format_header())


def find_included_sequences(paths: list[str], settings: Settings) -> list[list[Recording]]:
    """Return `find_sequences` of the `paths` that no section of `settings` excludes.

    Files that match different sections are never one stream.
    """
    stream_names = assign_stream_names(paths)
    paths_by_sections: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for path in paths:
        paths_by_sections[settings.find_section_indices(stream_names[path])].append(path)
    sequences: list[list[Recording]] = []
    for indices, group in paths_by_sections.items():
        input_settings = settings.apply_sections(indices).input
        if not input_settings.exclude:
            sequences += find_sequences(group, input_settings, stream_names)
    check_input(sequences, f"{settings.config} excludes every file of this run")
    index_by_path = {path: index for index, path in enumerate(paths)}
    return sorted(sequences, key=lambda files: index_by_path[files[0].path])


async def drop_excluded_streams(
    source: Source, resolve_stream: Callable[[str], Settings]
) -> Source:
    """Yield the items of `source` whose stream `resolve_stream` does not exclude at its start."""
    is_excluded: dict[str, bool] = {}
    async with aclosing(source):
        async for item in source:
            if isinstance(item, Heartbeat):
                yield item
                continue
            if item.stream not in is_excluded:
                is_excluded[item.stream] = resolve_stream(item.stream).input.exclude
            if not is_excluded[item.stream]:
                yield item
            if isinstance(item, StreamStateChange) and item.state is ConnectionState.ENDED:
                del is_excluded[item.stream]
