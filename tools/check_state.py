"""Kills a tracker at random moments, and measures the cost of checkpoints.

Usage: python tools/check_state.py kills|cost
"""

import asyncio
import itertools
import os
import signal
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from eefstream.app.factories import create_pipeline, load_kernels
from eefstream.app.state import open_stores
from eefstream.settings import Settings
from eefstream.streams import Block, SourceScope

KILL_COUNT, STREAM_COUNT, RATE, MEASURED_SECONDS = 50, 1000, 1000, 15
SCOPE = SourceScope("synthetic", can_resume=True, matches_stream=lambda _: True)


async def run_source(source, settings, sink):
    pipeline = create_pipeline(settings, asyncio.Event())
    pipeline.stores = open_stores({source: SCOPE}, lambda: settings)
    await pipeline.run([source], [sink])


async def generate_excursions():
    rng = np.random.default_rng()
    for step, stream in ((step, stream) for step in itertools.count() for stream in range(10)):
        offset = 20 if rng.random() < 0.1 else 0
        yield Block(f"pump{stream}", step * RATE, RATE, rng.standard_normal((RATE, 1)) + offset)
        await asyncio.sleep(0)


def run_child(settings, log_path):
    async def write_alarms(batches):
        with log_path.open("a", buffering=1) as file:
            async for batch in batches:
                for event in (event for output in batch for event in output.events):
                    if event.type == "alarm":
                        file.write(f"{event.stream} {event.id}\n")

    asyncio.run(run_source(generate_excursions(), settings, write_alarms))


def check_kills(directory):
    settings = Settings.build_from_flat({"state": str(directory), "limits": ["-9:9"]})
    load_kernels(settings)
    log_path = directory / "alarms.txt"
    for delay_seconds in np.random.default_rng(0).uniform(0.05, 1.0, KILL_COUNT):
        if not (process_id := os.fork()):
            run_child(settings, log_path)
        time.sleep(delay_seconds)
        os.kill(process_id, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(process_id, 0)[1])
        with closing(sqlite3.connect(directory / "state.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with closing(sqlite3.connect(directory / "state.db")) as database:
        rows = database.execute(
            "SELECT json_extract(json, '$.stream') || ' ' || json_extract(json, '$.id') "
            "FROM events WHERE type = 'alarm'"
        )
        stored = [text for (text,) in rows]
    sent = log_path.read_text().splitlines()
    assert len(set(stored)) == len(stored) >= len(sent) == len(set(sent)) > 0
    assert set(sent) <= set(stored)
    assert not list(directory.glob("damaged-*"))
    print(f"{KILL_COUNT} kills: {len(sent)} alarms sent, all stored, and no id repeated")


def measure_cost(directory):
    """Measure while each stream receives one sample every 5 s, which keeps it due."""
    settings = Settings.build_from_flat({"state": str(directory)})
    load_kernels(settings)
    samples, end_times = np.random.default_rng(0).standard_normal((20 * RATE, 1)), []

    async def generate_blocks():
        for stream in range(STREAM_COUNT):
            yield Block(f"pump{stream}", 0, RATE, samples)
        await asyncio.sleep(2)
        start_time, start_cpu = time.monotonic(), time.process_time()
        for step in range(MEASURED_SECONDS // 5):
            for stream in range(STREAM_COUNT):
                yield Block(f"pump{stream}", len(samples) + step, RATE, samples[step : step + 1])
            await asyncio.sleep(5)
        share = (time.process_time() - start_cpu) / (time.monotonic() - start_time)
        print(f"checkpoints of {STREAM_COUNT} streams: {share:.1%} of a core")
        end_times.append(time.process_time())

    async def discard_outputs(batches):
        async for _ in batches:
            pass

    asyncio.run(run_source(generate_blocks(), settings, discard_outputs))
    megabytes = (directory / "state.db").stat().st_size / 1e6
    print(f"shutdown: {time.process_time() - end_times[0]:.1f} s of CPU; {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"kills": check_kills, "cost": measure_cost}[sys.argv[1]](Path(name))
