"""Score `--model tones` at its defaults against the long-term spectra of recordings of ships."""

import argparse
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy import ndimage, signal
from timing import print_table

from eefstream import Tracker

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data"
SEGMENT_SECONDS = 2
MEDIAN_WIDTH_HZ = 25
STRONG_DB, PEAK_DB = 10, 4  # over the local median
STRONG_BAND_HZ = 5, 500
MIN_TOLERANCE_HZ, RELATIVE_TOLERANCE = 1.0, 0.002


def find_spectral_peaks(samples, rate):
    """Return the frequencies of the strong peaks of the long-term spectrum, and of all peaks."""
    hz, power = signal.welch(samples, rate, nperseg=SEGMENT_SECONDS * rate)
    median = ndimage.median_filter(power, MEDIAN_WIDTH_HZ * SEGMENT_SECONDS + 1)
    excess_db = 10 * np.log10(power / median)
    strong = hz[signal.find_peaks(excess_db, STRONG_DB, distance=4)[0]]
    is_in_band = (strong >= STRONG_BAND_HZ[0]) & (strong <= STRONG_BAND_HZ[1])
    return strong[is_in_band], hz[signal.find_peaks(excess_db, PEAK_DB)[0]]


def match_frequencies(frequencies, references):
    """Return whether each of `frequencies` is within the tolerance of one of `references`."""
    distances = np.abs(np.subtract.outer(frequencies, references)).min(axis=1, initial=np.inf)
    return distances <= np.maximum(MIN_TOLERANCE_HZ, RELATIVE_TOLERANCE * frequencies)


def score_recording(path):
    """Return the matched and total counts of strong peaks, of records and of `peaks_hz`."""
    samples, rate = soundfile.read(path)
    tracker = Tracker(rate, model="tones", detect=False)
    update = tracker.push(samples)
    events = update.events + tracker.close().events
    record_hz = np.array([event.hz for event in events if event.type == "line"])
    frame_hz = update.peaks_hz[np.isfinite(update.peaks_hz)]
    strong, peaks = find_spectral_peaks(samples, rate)
    matches = (
        match_frequencies(strong, record_hz),
        match_frequencies(record_hz, peaks),
        match_frequencies(frame_hz, peaks),
    )
    return np.array([(is_matched.sum(), len(is_matched)) for is_matched in matches])


def measure_speed(**options):
    """Return the multiple of real time, in CPU time, for 20 lines in noise at 48 kHz."""
    t = np.arange(30 * 48_000) / 48_000
    samples = np.random.default_rng(0).standard_normal(len(t))
    samples += sum(0.3 * np.cos(2 * np.pi * hz * t) for hz in np.geomspace(20, 10_000, 20))
    start = time.process_time()
    Tracker(48_000, model="tones", **options).push(samples)
    return t[-1] / (time.process_time() - start)


def print_scores():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY, metavar="DIR")
    paths = sorted(parser.parse_args().data.glob("ships/*.flac"))
    counts = {path.stem: score_recording(path) for path in paths}
    counts["all"] = sum(counts.values())
    print_table(
        ["Recording", "Strong peaks found", "Records on a peak", "`peaks_hz` on a peak"],
        [[name, *(f"{hits} of {total}" for hits, total in rows)] for name, rows in counts.items()],
    )
    for options in ({}, {"detect": False}, {"detect": False, "band": "5-500"}):
        print(f"{max(measure_speed(**options) for _ in range(3)):.0f}x real time with {options}")


if __name__ == "__main__":
    print_scores()
