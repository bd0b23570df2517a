"""Measure the speed-up of two workers, and scaling to 10x input. Run it on an idle machine."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from timing import print_table

RATE = 48_000
EEFSTREAM = [sys.executable, "-m", "eefstream"]


def measure_command(*arguments):
    def measure_run():
        start_time = time.perf_counter()
        subprocess.run([*EEFSTREAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start_time

    return min(measure_run(), measure_run())


def write_noise_file(path, duration, channel_count=1):
    with soundfile.SoundFile(path, "w", RATE, channel_count) as file:
        block = np.random.default_rng(0).normal(0, 0.05, (RATE, channel_count))
        for _ in range(duration):
            file.write(block)
    return path


def create_archive(directory, file_count, duration):
    directory.mkdir()
    first = write_noise_file(directory / "0.wav", duration)
    for index in range(1, file_count):
        os.link(first, directory / f"{index}.wav")
    return directory


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        large = create_archive(root / "large", 160, 600)
        one, two = (measure_command("batch", large, "--workers", n) for n in (1, 2))
        print_table(
            ["160 files of 10 minutes: s on one worker", "on two", "ratio"], [[one, two, one / two]]
        )
        cases = {
            "samples: 10 minutes": lambda k: ("track", write_noise_file(root / "a.wav", 600 * k)),
            "channels: 40": lambda k: ("track", write_noise_file(root / "a.wav", 15, 40 * k)),
            "files: 100": lambda k: ("batch", create_archive(root / str(k), 100 * k, 10)),
        }
        rows = (
            [name, *(measure_command(*build_arguments(k)) for k in (1, 10))]
            for name, build_arguments in cases.items()
        )
        print_table(["s, with start-up", "baseline", "ten times"], rows)
