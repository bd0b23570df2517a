import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from eefstream.sources import audio
from tests.support.commands import run_command, run_expecting_error, run_for_records
from tests.support.signals import generate_bursts

FLAGS = "audio:eefmic", "--rate", 48_000, "--channels", 2


def test_devices_and_inspect_show_the_microphone(microphone):
    assert b"eefmic" in run_command("devices", env=microphone.env).stdout
    records = run_for_records("inspect", *FLAGS, "--duration", 0.5, "--json", env=microphone.env)
    assert [(r["channel"], r["rate"]) for r in records] == [(0, 48_000), (1, 48_000)]
    assert records[0]["samples"] + records[0]["lost_samples"] == 24_000
    assert "eefstream devices" in run_expecting_error("track", "audio:nothing", env=microphone.env)


def test_a_burst_at_the_microphone_is_detected(start, microphone, tmp_path):
    samples = np.column_stack(
        [generate_bursts(4, [], 48_000), generate_bursts(4, [2.5], 48_000, seed=1)]
    )
    soundfile.write(tmp_path / "burst.wav", samples, 48_000)
    command = start("track", *FLAGS, env=microphone.env)
    command.wait_for("status", state="flat")
    microphone.play_file(tmp_path / "burst.wav")
    detection = command.wait_for("detection")
    assert command.wait_for_exit(signal.SIGINT) == 0
    assert (detection["kind"], detection["channels"]) == ("level_up", [1])
    assert detection["end"] - detection["start"] == pytest.approx(0.5, abs=0.02)


def test_an_unplugged_device_is_stalled_and_then_reopened(start, microphone):
    command = start("track", *FLAGS, env=microphone.env)
    command.wait_for("status", state="flat")
    microphone.stop_server()
    stalled = command.wait_for("status", state="stalled")
    microphone.start_server()
    gap = command.wait_for("gap", start=stalled["t"])
    assert command.wait_for_exit(signal.SIGTERM) == 0
    assert gap["end"] - gap["start"] > 1.5
    assert command.records[-1]["lost_samples"] >= round((gap["end"] - gap["start"]) * 48_000)


def test_without_portaudio_the_error_names_the_package_to_install(two_bursts):
    script = (
        "import ctypes.util as u; find = u.find_library;"
        "u.find_library = lambda name: None if 'portaudio' in name else find(name);"
        "from eefstream.cli.main import run_and_exit; run_and_exit()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "track", "audio:", two_bursts], capture_output=True
    )
    assert b"libportaudio2" in result.stderr
    assert b'"detections":2' in result.stdout


@pytest.mark.parametrize(("drift", "step_seconds"), [(1e-4, 0), (-1e-4, 0), (0, 3600), (0, -3600)])
def test_epoch_follows_the_system_clock(monkeypatch, drift, step_seconds):
    now, unix_offset, blocks = 0.0, 1.7e9, []
    clock = SimpleNamespace(monotonic=lambda: now, time=lambda: now + unix_offset)
    monkeypatch.setattr(audio, "time", clock)
    sequencer = audio.AudioSequencer("audio", 10, SimpleNamespace(put_item=blocks.append))
    for second, delay in enumerate(np.random.default_rng(0).exponential(0.01, 5000), start=1):
        now = second * (1 + drift) + delay
        if second == 2500:
            unix_offset += step_seconds
        sequencer.add_samples(np.zeros((10, 1)), now, has_overflowed=False)
    assert blocks[-1].end == 50_000
    assert blocks[-1].epoch + 5000 == pytest.approx(unix_offset + 5000 * (1 + drift), abs=0.01)
