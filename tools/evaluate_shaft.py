"""Measure the harmonics model: speed estimates, false speeds in noise, and CPU time.

Usage: python tools/evaluate_shaft.py DATA_DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

from eefstream import Tracker

CAR_RPM_SCALE = 4821.43


def track_harmonics(samples, rate, **settings):
    return Tracker(rate, model="harmonics", detect=False, **settings).push(samples)


def print_speed_accuracy(data_directory):
    samples, rate = soundfile.read(data_directory / "runup/car_cabin.wav")
    expected = track_harmonics(samples, rate, rpm_channel=1, rpm_scale=CAR_RPM_SCALE).rpm[:, 0]
    for settings in (
        {"rpm": "900-5000"},
        {"rpm": "600-7000"},
        {"rpm": "900-5000", "main_order": 2},
    ):
        errors = track_harmonics(samples[:, 0], rate, **settings).rpm / expected - 1
        print(f"car {settings}: {np.mean(abs(errors) < 0.02):.1%} of frames within 2 %")
    for path in sorted(data_directory.glob("bearing/*rpm.wav")):
        samples, rate = soundfile.read(path)
        for rpm in ("1000-3000", "600-5000"):
            errors = track_harmonics(samples, rate, rpm=rpm).rpm / int(path.stem[-7:-3]) - 1
            print(f"{path.stem} {rpm}: {np.mean(abs(errors) < 0.005):.1%} of frames within 0.5 %")


def print_false_speeds(data_directory):
    white = np.random.default_rng(0).standard_normal(600_000)
    noises = {"white": (white, 1000), "red": (lfilter([1], [1, -0.99], white), 1000)}
    for path in sorted(data_directory.glob("hydrophone/ambient_*.flac")):
        noises[path.stem] = soundfile.read(path)
    for name, (samples, rate) in noises.items():
        for rpm in ("60-200", "900-5000") if name in ("white", "red") else ("60-200",):
            has_speed = np.isfinite(track_harmonics(samples, rate, rpm=rpm).rpm)
            print(f"{name} {rpm}: a speed in {has_speed.sum()} of {len(has_speed)} frames")


def print_cpu_times(rate=48_000, seconds=20):
    t = np.arange(seconds * rate) / rate
    vibration = np.cos(2 * np.pi * 30 * t) + np.random.default_rng(0).standard_normal(len(t))
    cases = [
        ({"rpm": 1800}, vibration),
        ({"rpm_channel": 1}, np.c_[vibration, np.full(len(t), 1800.0)]),
        ({"rpm_channel": 1, "pulses": 2}, np.c_[vibration, 60 * t % 1 < 0.5]),
        ({"rpm": "900-5000"}, vibration),
        ({"rpm": "900-5000", "orders": "1,2,3.585,5.415"}, vibration),
        ({"rpm": "60-200"}, vibration),
    ]
    for settings, samples in cases:
        tracker, durations = Tracker(rate, model="harmonics", **settings), []
        for _ in range(4):
            start = time.process_time()
            tracker.push(samples)
            durations.append(time.process_time() - start)
        print(f"{settings}: {seconds / min(durations):.0f}x real time")


if __name__ == "__main__":
    print_speed_accuracy(Path(sys.argv[1]))
    print_false_speeds(Path(sys.argv[1]))
    print_cpu_times()
