"""Sound files as field recorders write them."""

import struct

import numpy as np
import soundfile

from tests.support.signals import generate_bursts

RATE = 8000
# At 20 s and 40 s the deployment is cut: one tone spans a cut, and one directly follows a cut.
TONE_STARTS = [10.0, 19.5, 30.0, 40.2, 50.0]


def write_recording(path, seconds=2, burst_starts=(), rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, generate_bursts(seconds, burst_starts, rate), rate)
    return path


def append_chunk(path, chunk_id, content):
    chunk = chunk_id + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
    body = path.read_bytes()[8:] + chunk
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


def append_guano(path, timestamp, serial=""):
    text = f"GUANO|Version: 1.0\nSerial: {serial}\nTimestamp:  {timestamp}\n\0"
    return append_chunk(path, b"guan", text.encode())


def write_deployment(directory, prefix="", seed=0):
    """Write 60 s of noise with five 1 s tones as three files, from 2026-03-14T05:00:00Z on."""
    samples = generate_bursts(60, [], seed=seed)
    for number, start in enumerate(TONE_STARTS):
        tone = 0.05 * np.sin(2 * np.pi * (700 + 400 * number) * np.arange(RATE) / RATE)
        samples[round(start * RATE) :][:RATE] += tone
    directory.mkdir(exist_ok=True)
    paths = [directory / f"{prefix}20260314_0500{second:02}.wav" for second in (0, 20, 40)]
    for path, part in zip(paths, np.split(samples, 3), strict=True):
        soundfile.write(path, part, RATE)
    return paths
