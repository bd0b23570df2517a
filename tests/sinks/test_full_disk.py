import asyncio
import errno
import os
from contextlib import ExitStack

import pytest

from eefstream.errors import InputError
from eefstream.records import Status
from eefstream.settings import Settings
from eefstream.sinks import lines
from eefstream.sinks.jsonl import JsonLinesWriter
from eefstream.sinks.writer import Target
from eefstream.streams import Output
from tests.support.commands import parse_records


@pytest.fixture
def write_batches(tmp_path, monkeypatch):
    """A function that logs one batch of two records for each of its `size_limits`, in bytes."""
    path, write = tmp_path / "log.jsonl", os.write
    monkeypatch.setattr(lines, "_RETRY_INTERVAL_SECONDS", 0)

    def limit_file_size(size_limit):
        def write_limited(descriptor, content):
            if (free_bytes := size_limit - path.stat().st_size) <= 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(descriptor, content[:free_bytes])

        monkeypatch.setattr(os, "write", write_limited)

    async def generate_batches(size_limits):
        for index, size_limit in enumerate(size_limits):
            limit_file_size(size_limit)
            yield [Output("a", [Status(2.0 * index + n, "ok", stream="a") for n in (0, 1)])]

    def run_writer(size_limits, is_live=True):
        with ExitStack() as stack:
            writer = JsonLinesWriter(Target(str(path), Settings(), asyncio.Event(), stack, is_live))
            asyncio.run(writer(generate_batches(size_limits)))
        return [record["t"] for record in parse_records(path.read_text())]

    return run_writer


def test_a_live_log_has_every_line_once_after_a_full_disk(write_batches):
    assert write_batches([0, 120, 10_000]) == list(range(6))


def test_lines_that_are_unwritten_at_exit_are_counted(write_batches):
    with pytest.raises(InputError, match="4 lines were not written"):
        write_batches([10_000, 0, 0])


def test_lines_beyond_the_memory_limit_are_counted(write_batches, monkeypatch):
    monkeypatch.setattr(lines, "_MAX_UNWRITTEN_BYTES", 1)
    with pytest.raises(InputError, match="2 lines were not written"):
        write_batches([0, 10_000, 10_000])


def test_a_full_disk_fails_the_target_of_a_recording(write_batches):
    with pytest.raises(OSError, match="No space"):
        write_batches([0, 10_000], is_live=False)
