import asyncio
import re
from pathlib import Path

import pytest
import soundfile

from eefstream import Background, InputError
from tests.support.commands import parse_records, run_command, run_expecting_error, run_for_records
from tests.support.mqtt import generate_payloads, publish_payloads
from tests.support.signals import generate_bursts, generate_white_noise


def test_one_config_serves_learn_and_then_track(tmp_path, two_bursts):
    soundfile.write(tmp_path / "normal.wav", generate_bursts(20, [], seed=1), 8000)
    (tmp_path / "c.toml").write_text("window = 1024\nbackground = 'b.json'")
    result = run_command("learn", "normal.wav", "--config", "c.toml", "-o", "b.json", cwd=tmp_path)
    assert (result.returncode, b"not used by this run: background" in result.stderr) == (0, True)
    arguments = "track", two_bursts, "--config", "c.toml"
    detections = run_for_records(*arguments, cwd=tmp_path, kind="detection")
    assert [round(detection["start"]) for detection in detections] == [5, 9]


def write_noise(path, gain, seed=0, rate=8000, seconds=20):
    soundfile.write(path, gain * generate_white_noise(seconds * rate, seed), rate, "FLOAT")
    return path


def test_two_files_give_one_background_with_the_states_of_both(tmp_path):
    running = write_noise(tmp_path / "running.wav", 0.1, seconds=30)
    stopped = write_noise(tmp_path / "stopped.wav", 0.001, seconds=10)
    result = run_command("learn", running, stopped, "--to", tmp_path / "b.json")
    assert b"learned 40.0 s of " in result.stderr
    shares = re.search(rb"2 states \((\d+) %, (\d+) %\)", result.stderr).groups()
    assert list(map(int, shares)) == pytest.approx([75, 25], abs=1)  # a segment is 0.6 %
    others = [write_noise(tmp_path / f"{gain}.wav", gain, 1) for gain in (0.1, 0.001, 0.01)]
    flags = "--background", tmp_path / "b.json", "--false-alarms", "0.01"
    alarms = run_for_records("track", *others, *flags, kind="alarm")
    assert [Path(alarm["stream"]).name for alarm in alarms] == ["0.01.wav"]


def test_each_stream_gets_its_own_background_and_another_stream_adapts(tmp_path):
    write_noise(tmp_path / "a.wav", 0.1), write_noise(tmp_path / "b.wav", 0.01, rate=4000)
    assert run_command("learn", "a.wav", "b.wav", "-o", "b.json", cwd=tmp_path).returncode == 0
    write_noise(tmp_path / "b.wav", 0.1, rate=4000), write_noise(tmp_path / "new.wav", 0.5)
    arguments = "track", "a.wav", "b.wav", "new.wav", "--background", "b.json"
    result = run_command(*arguments, cwd=tmp_path)
    assert [a["stream"] for a in parse_records(result.stdout, "alarm")] == ["b.wav"]
    assert result.stderr.count(b"has no background for new.wav") == 1


def test_a_topic_filter_gives_a_background_for_each_topic(tmp_path, broker, start):
    saved = tmp_path / "b.json"
    learner = start("learn", broker.get_url("pumps/+"), "--duration", "4", "--to", saved)
    broker.wait_for_subscriber("pumps/+")
    for topic, gain in (("pumps/1", 1), ("pumps/2", 10)):
        payloads = generate_payloads(gain * generate_white_noise(32_000).round(3), 8000)
        asyncio.run(publish_payloads(broker, topic, payloads))
    assert learner.wait_for_exit() == 0
    first, second = (
        Background.from_json(saved.read_bytes(), stream=f"pumps/{number}") for number in (1, 2)
    )
    ratio = sum(second.channels[0].spectrum) / sum(first.channels[0].spectrum)
    assert ratio == pytest.approx(100, rel=0.1)
    with pytest.raises(InputError, match="a background for each stream"):
        Background.from_json(saved.read_bytes())


def test_a_background_is_refused_with_another_scale_or_unit(tmp_path):
    recording, saved = write_noise(tmp_path / "a.wav", 0.1), tmp_path / "b.json"
    config = tmp_path / "c.toml"
    config.write_text("[streams.'*a.wav']\nscale = 10\nunit = 'g'")
    assert run_command("learn", recording, "--config", config, "--to", saved).returncode == 0
    arguments = "track", recording, "--background", saved
    assert run_for_records(*arguments, "--scale", "10", "--unit", "g", kind="alarm") == []
    for flags in ((), ("--scale", "10", "--unit", "Pa")):
        assert "learned with scale 10 and unit g" in run_expecting_error(*arguments, *flags)


def test_a_section_may_name_the_background_that_is_being_learned(tmp_path):
    write_noise(tmp_path / "a.wav", 0.1)
    (tmp_path / "c.toml").write_text("[streams.'a.wav']\nwindow = 256\nbackground = 'b.json'")
    result = run_command("learn", "a.wav", "--config", "c.toml", "-o", "b.json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert Background.from_json((tmp_path / "b.json").read_bytes()).window == 256
