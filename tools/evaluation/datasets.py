"""Loaders for the files under the data directory."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

SEA_RATE = 8000
SKAB_SENSOR_COUNT = 8
BURST_LENGTH = 2560
BURST_INTERVAL_SECONDS = 30


class Recording(NamedTuple):
    name: str
    samples: np.ndarray
    rate: float


class NabSeries(NamedTuple):
    """`windows` holds the (first, last) row of each anomaly window, inclusive."""

    name: str
    values: np.ndarray
    rate: float
    windows: list[tuple[int, int]]


class SkabRun(NamedTuple):
    """`values` has shape (rows, sensors), at about 1 Hz. `is_faulty` has shape (rows,)."""

    name: str
    values: np.ndarray
    is_faulty: np.ndarray


class TssbSeries(NamedTuple):
    name: str
    values: np.ndarray
    change_points: list[int]


def read_table(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def list_files(data_directory: Path, pattern: str) -> list[Path]:
    paths = sorted(data_directory.glob(pattern))
    if not paths:
        raise FileNotFoundError(f"no file matches {data_directory / pattern}: set --data")
    return paths


def read_recordings(data_directory: Path, pattern: str) -> list[Recording]:
    return [
        Recording(path.stem, *soundfile.read(path)) for path in list_files(data_directory, pattern)
    ]


def read_sea_noise(data_directory: Path) -> np.ndarray:
    parts = read_recordings(data_directory, "hydrophone/ambient_[12].flac")
    return np.concatenate([part.samples for part in parts])


def read_seismic_stream(data_directory: Path, prefix: str):
    import obspy  # slow to import, and most groups do not need it

    return obspy.read(list_files(data_directory, f"seismic/{prefix}*")[0])


def read_seismic_trace(data_directory: Path, prefix: str) -> Recording:
    trace = read_seismic_stream(data_directory, prefix)[0]
    return Recording(prefix, trace.data.astype(float), trace.stats.sampling_rate)


def read_nab(data_directory: Path) -> list[NabSeries]:
    """Read NAB's series. Rows count as consecutive samples, at the median timestamp interval."""
    labels = read_table(data_directory / "nab/windows.csv")
    corpus = []
    for path in list_files(data_directory, "nab/*/*.csv"):
        name, rows = f"{path.parent.name}/{path.name}", read_table(path)
        times = np.array([row["timestamp"] for row in rows], "datetime64[s]")
        windows = []
        for label in labels:
            if label["file"] == name:
                start, end = np.datetime64(label["start"]), np.datetime64(label["end"])
                window_rows = np.flatnonzero((start <= times) & (times <= end))
                windows.append((int(window_rows[0]), int(window_rows[-1])))
        values = np.array([row["value"] for row in rows], float)
        rate = 1 / np.median(np.diff(times).astype(float))
        corpus.append(NabSeries(name, values, rate, sorted(windows)))
    return corpus


def read_skab_run(path: Path) -> SkabRun:
    rows = read_table(path, delimiter=";")
    values = np.array([list(row.values())[1 : 1 + SKAB_SENSOR_COUNT] for row in rows], float)
    is_faulty = np.array([row.get("anomaly", 0) for row in rows], float) > 0
    return SkabRun(f"{path.parent.name}/{path.name}", values, is_faulty)


def read_skab(data_directory: Path) -> list[SkabRun]:
    """Read SKAB's faulty runs, whose files are numbered."""
    return [read_skab_run(path) for path in list_files(data_directory, "skab/*/[0-9]*.csv")]


def read_tssb(data_directory: Path) -> list[TssbSeries]:
    arrays = np.load(data_directory / "tssb/series.npz")
    return [
        TssbSeries(
            row["name"],
            arrays[row["name"]].astype(float),
            [int(point) for point in row["change_points"].split()],
        )
        for row in read_table(data_directory / "tssb/labels.csv")
    ]
