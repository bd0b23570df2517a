"""Ships, sea noise, tones and animal calls."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import signal

from .datasets import SEA_RATE, read_recordings, read_sea_noise, read_table
from .injection import Trial, create_injection_case
from .peers import StaLta, create_sta_lta_case
from .runs import find_alarm_times, find_detections
from .scoring import count_overlapped_spans, match_times
from .table import Case, PeerResults

SEA_STA_LTA = StaLta(SEA_RATE, [(200, 3600)], 0.25, 8)
SEA_RAMP_STARTS = (60, 150, 240, 330, 420, 500)
SEA_TIMEOUT_SECONDS = 30
SHIP_STARTS_PER_RECORDING = 4
SHIP_TIMEOUT_SECONDS = 5
TONE_TIMEOUT_SECONDS = 60


class Ramp(NamedTuple):
    """A gain that rises linearly in dB, and then holds."""

    gain_db: float
    seconds: float

    def __str__(self) -> str:
        duration = f"over {self.seconds:g} s" if self.seconds else "at once"
        return f"{self.gain_db:g} dB louder {duration}"

    def create_trial(self, samples, rate, start, timeout_seconds) -> Trial:
        """Apply the ramp from `start` s. The trial ends `timeout_seconds` after the ramp."""
        original = samples[: round((start + self.seconds + timeout_seconds) * rate)]
        changed = original.copy()
        tail = changed[round(start * rate) :]
        progress = np.minimum(np.arange(1, len(tail) + 1) / max(self.seconds * rate, 1), 1)
        tail *= 10 ** (self.gain_db * progress / 20)
        return Trial(original, changed, start)


def generate_ship_trials(ships, ramp: Ramp) -> Iterator[Trial]:
    """Spread the ramps over each ship, with at least 3 s before them and 1 s after."""
    fractions = (np.arange(SHIP_STARTS_PER_RECORDING) + 0.5) / SHIP_STARTS_PER_RECORDING
    for (_, samples, rate), fraction in product(ships, fractions):
        earliest, latest = 3, len(samples) / rate - ramp.seconds - 1
        start = earliest + fraction * (latest - earliest)
        yield ramp.create_trial(samples, rate, start, SHIP_TIMEOUT_SECONDS)


def generate_ship_cases(data_directory: Path) -> Iterator[Case]:
    ships = read_recordings(data_directory, "ships/*.flac")
    sta_lta = StaLta(ships[0].rate, [(50, 1000), (1000, 10_000)], 0.25, 3)
    for ramp in (Ramp(6, 0.5), Ramp(10, 2), Ramp(10, 6)):
        yield create_injection_case(
            f"Ships {ramp}", partial(generate_ship_trials, ships, ramp), "level_up", sta_lta
        )._replace(target="≥ 90 %")
    total_seconds = sum(len(ship.samples) / ship.rate for ship in ships)
    yield create_sta_lta_case(
        f"{len(ships)} untouched ships, {total_seconds:.0f} s: events",
        lambda find_times: sum(len(find_times(ship.samples)) for ship in ships),
        sta_lta,
        select_best=min,
    )


def generate_sea_noise_cases(data_directory: Path) -> Iterator[Case]:
    noise = read_sea_noise(data_directory)

    def generate_trials(ramp):
        for start in SEA_RAMP_STARTS:
            yield ramp.create_trial(noise, SEA_RATE, start, SEA_TIMEOUT_SECONDS)

    for ramp in (Ramp(3, 0), Ramp(6, 8), Ramp(10, 60)):
        yield create_injection_case(
            f"Sea noise {ramp}", partial(generate_trials, ramp), "level_up", SEA_STA_LTA
        )._replace(target="100 %")
    yield Case(
        "Untouched sea noise, 10 min: alarms",
        lambda: str(len(find_alarm_times(noise, SEA_RATE))),
        target="≤ 1",
    )


def generate_tone(noise, start: int, seconds: int, hz: float, level_db: float):
    """Return a tone at `level_db` against the noise density at `hz`, spread over the whole band.

    The density is that of the 10 s of `noise` before `start` s.
    """
    reference = noise[(start - 10) * SEA_RATE : start * SEA_RATE]
    density = np.interp(hz, *signal.welch(reference, SEA_RATE, nperseg=1024))
    amplitude = np.sqrt(2 * density * (SEA_RATE / 2) * 10 ** (level_db / 10))
    return amplitude * np.sin(2 * np.pi * hz / SEA_RATE * np.arange(seconds * SEA_RATE))


def generate_short_tone_cases(data_directory: Path) -> Iterator[Case]:
    noise, starts = read_sea_noise(data_directory), np.arange(15, 595, 10)

    def measure_hit_percent(samples, find_times):
        return 100 * match_times(find_times(samples), starts, 0.6).mean()

    for level_db in (0, -6):
        samples, rng = noise.copy(), np.random.default_rng(2)
        for start in starts:
            tone = generate_tone(noise, start, 1, rng.uniform(200, 3600), level_db)
            samples[start * SEA_RATE :][: len(tone)] += tone
        yield create_sta_lta_case(
            f"1 s tones at {level_db} dB in sea noise: %",
            partial(measure_hit_percent, samples),
            SEA_STA_LTA,
        )


def generate_lasting_tone_trials(noise, level_db: float) -> Iterator[Trial]:
    """Add one tone in each tenth of 200-3600 Hz, each at another start time."""
    rng = np.random.default_rng(3)
    frequencies = 200 + 340 * (np.arange(10) + rng.uniform(size=10))
    for hz, start in zip(frequencies, rng.permutation(range(90, 540, 45)), strict=True):
        original = noise[: (start + TONE_TIMEOUT_SECONDS) * SEA_RATE]
        changed = original.copy()
        tone = generate_tone(noise, start, TONE_TIMEOUT_SECONDS, hz, level_db)
        changed[start * SEA_RATE :] += tone
        yield Trial(original, changed, start, hz)


def generate_lasting_tone_cases(data_directory: Path) -> Iterator[Case]:
    sea_noise = read_sea_noise(data_directory)
    white_noise = np.random.default_rng(4).standard_normal(len(sea_noise))
    for name, noise, level_db in (("sea", sea_noise, -21), ("white", white_noise, -27)):
        yield create_injection_case(
            f"A lasting tone at {level_db} dB in {name} noise, within {TONE_TIMEOUT_SECONDS} s",
            partial(generate_lasting_tone_trials, noise, level_db),
            "tone",
            SEA_STA_LTA,
        )._replace(target="100 %, as tone")


def generate_animal_call_cases(data_directory: Path) -> Iterator[Case]:
    samples, rate = soundfile.read(data_directory / "hydrophone/right_whale.wav")
    rows = read_table(data_directory / "hydrophone/right_whale_upcalls.csv")
    calls = [(float(row["start_s"]), float(row["end_s"])) for row in rows]
    sta_lta = StaLta(rate, [(80, 250)], 0.5, 15, on_ratio=3)

    def measure_tracker(band, hourly_rate):
        detections = find_detections(samples, rate, band=band, false_alarms_per_hour=hourly_rate)
        return f"{count_overlapped_spans(calls, detections)} in {len(detections)} events"

    def measure_peer(band):
        times = sta_lta.find_trigger_times(samples, band)
        return f"{match_times(times, np.mean(calls, axis=1), 1.2).sum()} in {len(times)} events"

    for band, hourly_rate in product((None, "80-250"), (1, 100)):
        yield Case(
            f"{len(calls)} right-whale calls, band {band or 'not given'}, {hourly_rate} an hour",
            partial(measure_tracker, band, hourly_rate),
            lambda: PeerResults(measure_peer(None), measure_peer(sta_lta.bands[0])),
        )
    notes = read_table(data_directory / "birdsong/finch_notes.csv")

    def count_note_hits(song):
        spans = [
            (int(note["start_sample"]) / song.rate, int(note["end_sample"]) / song.rate)
            for note in notes
            if note["file"] == f"{song.name}.wav"
        ]
        return count_overlapped_spans(spans, find_detections(song.samples, song.rate))

    songs = read_recordings(data_directory, "birdsong/finch_?.wav")
    yield Case(
        f"{len(notes)} finch notes: inside an event", lambda: str(sum(map(count_note_hits, songs)))
    )
