"""The same series with and without a random tenth of their samples."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from . import datasets
from .runs import find_detections
from .table import Case, format_share

MISSING_SHARE = 0.1
MATCH_SAMPLES = 20  # between the spans of one event in two runs


def count_matches(detections, others, rate) -> int:
    margin = MATCH_SAMPLES / rate
    return sum(
        any(a.start - margin < b.end and b.start - margin < a.end for b in others)
        for a in detections
    )


def count_unlabelled(detections, spans, rate) -> int:
    return sum(
        not any(d.start * rate <= last and first <= d.end * rate for first, last in spans)
        for d in detections
    )


def compare_runs(corpus) -> str:
    """`corpus` has (samples, rate, the labelled spans as sample indices)."""
    rng = np.random.default_rng(0)
    found_count = total_count = false_count = complete_false_count = 0
    for samples, rate, spans in corpus:
        is_kept = rng.random(len(samples)) >= MISSING_SHARE
        complete = find_detections(samples, rate)
        incomplete = find_detections(np.where(is_kept, samples.T, np.nan).T, rate)
        found_count += count_matches(complete, incomplete, rate)
        total_count += len(complete)
        false_count += count_unlabelled(incomplete, spans, rate)
        complete_false_count += count_unlabelled(complete, spans, rate)
    share = format_share(found_count, total_count)
    return f"{share}; {false_count} unlabelled against {complete_false_count}"


def generate_missing_row_cases(data_directory: Path) -> Iterator[Case]:
    picks = np.load(data_directory / "seismic/picks.npz")
    corpora = {
        "earthquakes": [
            (z, 100, [(p, len(z))]) for z, p in zip(picks["z"], picks["p"], strict=True)
        ],
        "SKAB": [
            (run.values, 1, [np.flatnonzero(run.is_faulty)[[0, -1]]])
            for run in datasets.read_skab(data_directory)
        ],
        "NAB": [(s.values, s.rate, s.windows) for s in datasets.read_nab(data_directory)],
    }
    for name, corpus in corpora.items():
        yield Case(
            f"10 % of rows missing, {name}: the complete series' events",
            partial(compare_runs, corpus),
            target="≥ 90 %; at most twice as many",
        )
