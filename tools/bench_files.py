"""Table reading speed compared with pandas.read_csv, on one core: bench_files.py [ROWS]."""

from timing import print_table, use_one_core

use_one_core()

import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings


def measure_cpu_times(*functions):
    """Return the least CPU seconds of each function in five runs, alternated to share any load."""
    timers = [timeit.Timer(function, timer=time.process_time) for function in functions]
    return np.min([[timer.timeit(1) for timer in timers] for _ in range(5)], axis=0)


def measure_row_rates(path, frame, write_options, read_options):
    frame.to_csv(path, index=False, **write_options)
    eefstream_seconds, pandas_seconds = measure_cpu_times(
        lambda: sum(len(b.samples) for b in read_file_blocks(path, "", InputSettings())),
        lambda: pd.read_csv(path, **read_options),
    )
    return len(frame) / eefstream_seconds / 1e6, len(frame) / pandas_seconds / 1e6


if __name__ == "__main__":
    n = np.arange(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
    x = np.random.default_rng(0).standard_normal((3, len(n)))
    full = pd.DataFrame({"time": n / 1000, "x": x[0], "y": x[1], "z": x[2]})
    rounded, decimal_comma = full.round(5), {"sep": ";", "decimal": ","}
    dated = rounded.assign(time=pd.to_datetime(n, unit="ms", origin="2026-01-01"))
    cases = {
        "time and one signal": (rounded[["time", "x"]], {}, {}),
        "time and three signals": (rounded, {}, {}),
        "the same with 17 digits": (full, {}, {}),
        "decimal commas": (rounded, decimal_comma, decimal_comma),
        "dates": (dated, {}, {"parse_dates": ["time"]}),
    }
    with tempfile.TemporaryDirectory() as directory:
        rows = (
            [name, *measure_row_rates(Path(directory) / "a.csv", *case)]
            for name, case in cases.items()
        )
        print_table(["million rows a second", "eefstream", "pandas"], rows)
