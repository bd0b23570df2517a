"""`eefstream learn`: save the background of each stream in its normal states."""

import argparse
import asyncio
import logging
import os
from collections.abc import Hashable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import msgspec

from eefstream.app.backgrounds import list_units
from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.app.runner import run_pipeline
from eefstream.detectors.glrt.background import Background, encode_stream_backgrounds
from eefstream.errors import InputError, check_input
from eefstream.mqtt.address import is_mqtt_url
from eefstream.output_files import STDOUT, open_output_file
from eefstream.settings import Settings
from eefstream.sources.registry import has_live_source, open_sources
from eefstream.state.database import list_protected_paths
from eefstream.streams import Block, OutputBatches, Source
from eefstream.tracking.tracker import Tracker

log = logging.getLogger(__name__)

_RECORDING_GAP = 2**16  # samples between two recordings, which no window or gap filler spans


@dataclass
class _JoinedStream:
    """The recordings that are learned as one stream, which has the first of `names`."""

    names: list[str] = field(default_factory=list)
    end_index: int = 0


class _RecordingJoiner:
    """Joins recordings with the same rate, channels, scale and `settings` into one stream."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._streams: dict[Hashable, _JoinedStream] = {}

    def get_names(self, stream_name: str) -> list[str]:
        """Return the names of the streams that were joined as `stream_name`."""
        joined = (stream.names for stream in self._streams.values())
        return next((names for names in joined if names[0] == stream_name), [stream_name])

    async def join_sources(self, sources: Sequence[Source], stop: asyncio.Event) -> Source:
        """Yield the blocks of `sources`, one source after another, until `stop` is set."""
        for source in sources:
            placements: dict[str, tuple[_JoinedStream, int]] = {}  # with the index offset
            async with aclosing(source):
                async for item in source:
                    if not isinstance(item, Block):
                        placements.pop(item.stream, None)
                        continue
                    if item.stream not in placements:
                        placements[item.stream] = self._append_recording(item)
                    stream, offset = placements[item.stream]
                    stream.end_index = max(stream.end_index, item.end + offset)
                    yield replace(item, stream=stream.names[0], index=item.index + offset)
            if stop.is_set():
                return

    def _append_recording(self, block: Block) -> tuple[_JoinedStream, int]:
        key = (
            block.stream if block.has_sibling_streams else None,  # siblings are other sensors
            (block.rate, block.samples.shape[1], block.scale, block.units, block.envelope_band),
            id(self._settings.resolve_stream(block.stream)),  # shared by equal sections
        )
        stream = self._streams.setdefault(key, _JoinedStream())
        offset = stream.end_index + _RECORDING_GAP - block.index if stream.names else 0
        stream.names.append(block.stream)
        return stream, offset


def run_learn(arguments: argparse.Namespace, settings: Settings) -> int:
    """Write the backgrounds of the streams in `settings` to `arguments.target`, or stdout."""
    target = getattr(arguments, "target", "-")
    check_input(target != "-" or not os.isatty(STDOUT), "name the output file with --to FILE.json")
    stop, joiner = asyncio.Event(), _RecordingJoiner(settings)
    trackers: dict[str, Tracker] = {}
    previous: dict[str, Tracker] = {}  # the longest earlier run of a stream that started again
    first_blocks: dict[str, Block] = {}

    def register_tracker(tracker: Tracker) -> None:
        if tracker.name in trackers:
            previous[tracker.name] = choose_longest_run(tracker.name)
        trackers[tracker.name] = tracker

    def choose_longest_run(name: str) -> Tracker:
        runs = trackers[name], previous.get(name, trackers[name])
        return max(runs, key=lambda tracker: tracker.summary().samples)

    async def record_first_blocks(batches: OutputBatches) -> None:
        async for outputs in batches:
            for output in outputs:
                if output.block:
                    first_blocks.setdefault(output.stream, output.block)

    load_kernels(settings)
    pipeline = create_pipeline(settings, stop, on_tracker=register_tracker, learn=True)
    with open_output_file(
        target, settings.output.overwrite, list_protected_paths(settings)
    ) as file:
        sources = open_sources(settings, stop)
        if not has_live_source(settings):
            sources = [joiner.join_sources(sources, stop)]
        status = run_pipeline(pipeline, sources, [record_first_blocks])
        if status and not (has_live_source(settings) and first_blocks):
            return status  # recordings can be read again, but live samples cannot
        check_input(first_blocks, "no samples were received to learn from")
        is_per_stream = len(first_blocks) > 1 or any(map(_is_topic_filter, settings.sources))
        backgrounds: dict[str, Background] = {}
        for name, block in first_blocks.items():
            names = joiner.get_names(name)
            try:
                background = _export_background(choose_longest_run(name), block, names)
            except InputError as error:
                check_input(is_per_stream, str(error))
                log.error("%s: %s", name, error)
                status = 1
            else:
                backgrounds |= dict.fromkeys(names, background)
        check_input(backgrounds, "no stream has enough signal to learn from")
        file.replace_content(
            encode_stream_backgrounds(backgrounds) if is_per_stream else background.to_json()
        )
    return status


def _is_topic_filter(source: str) -> bool:
    return is_mqtt_url(source) and not {"+", "#"}.isdisjoint(source.split("?")[0].split("/"))


def _export_background(tracker: Tracker, block: Block, names: list[str]) -> Background:
    """Return and log the background that `tracker`, whose first is `block`, learned of `names`."""
    background = tracker.background()
    shares = [f"{100 * state.share:.0f} %" for state in background.states]
    log.info(
        "learned %s of %s: %s",
        f"{tracker.summary().samples / tracker.rate:,.1f} s",
        ", ".join(dict.fromkeys(names)),
        f"{len(shares)} states ({', '.join(shares)})" if shares else "1 state",
    )
    return msgspec.structs.replace(
        background, scale=block.scale, units=list_units(block), envelope_band=block.envelope_band
    )
