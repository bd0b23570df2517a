"""The default AR order and its changes, on real recordings."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter, resample_poly

from eefstream import Tracker

from . import datasets
from .runs import collect_records
from .table import Case

KAY_AR4 = [1, -2.7607, 3.8106, -2.6535, 0.9238]


def compare_with_highest_ceiling(recordings) -> str:
    shares = []
    for _, samples, rate in recordings:
        tracker = Tracker(rate, detect=False)
        highest = Tracker(rate, tracker.window, max_order=tracker.max_order, detect=False)
        is_equal = tracker.push(samples).order == highest.push(samples).order
        shares.append(is_equal[len(is_equal) // 5 :].mean(axis=0).min())
    return f"{100 * min(shares):.1f} % in the worst of {len(shares)}"


def list_order_changes(samples, rate) -> str:
    records = collect_records(samples, rate, detect=False)
    changes = [r for r in records if r.type == "order_change" and r.previous is not None]
    return ", ".join(f"{c.previous} to {c.order} at {c.t:.1f} s" for c in changes) or "none"


def compare_costs() -> str:
    samples = lfilter([1], KAY_AR4, np.random.default_rng(0).standard_normal(60 * 48_000))
    seconds = {None: [], 32: []}
    for _ in range(15):
        for max_order, times in seconds.items():
            tracker = Tracker(48_000, max_order=max_order, detect=False)
            start = time.process_time()
            tracker.push(samples)
            times.append(time.process_time() - start)
    return f"{min(seconds[None]) / min(seconds[32]):.2f}"


def generate_order_cases(data_directory: Path) -> Iterator[Case]:
    for directory in ("bearing", "ships", "hydrophone", "run_to_failure"):
        recordings = datasets.read_recordings(data_directory, f"{directory}/*.[wf][al][va]*")
        yield Case(
            f"{directory}: frames with the order of the highest ceiling",
            partial(compare_with_highest_ceiling, recordings),
            target="≥ 90 %",
        )
    yield Case("AR(4): cost over that of max_order=32", compare_costs, target="≤ 1.25")
    sea = datasets.read_sea_noise(data_directory)
    yield Case("10 min of sea: order changes", partial(list_order_changes, sea, 8000), target="≤ 2")
    [healthy] = datasets.read_recordings(data_directory, "bearing/97_*")
    for faulty in datasets.read_recordings(data_directory, "bearing/1*"):
        splice = np.concatenate([resample_poly(healthy.samples[:, 0], 1, 4), faulty.samples[:, 0]])
        yield Case(
            f"5.1 s of a healthy bearing, then {faulty.name}: order changes",
            partial(list_order_changes, splice, faulty.rate),
            target="1",
        )
