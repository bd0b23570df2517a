"""Record the command's outputs, to check with `diff -r` that a refactoring changes none.

    python tools/record_outputs.py OUTPUT_DIRECTORY [DATA]

Each model runs with --frames, and each target is written, on generated signals and on the
recordings under DATA (see docs/evaluation.md).
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

from eefstream.cli.main import run_cli

RATE = 8000
TARGETS = ["{}.jsonl", "{}.csv", "{}.html", "raven:{}.raven", "audacity:{}.labels", "clips:{}"]
GENERATED_CASES = {
    "ar": "scene.wav",
    "forget": "scene.wav --forget 0.999",
    "mdl": "scene.wav --rule mdl --no-demean --window 300 --hop 70 --max-order 11",
    "white": "scene.wav --null white",
    "no-detect": "scene.wav --no-detect",
    "band": "scene.wav --band 500-1500",
    "gaps": "gaps.npy --rate 8000",
    "tones": "scene.wav --model tones",
    "harmonics": "scene.wav --model harmonics --rpm 3000",
    "speed": "scene.wav --model harmonics --rpm 2000-3500",
}
RECORDED_CASES = {
    "sea": "hydrophone/ambient_1.flac --duration 60",
    "whale": "hydrophone/right_whale.wav --duration 200",
    "comb": "hydrophone/harmonic_comb.wav --model tones",
    "ship": "ships/passengership_31.flac --model tones --band 5-500 --window 2s",
    "knock": "ships/tanker_9.flac",
    "car": "runup/car_cabin.wav --model harmonics --rpm-channel 1 --rpm-scale 4821.43",
    "seismic": "seismic/BW.UH1-4.4min_3events.mseed",
    "pump": "slow/pump_valve_fault.csv",
    "temperature": "slow/machine_temperature_system_failure.csv",
}


def write_signals(directory: Path) -> None:
    """Write two channels with a burst, a 50 Hz comb and silence, with and without gaps."""
    noise = np.random.default_rng(0).standard_normal((20 * RATE, 2))
    samples = lfilter([0.01], [1, -0.7], noise, axis=0)
    samples[5 * RATE : 6 * RATE] *= 5
    phase = 2 * np.pi * 50 * np.arange(5 * RATE) / RATE
    samples[9 * RATE : 14 * RATE, 0] += sum(0.05 * np.sin(k * phase) for k in (2, 3, 20))
    samples[16 * RATE : 17 * RATE, 1] = 0.0
    soundfile.write(directory / "scene.wav", samples, RATE, "FLOAT")
    samples[3 * RATE :][:900] = samples[15 * RATE :, 1][:300] = np.nan
    np.save(directory / "gaps.npy", samples)


def list_cases(directory: Path, cases: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    for name, command_line in cases.items():
        source, *flags = command_line.split()
        yield name, ["track", str(directory / source), *flags]


def record_case(name: str, arguments: list[str]) -> None:
    runs = [[f"--to={target.format(name)}" for target in TARGETS]]
    runs.append(["--frames", f"--to={name}.frames.jsonl", f"--to={name}.frames.csv"])
    for flags in runs:
        if status := run_cli([*arguments, *flags]):
            sys.exit(f"case {name} exited with status {status}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as signal_directory:
        write_signals(Path(signal_directory))
        cases = list(list_cases(Path(signal_directory), GENERATED_CASES))
        if len(sys.argv) > 2:
            cases += list_cases(Path(sys.argv[2]).resolve(), RECORDED_CASES)
        Path(sys.argv[1]).mkdir()
        os.chdir(sys.argv[1])
        for case in cases:
            record_case(*case)
