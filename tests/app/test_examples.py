"""Runs each file in configs/ on generated samples."""

import json
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support.commands import parse_records, run_command, run_for_records
from tests.support.mqtt import generate_payloads, listen_on_topic, publish_payloads
from tests.support.signals import generate_bursts, generate_white_noise
from tools.plant import simulate_plant

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs"
BROKER_EXAMPLES = [
    ("track", "pump", "plant/+/vibration"),
    ("fleet", "fleet", "hall-b/+/vibration"),
]


def get_config_path(name):
    return CONFIG_DIRECTORY.joinpath(f"{name}.toml")


def copy_config_for_broker(name, broker, directory):
    text = get_config_path(name).read_text()
    assert "mqtt://localhost:1883/" in text
    path = directory / f"{name}.toml"
    path.write_text(text.replace("mqtt://localhost:1883/", broker.get_url("")))
    return path


def track_recording(name, samples, directory):
    """Run an audio example on a WAV file in place of the device, and return its stdout."""
    config = get_config_path(name)
    soundfile.write(directory / "a.wav", samples, tomllib.loads(config.read_text())["rate"])
    result = run_command("track", "a.wav", "--config", config, cwd=directory)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def get_detection_starts(lines):
    return [round(record["start"]) for record in parse_records(lines, "detection")]


def test_every_example_is_run_by_this_module():
    source = Path(__file__).read_text()
    # tests/metrics/ checks the subdirectory.
    paths = [path for path in CONFIG_DIRECTORY.iterdir() if path.name != "monitoring"]
    assert [path for path in paths if f'"{path.stem}"' not in source] == []


def test_microphone_detects_a_burst(tmp_path):
    output = track_recording("microphone", generate_bursts(8, [6], 48_000), tmp_path)
    assert get_detection_starts(output) == [6]


def test_hydrophone_logs_a_burst_to_its_file(tmp_path):
    track_recording("hydrophone", generate_bursts(10, [8], 48_000), tmp_path)
    assert get_detection_starts((tmp_path / "hydrophone.jsonl").read_text()) == [8]


def test_passive_sonar_resolves_lines_4_hz_apart(tmp_path):
    phase = 2 * np.pi * np.arange(80_000) / 8000
    samples = (np.sin(300 * phase) + np.sin(304 * phase) + generate_white_noise(80_000)) / 10
    lines = parse_records(track_recording("passive-sonar", samples, tmp_path), "line")
    assert {round(line["hz"]) for line in lines} == {300, 304}


def test_seismometer_detects_an_event_on_stdin():
    samples = 1000 * generate_white_noise((30_000, 3))
    samples[20_000:20_500] *= 10
    config = get_config_path("seismometer")
    content = samples.astype("<i4").tobytes()
    (detection,) = run_for_records("track", "--config", config, input=content, kind="detection")
    assert (round(detection["start"]), detection["channels"]) == (200, [0, 1, 2])


def test_run_up_follows_the_tachometer_and_writes_a_report(tmp_path):
    t = np.arange(64_000) / 8000
    revolutions = 30 * t + t**2  # 1,800 rpm, rising by 120 rpm per second
    microphone = np.sin(4 * np.pi * revolutions) / 4 + generate_white_noise(len(t)) / 100
    tachometer = 0.5 * (2 * revolutions % 1 < 0.5)
    soundfile.write(tmp_path / "run-up.wav", np.column_stack([microphone, tachometer]), 8000)
    arguments = "track", "--config", get_config_path("run-up")
    assert run_for_records(*arguments, cwd=tmp_path) == []
    assert "run-up.wav" in (tmp_path / "run-up.html").read_text("utf-8")
    frames = run_for_records(*arguments, "--to", "-", "--frames", cwd=tmp_path, kind="frame")
    frame = frames[len(frames) // 2]
    assert frame["rpm"] == pytest.approx(1800 + 120 * frame["t"], rel=0.05)


@pytest.mark.parametrize(("command_name", "name", "topic_filter"), BROKER_EXAMPLES)
async def test_broker_examples_publish_a_detection(
    start, broker, tmp_path, command_name, name, topic_filter
):
    config = copy_config_for_broker(name, broker, tmp_path)
    command = start(command_name, *(["--config"] if command_name == "track" else []), config)
    broker.wait_for_subscriber(topic_filter)
    topic = topic_filter.replace("+", "3")
    async with listen_on_topic(broker, "eefstream/#") as wait_for_message:
        await publish_payloads(broker, topic, generate_payloads(generate_bursts(8, [5])))
        await wait_for_message(f"{topic}/detection", b"level_up")
    assert command.wait_for_exit(signal.SIGINT) == 0


async def test_slow_sensor_tracks_the_pressure_field(start, broker, tmp_path):
    command = start("track", "--config", copy_config_for_broker("slow-sensor", broker, tmp_path))
    broker.wait_for_subscriber("tele/+/SENSOR")
    pressures = (1000 + generate_white_noise(300)).tolist()
    readings = [{"BME280": {"Temperature": 20, "Pressure": value}} for value in pressures]
    await publish_payloads(broker, "tele/roof/SENSOR", map(json.dumps, readings))
    assert command.wait_for("status", state="warming")["stream"] == "tele/roof/SENSOR"
    assert command.wait_for_exit(signal.SIGINT) == 0
    (summary,) = command.get_records("summary")
    assert (summary["rate"], summary["bad_messages"]) == (0.1, 0)


async def test_plant_keeps_its_alarms_through_a_sigterm_and_a_sigkill(tmp_path):
    checks = await simulate_plant(get_config_path("plant"), tmp_path, pump_count=4, speed=600)
    assert [check for check in checks if check.actual != check.expected] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    source = get_config_path("eefstream").with_suffix(".service")
    unit = tmp_path / source.name
    unit.write_text(source.read_text().replace("/opt/eefstream/bin/eefstream", sys.executable))
    command = ["systemd-analyze", "verify", unit]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert source.name not in result.stderr


def track_modulated_noise(name, modulation, directory):
    """Run an envelope example on 16 kHz noise with the amplitude `modulation(t)` for 30 s."""
    t = np.arange(30 * 16_000) / 16_000
    soundfile.write(
        directory / "a.wav", 0.05 * generate_white_noise(len(t)) * modulation(t), 16_000
    )
    return run_for_records("track", directory / "a.wav", "--config", get_config_path(name))


def test_bearing_names_an_outer_race_defect(tmp_path):
    bpfo_hz = 3.585 * 1797 / 60
    records = track_modulated_noise(
        "bearing", lambda t: 0.3 + 3 * np.exp(-8 * (bpfo_hz * t % 1)), tmp_path
    )
    defects = [record for record in records if record["type"] == "defect"]
    assert {record["defect"] for record in defects} == {"BPFO"}
    assert defects[-1]["hz"] == pytest.approx(bpfo_hz, rel=0.01)


def test_demon_gives_the_shaft_rate_and_the_blade_count(tmp_path):
    def compute_modulation(t):
        depths = {1: 0.08, 2: 0.05, 3: 0.05, 4: 0.3, 8: 0.15}
        return 1 + sum(depth * np.cos(2 * np.pi * 2 * h * t) for h, depth in depths.items())

    records = track_modulated_noise("demon", compute_modulation, tmp_path)
    propeller = [record for record in records if record["type"] == "propeller"][-1]
    assert (propeller["rpm"], propeller["blades"]) == (pytest.approx(120, rel=0.01), 4)
