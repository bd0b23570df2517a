"""The public benchmarks NAB, SKAB and TSSB."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from . import datasets, scoring
from .peers import compare_change_finders, normalise_columns
from .runs import (
    find_alarm_indices,
    find_detections,
    find_events,
    learn_background,
    to_sample_indices,
)
from .table import Case, format_share

SKAB_TARGET_SHARE = 0.75
SKAB_TRAINING_ROW_COUNT = 400
TSSB_PEER_TRAINING_COUNT = 200


def summarise_nab(corpus, alarm_rows_by_series) -> tuple[float, str]:
    """Return the NAB score, and a cell that adds the counts of windows and false alarms."""
    raw_score = hit_count = false_alarm_count = 0
    for series, rows in zip(corpus, alarm_rows_by_series, strict=True):
        row_count = len(series.values)
        raw_score += scoring.score_nab_series(rows, series.windows, row_count)
        scored_rows = [row for row in rows if row >= scoring.count_nab_probation_rows(row_count)]
        counts = [sum(a <= row <= b for row in scored_rows) for a, b in series.windows]
        hit_count += np.count_nonzero(counts)
        false_alarm_count += len(scored_rows) - sum(counts)
    window_count = sum(len(series.windows) for series in corpus)
    score = scoring.normalise_nab_score(raw_score, window_count)
    return score, f"{score:.1f} ({hit_count} of {window_count} windows, {false_alarm_count} false)"


def generate_nab_cases(data_directory: Path) -> Iterator[Case]:
    corpus = datasets.read_nab(data_directory)

    def measure_tracker():
        rows = [find_alarm_indices(series.values, series.rate) for series in corpus]
        return summarise_nab(corpus, rows)[1]

    def measure_peer(find_changes):
        rows = []
        for series in corpus:
            training_count = scoring.count_nab_probation_rows(len(series.values))
            changes = find_changes(normalise_columns(series.values, training_count))
            rows.append([change.alarm_index for change in changes])
        return summarise_nab(corpus, rows)

    yield Case(
        f"NAB, {len(corpus)} series: standard profile",
        measure_tracker,
        partial(compare_change_finders, measure_peer),
        target="≥ 65",
        reference="ARTime 75.4, HTM 70.5, Random Cut Forest 49.7",
    )


def summarise_skab_alarms(runs, alarm_rows_by_run) -> tuple[tuple[float, int], str]:
    """Return a sort key, and a cell with the faults found and the alarms on healthy rows.

    Among results that find the target share of the faults, the one with fewest alarms is best.
    """
    labels = [run.is_faulty[rows] for run, rows in zip(runs, alarm_rows_by_run, strict=True)]
    hit_count = sum(is_inside.any() for is_inside in labels)
    outside_count = sum(np.sum(~is_inside) for is_inside in labels)
    cell = f"{format_share(hit_count, len(runs))}, {outside_count} alarms outside"
    return (min(hit_count / len(runs), SKAB_TARGET_SHARE), -outside_count), cell


def mark_skab_rows(run):
    """Return whether each row after the training rows is between an alarm and its event's end."""
    training, test = np.split(run.values, [SKAB_TRAINING_ROW_COUNT])
    is_flagged = np.zeros(len(test), bool)
    for alarm_time, detection in find_events(test, 1, background=learn_background(training, 1)):
        is_flagged[to_sample_indices(alarm_time, 1) : round(detection.end)] = True
    return is_flagged


def generate_skab_cases(data_directory: Path) -> Iterator[Case]:
    runs = datasets.read_skab(data_directory)

    def measure_peer(find_changes):
        rows = []
        for run in runs:
            columns = normalise_columns(run.values, SKAB_TRAINING_ROW_COUNT).T
            changes = [change for column in columns for change in find_changes(column)]
            rows.append(sorted({change.alarm_index for change in changes}))
        return summarise_skab_alarms(runs, rows)

    yield Case(
        "SKAB: faults with an alarm inside",
        lambda: summarise_skab_alarms(runs, [find_alarm_indices(run.values, 1) for run in runs])[1],
        partial(compare_change_finders, measure_peer),
        target=f"≥ {100 * SKAB_TARGET_SHARE:g} %",
    )
    is_faulty = np.concatenate([run.is_faulty[SKAB_TRAINING_ROW_COUNT:] for run in runs])

    def format_flag_scores(is_flagged):
        scores = scoring.score_flags(is_flagged, is_faulty)
        return f"{scores.f1:.3f}, {100 * scores.healthy_flagged_share:.1f} %"

    yield Case(
        f"SKAB against the first {SKAB_TRAINING_ROW_COUNT} rows: F1, healthy rows flagged",
        lambda: format_flag_scores(np.concatenate([mark_skab_rows(run) for run in runs])),
        target="≥ 0.78, ≤ 25 %",
        reference="on all 34 runs, Conv-AE 0.78, 14 % and MSET 0.78, 40 %; "
        f"every row flagged {format_flag_scores(np.ones_like(is_faulty))}",
    )
    healthy = datasets.read_skab_run(data_directory / "skab/anomaly-free/anomaly-free.csv")
    yield Case(
        f"SKAB's healthy run of {len(healthy.values)} rows: alarms",
        lambda: str(len(find_alarm_indices(healthy.values, 1))),
    )


def find_change_points(values) -> list[float]:
    """Return each detection's start, and its end unless it is lasting or cut short."""
    detections = find_detections(values, 1)
    ends = [d.end for d in detections if not (d.lasting or d.cut_short)]
    return [d.start for d in detections] + ends


def compute_mean_covering(corpus, find_points) -> float:
    """Return the mean covering. `find_points` maps a series' values to change points."""
    coverings = [
        scoring.compute_covering(change_points, find_points(values), len(values))
        for _, values, change_points in corpus
    ]
    return np.mean(coverings)


def generate_tssb_cases(data_directory: Path) -> Iterator[Case]:
    corpus = datasets.read_tssb(data_directory)

    def measure_peer(find_changes):
        def find_points(values):
            changes = find_changes(normalise_columns(values, TSSB_PEER_TRAINING_COUNT))
            return [change.start_index for change in changes]

        covering = compute_mean_covering(corpus, find_points)
        return covering, f"{covering:.3f}"

    yield Case(
        f"TSSB, {len(corpus)} series: covering",
        lambda: f"{compute_mean_covering(corpus, find_change_points):.3f}",
        partial(compare_change_finders, measure_peer),
        target="≥ 0.60",
        reference=f"ClaSS 0.785; no detections {compute_mean_covering(corpus, lambda _: []):.3f}",
    )
