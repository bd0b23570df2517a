"""Files, named pipes and stdin as sources."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from eefstream.errors import check_input
from eefstream.formats.pipe import read_pipe
from eefstream.setting_groups import InputSettings
from eefstream.sources.base import SourceContext, SourceKind
from eefstream.sources.read_ahead import read_ahead
from eefstream.sources.sections import find_included_sequences
from eefstream.sources.sequence_reader import read_sequence
from eefstream.streams import Block, Source, SourceScope
from eefstream.text import escape_control_characters
from eefstream.transforms.select_channels import filter_block_channels

_STDIN = "-"


def _open_paths(paths: list[str], context: SourceContext) -> Iterator[Source]:
    stop, read_lock = context.stop, asyncio.Lock()
    for sequence in find_included_sequences(paths, context.settings):
        path, start_time = sequence[0].path, sequence[0].start_time
        name = "stdin" if path == _STDIN else sequence[0].stream
        settings = context.settings.resolve_stream(name).input
        origin = "stdin" if path == _STDIN else Path(path).absolute().as_uri()
        if path == _STDIN or Path(path).is_fifo():
            stream = "stdin" if path == _STDIN else escape_control_characters(Path(path).name)
            blocks = _read_pipe_blocks(path, stream, settings)
            if start_time is not None:
                blocks = _set_start_time(blocks, start_time)
            scope = SourceScope(origin, can_resume=True, matches_stream=stream.__eq__)
            yield context.set_scope(read_ahead(blocks, stop, stall_stream=stream), scope)
        else:
            source = read_ahead(read_sequence(sequence, settings), stop)
            source = source if settings.realtime else _read_with_lock(source, read_lock, stop)
            yield context.set_scope(source, SourceScope(origin))


def _set_start_time(blocks: Iterator[Block], start_time: float) -> Iterator[Block]:
    for block in blocks:
        yield replace(block, epoch=start_time) if block.epoch is None else block


def _read_pipe_blocks(path: str, stream: str, settings: InputSettings) -> Iterator[Block]:
    is_stdin = path == _STDIN
    check_input(not (is_stdin and sys.stdin.isatty()), "stdin is a terminal: pipe samples into it")
    with open(0 if is_stdin else path, "rb", closefd=not is_stdin) as file:
        yield from filter_block_channels(read_pipe(file, stream, settings), settings.column)


async def _read_with_lock(source: Source, lock: asyncio.Lock, stop: asyncio.Event) -> Source:
    """Read one file at a time, so that memory use does not grow with the file count."""
    async with lock, aclosing(source):
        if not stop.is_set():
            async for item in source:
                yield item


FILE_SOURCE = SourceKind(_open_paths)
