"""Redraw figures 2 to 6 of Kay (2005) into docs/kay.png, and print Pc. Needs the `bench` extra."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from timing import print_table

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support import experiments as kay

TRIAL_COUNT = 5000
STYLES = {"eef": ("#0072B2", "o"), "mdl": ("#D55E00", "s"), "cme": ("#009E73", "^")}
LENGTH_LABEL, INVERSE_VARIANCE_LABEL = "record length N", "1 / noise variance"
PANELS = [
    ("Fig. 2: parabola, σ² = 100", LENGTH_LABEL, range(15, 101, 5), kay.simulate_parabola),
    (
        "Fig. 3: parabola, N = 40",
        INVERSE_VARIANCE_LABEL,
        np.geomspace(5e-4, 1, 14),
        lambda v, trials: kay.simulate_parabola(40, trials, 1 / v),
    ),
    ("Fig. 4: three cosines, σ² = 10", LENGTH_LABEL, range(50, 501, 30), kay.simulate_cosines),
    (
        "Fig. 5: three cosines, N = 100",
        INVERSE_VARIANCE_LABEL,
        np.geomspace(0.02, 10, 14),
        lambda v, trials: kay.simulate_cosines(100, trials, 1 / v),
    ),
    (
        "Fig. 6: AR(4)",
        LENGTH_LABEL,
        [30, 40, 50, 75, 100, 150, 200, 250, 300],
        kay.simulate_strong_ar,
    ),
    (
        "Not in the paper: a weak AR(2)",
        LENGTH_LABEL,
        [50, 100, 200, 350, 500, 750, 1000],
        kay.simulate_weak_ar,
    ),
]


def draw_figures():
    figure = Figure(figsize=(12, 7), layout="constrained")
    for axes, (title, label, grid, simulate) in zip(
        figure.subplots(2, 3).flat, PANELS, strict=True
    ):
        results = [simulate(value, TRIAL_COUNT) for value in grid]
        for rule in results[0]:
            pc = np.array([result[rule] for result in results])
            colour, marker = STYLES[rule]
            error = 1.96 * np.sqrt(pc * (1 - pc) / TRIAL_COUNT)
            axes.errorbar(
                grid, pc, error, c=colour, marker=marker, ms=3, capsize=2, label=rule.upper()
            )
        axes.set(
            title=title, xlabel=label, ylabel="probability of the right order", ylim=(-0.02, 1.02)
        )
        axes.set_xscale("log" if label == INVERSE_VARIANCE_LABEL else "linear")
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(Path(__file__).resolve().parent.parent / "docs/kay.png", dpi=90)


def build_table_row(name, simulate, lengths):
    results = [simulate(length, TRIAL_COUNT) for length in lengths]
    cells = (" / ".join(f"{r[rule]:.2f}" for r in results if rule in r) for rule in STYLES)
    return name, " / ".join(map(str, lengths)), *cells


if __name__ == "__main__":
    draw_figures()
    rows = [
        build_table_row("Parabola", kay.simulate_parabola, (20, 30, 40, 100)),
        build_table_row("Cosines, phases known", kay.simulate_cosines, (100, 200, 230, 300)),
        build_table_row("Cosines, phases unknown", kay.simulate_sinusoids, (100, 300, 400, 500)),
        build_table_row("AR(4)", kay.simulate_strong_ar, (30, 50, 100, 300)),
        build_table_row("Weak AR(2)", kay.simulate_weak_ar, (100, 300, 1000)),
    ]
    print_table(["Experiment", "N", "EEF", "MDL", "CME"], rows)
