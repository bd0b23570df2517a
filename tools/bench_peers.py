"""Time the tracker against other libraries' AR fits, on one core. Needs the `bench` extra."""

from timing import measure_best_time, print_table, use_one_core

use_one_core()

import librosa
import numpy as np
import padasip
import pysptk
import spectrum
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import ar_select_order

from eefstream import Tracker, select_order

RATE, WINDOW, HOP = 48_000, 2048, 512
SIGNAL = lfilter([1], [1, -1.2, 0.8], np.random.default_rng(0).standard_normal(30 * RATE))
FRAMES = sliding_window_view(SIGNAL, WINDOW)[::HOP]


def fit_fft_levinson(frames, order):
    """The fastest NumPy baseline: autocorrelations by FFT, then Levinson across frames."""
    power = np.abs(np.fft.rfft(frames - frames.mean(axis=1, keepdims=True), WINDOW + 256)) ** 2
    r = np.fft.irfft(power)[:, : order + 1].T.copy()
    a, error = np.zeros_like(r), r[0].copy()
    a[0] = 1
    for m in range(1, order + 1):
        reflection = -np.einsum("ij,ij->j", a[:m], r[m:0:-1]) / error
        a[1 : m + 1] += reflection * a[m - 1 :: -1]
        error *= 1 - reflection**2
    return error


def run_padasip_hop(frame, order):
    history = sliding_window_view(frame[: HOP + order], order + 1)
    padasip.filters.FilterRLS(order, mu=0.999, w="zeros").run(history[:, -1], history[:, :-1])


def build_frame_timer(fit, frame_count):
    frames = [frame.copy() for frame in FRAMES[:frame_count]]
    return lambda order: (
        measure_best_time(lambda: [fit(frame, order) for frame in frames]) / frame_count
    )


def build_tracker_timer(**options):
    def measure_frame_time(order):
        tracker = Tracker(RATE, WINDOW, HOP, order, **options)
        return measure_best_time(lambda: tracker.push(SIGNAL)) / (len(SIGNAL) / HOP)

    return measure_frame_time


TIMERS = {
    "statsmodels `ar_select_order`": build_frame_timer(ar_select_order, 1),
    "`spectrum.arcovar_marple`": build_frame_timer(spectrum.arcovar_marple, 1),
    "padasip RLS (one order)": build_frame_timer(run_padasip_hop, 1),
    "`librosa.lpc` (one order)": build_frame_timer(
        lambda x, order: librosa.lpc(x, order=order), 50
    ),
    "`pysptk.lpc` (C, one order)": build_frame_timer(pysptk.lpc, 50),
    "NumPy FFT + Levinson, batched": lambda p: (
        measure_best_time(lambda: fit_fft_levinson(FRAMES[:256], p)) / 256
    ),
    "`Tracker.push`, `detect=False`": build_tracker_timer(detect=False),
    "`Tracker.push`, with detection": build_tracker_timer(),
}

if __name__ == "__main__":
    times = {name: [1e6 * timer(order) for order in (8, 32, 128)] for name, timer in TIMERS.items()}
    fastest = times["`pysptk.lpc` (C, one order)"][1]
    header = ["µs a frame", "P = 8", "P = 32", "P = 128", "speed ÷ pysptk, P = 32"]
    print_table(header, ([name, *row, fastest / row[1]] for name, row in times.items()))

    short, records = SIGNAL[:100], SIGNAL[:1_000_000].reshape(-1, 100)
    calls = {
        "statsmodels `ar_select_order`": measure_best_time(lambda: ar_select_order(short, 10)),
        "`pysptk.lpc` (one order)": measure_best_time(lambda: pysptk.lpc(short, 10)),
        "`select_order`": measure_best_time(lambda: select_order(short, 10).order),
        "`select_order`, 10,000 in a call": measure_best_time(lambda: select_order(records, 10))
        / len(records),
    }
    print_table(["N = 100, P = 10", "µs a record"], ([name, 1e6 * t] for name, t in calls.items()))
