"""Shared benchmark utilities: CPU pinning, best-of timing, and Markdown tables."""

import os
import time
from collections.abc import Callable, Iterable, Sequence


def use_one_core() -> None:
    """Call before NumPy is imported."""
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def measure_best_time(function: Callable[[], object], min_total_seconds: float = 0.7) -> float:
    """Return the seconds of the fastest run, after one that warms caches and compiles."""
    function()
    times: list[float] = []
    while sum(times) < min_total_seconds or len(times) < 2:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (format_number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
