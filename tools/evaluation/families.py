"""Harmonic families: on real recordings, among random lines, and their cost."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from eefstream import Tracker
from eefstream.models.tones.combs import find_families

from . import datasets
from .runs import collect_records
from .table import Case, format_share


def list_families(samples, rate) -> str:
    records = collect_records(samples, rate, model="tones", detect=False)
    families = [r for r in records if r.type == "family" and r.state == "lost"]
    texts = [
        f"{f.hz:.2f} Hz × {f.harmonic_numbers} from {f.start:.0f} to {f.end:.0f} s"
        for f in families
    ]
    return "; ".join(texts) or "none"


def count_false_families(line_count: int) -> str:
    """Return the share of random sets with a family. Half are uniform, and half log-uniform."""
    uniform = np.random.default_rng(0).random((2000, line_count))
    sets = [*(5 + 995 * uniform), *(5 * 200**uniform)]
    return format_share(sum(bool(find_families(lines)) for lines in sets), len(sets))


def generate_lines(frequencies, rate: int, seconds: int):
    t = np.arange(seconds * rate) / rate
    noise = np.random.default_rng(0).standard_normal(len(t))
    return noise + sum(np.cos(2 * np.pi * hz * t + hz) for hz in frequencies)


def count_false_streams() -> str:
    sets = np.random.default_rng(0).uniform(20, 900, (200, 12))
    results = [list_families(generate_lines(lines, 2000, 30), 2000) for lines in sets]
    return format_share(sum(result != "none" for result in results), len(results))


def measure_speed() -> str:
    combs = np.outer([211.3, 347.9, 523.1], np.arange(1, 13)).ravel()
    unrelated = np.random.default_rng(0).uniform(100, 8000, 28)
    samples, seconds = generate_lines([*combs, *unrelated], 48_000, 20), []
    for _ in range(3):
        tracker, start = Tracker(48_000, model="tones", detect=False), time.process_time()
        tracker.push(samples)
        seconds.append(time.process_time() - start)
    return f"{20 / min(seconds):.0f} times real time"


def generate_family_cases(data_directory: Path) -> Iterator[Case]:
    for pattern in ("hydrophone/harmonic_comb.wav", "ships/*.flac"):
        for name, samples, rate in datasets.read_recordings(data_directory, pattern):
            yield Case(f"Families of {name}", partial(list_families, samples, rate))
    for count in (3, 5, 10, 20, 64):
        yield Case(f"A family among {count} random lines", partial(count_false_families, count))
    yield Case("A family in 30 s of 12 random lines", count_false_streams)
    yield Case("Three families among 64 lines at 48 kHz", measure_speed, target="100 times")
