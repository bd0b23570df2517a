"""Time every feature through the library and the command, in ns per sample per channel."""

from timing import measure_best_time, print_table, use_one_core

use_one_core()

import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pymseed
import soundfile
from scipy.signal import lfilter

from eefstream import Tracker
from eefstream.cli.main import run_cli

RATE, HOP = 48_000, 512
SAMPLE_COUNT = int(sys.argv[1]) if sys.argv[1:] else 14_400_000
NOISE = lfilter([0.02], [1, -1.2, 0.8], np.random.default_rng(0).standard_normal(SAMPLE_COUNT))
NOISE = NOISE.astype(np.float32)
NOISE[np.arange(SAMPLE_COUNT) % (20 * RATE) > 19 * RATE] *= 4  # an event every 20 s


def measure_library(channel_count=1, block_length=2**20, fraction=1.0, **settings):
    """Return the ns per sample of a warmed-up tracker, with `block_length` samples per push."""
    length = max(int(SAMPLE_COUNT * fraction) // channel_count, 4 * HOP) // HOP * HOP
    x = np.resize(NOISE[: 19 * RATE], (channel_count, length)).T.copy()
    tracker, block_length = (
        Tracker(RATE, **settings),
        max(min(block_length, 2**20 // channel_count), HOP),
    )
    seconds = measure_best_time(
        lambda: [len(tracker.push(x[i : i + block_length])) for i in range(0, length, block_length)]
    )
    return 1e9 * seconds / x.size


def measure_command(path, *flags, samples=SAMPLE_COUNT):
    """Time `eefstream track` in this process, so that start-up is excluded."""
    arguments = ["track", str(path), *map(str, flags), "--overwrite"]
    if "--to" not in flags:
        arguments += ["--to", os.devnull]
    with contextlib.redirect_stderr(io.StringIO()):
        assert run_cli(arguments) == 0
    return 1e9 * measure_best_time(lambda: run_cli(arguments)) / samples


def generate_library_rows():
    for order in (4, 32, 128):
        yield f"library, P = {order}", measure_library(max_order=order)
    yield "library, `detect=False`", measure_library(detect=False)
    yield "library, `forget=0.999`", measure_library(forget=0.999)
    yield "library, one hop at a time", measure_library(block_length=HOP, fraction=0.2)
    for channel_count in (7, 64, 1000):
        yield f"library, {channel_count} channels", measure_library(channel_count)
        yield (
            f"library, {channel_count} channels, one hop at a time",
            measure_library(channel_count, HOP),
        )
    yield "library, tones", measure_library(model="tones", fraction=0.1)
    yield "library, harmonics", measure_library(model="harmonics", rpm=1800, fraction=0.1)


def generate_command_rows(directory):
    for name, subtype in (
        ("a.wav", "PCM_16"),
        ("b.wav", "PCM_24"),
        ("a.flac", "PCM_16"),
        ("a.mp3", None),
    ):
        soundfile.write(directory / name, NOISE, RATE, subtype)
        yield f"command, {name[2:].upper()} {subtype or ''}", measure_command(directory / name)
    soundfile.write(directory / "c.wav", NOISE.reshape(64, -1).T, RATE)
    yield "command, WAV of 64 channels", measure_command(directory / "c.wav")
    np.save(directory / "a.npy", NOISE)
    yield "command, .npy", measure_command(directory / "a.npy", "--rate", RATE)
    np.savetxt(directory / "a.csv", NOISE[: SAMPLE_COUNT // 4], "%.5f")
    yield (
        "command, CSV",
        measure_command(directory / "a.csv", "--rate", RATE, samples=SAMPLE_COUNT // 4),
    )
    record = pymseed.MS3Record()
    record.sourceid, record.samprate, record.reclen = "FDSN:XX_A__H_H_Z", RATE, 512
    record.starttime = 0
    with (directory / "a.mseed").open("wb") as file:
        file.writelines(record.generate((NOISE * 1000).astype(np.int32), "i"))
    yield "command, miniSEED in records of 512 bytes", measure_command(directory / "a.mseed")
    for template in ("{}.csv", "raven:{}.txt", "clips:{}", "{}.html"):
        target = "--to", template.format(directory / "out")
        yield (
            f"command, `--to {template.format('NAME')}`",
            measure_command(directory / "a.wav", *target),
        )
    for suffix in ("jsonl", "csv"):
        target = "--to", directory / f"frames.{suffix}"
        yield (
            f"command, `--frames` to .{suffix}",
            measure_command(directory / "a.wav", "--frames", *target),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        rows = (
            row
            for part in (generate_library_rows(), generate_command_rows(Path(directory)))
            for row in part
        )
        table = ([name, ns, 1e9 / RATE / ns] for name, ns in rows)
        print_table(["48 kHz, P = 32, with detection", "ns a sample", "channels a core"], table)
