"""Earthquakes: analysts' picks, and weak events added to recorded noise."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import signal

from eefstream import Tracker

from .datasets import read_seismic_stream, read_seismic_trace
from .peers import StaLta, create_sta_lta_case
from .runs import find_start_times
from .scoring import match_times
from .table import Case, PeerResults

RATE = 100
QUAKE_BANDS = [(1, 10), (2, 15), (5, 20), (3, 30), (10, 40)]
QUAKE_STA_LTA = StaLta(RATE, QUAKE_BANDS, 0.5, 15)


def measure_pick_percent(picks, tolerance, find_times) -> float:
    """Return the percentage of `picks`, as (samples, P time), matched within `tolerance` s."""
    return 100 * np.mean([match_times(find_times(x), [t], tolerance) for x, t in picks])


def count_station_hits(data_directory: Path) -> str:
    from obspy import UTCDateTime

    event_times = [UTCDateTime(f"2010-05-27T16:{t}") for t in ("24:33", "27:01", "27:30")]
    hit_counts = []
    for trace in read_seismic_stream(data_directory, "BW.UH1"):
        found_times = find_start_times(trace.data, trace.stats.sampling_rate)
        expected_times = [t - trace.stats.starttime for t in event_times]
        hit_counts.append(match_times(found_times, expected_times, 3).sum())
    return ", ".join(map(str, hit_counts))


def generate_earthquake_cases(data_directory: Path) -> Iterator[Case]:
    traces = np.load(data_directory / "seismic/picks.npz")["z"].astype(float)
    # P is at 30 s in every trace, so each is cropped at three random offsets.
    offsets = np.random.default_rng(0).integers(0, 500, 3 * len(traces))
    picks = [
        (trace[offset:], 30 - offset / RATE)
        for trace, offset in zip([*traces] * 3, offsets, strict=True)
    ]
    for tolerance, target in ((1.0, "≥ 92"), (0.1, "≥ 85")):
        yield create_sta_lta_case(
            f"P within {tolerance} s of the pick: %",
            partial(measure_pick_percent, picks, tolerance),
            QUAKE_STA_LTA,
        )._replace(target=target)
    yield Case("BW.UH1-4: of 3 events, by station", partial(count_station_hits, data_directory))


def generate_alpine_cases(data_directory: Path) -> Iterator[Case]:
    arrays = np.load(data_directory / "seismic/alpine.npz")
    picks = list(zip(arrays["z"].astype(float), arrays["p"] / RATE, strict=True))
    for tolerance, phasenet_percent in ((1.0, 57), (0.1, 49)):
        yield create_sta_lta_case(
            f"Alpine microearthquakes, P within {tolerance} s of the pick: %",
            partial(measure_pick_percent, picks, tolerance),
            QUAKE_STA_LTA,
        )._replace(target=f"≥ {phasenet_percent}", reference=f"PhaseNet {phasenet_percent}")


def measure_hit_percent(noises, mixtures, compute_score) -> float:
    """Return the percentage of `mixtures` that score above 95 % of `noises`."""
    threshold = np.quantile([compute_score(x) for x in noises], 0.95)
    return 100 * np.mean([compute_score(x) > threshold for x in mixtures])


def measure_weak_tracker(noises, mixtures) -> str:
    def compute_peak_score(samples):
        update = Tracker(RATE).push(samples)
        return (update.statistic / update.threshold)[-11:].max()

    return f"{measure_hit_percent(noises, mixtures, compute_peak_score):.0f}"


def measure_weak_peers(noises, mixtures) -> PeerResults:
    def compute_peak_ratio(band, short_seconds, samples):
        sta_lta = QUAKE_STA_LTA._replace(short_seconds=short_seconds)
        return sta_lta.compute_ratio(samples, band)[-350:].max()

    percents = {
        band: max(
            measure_hit_percent(noises, mixtures, partial(compute_peak_ratio, band, short_seconds))
            for short_seconds in (0.5, 1, 2)
        )
        for band in (None, *QUAKE_BANDS)
    }
    low, high = best_band = max(QUAKE_BANDS, key=percents.__getitem__)
    return PeerResults(f"{percents[None]:.0f}", f"{percents[best_band]:.0f} ({low}-{high} Hz)")


def generate_weak_earthquake_cases(data_directory: Path) -> Iterator[Case]:
    """Add the first 4 s of each earthquake to the end of real noise, at a set SNR above 1 Hz."""
    picks, rng = np.load(data_directory / "seismic/picks.npz"), np.random.default_rng(1)
    highpass = signal.butter(2, 1, "high", fs=RATE, output="sos")
    quakes = [signal.sosfilt(highpass, z[2950:3350] - z[2900:2990].mean()) for z in picks["z"]]
    before_p = [x[:2900].astype(float) for c in "zen" for x in picks[c] if x[:500].std()]
    noises_by_name = {"the 29 s before P": before_p}
    for station in ("BW.KW1", "CA.STS2"):
        _, samples, rate = read_seismic_trace(data_directory, station)
        samples = signal.decimate(samples, 2) if rate == 2 * RATE else samples
        starts = rng.integers(len(samples) - 30_000, size=260)
        noises_by_name[f"5 min of {station}"] = [samples[start:][:30_000] for start in starts]
    for (name, noises), snr_db in product(noises_by_name.items(), (0, -5)):
        mixtures = []
        for index, noise in enumerate(noises):
            quake = quakes[index % len(quakes)]
            noise_rms = signal.sosfilt(highpass, noise - noise[0])[300:].std()
            scaled_quake = quake * noise_rms / quake[50:350].std() * 10 ** (snr_db / 20)
            mixtures.append(noise + np.pad(scaled_quake, (len(noise) - len(quake), 0)))
        yield Case(
            f"{snr_db} dB in {name}: % found at 5 % false",
            partial(measure_weak_tracker, noises, mixtures),
            partial(measure_weak_peers, noises, mixtures),
        )
