import asyncio
import json
import signal

import numpy as np
import pytest

from eefstream import InputError
from eefstream.app import factories
from eefstream.app.config import resolve_paths
from eefstream.cli.arguments import parse_arguments
from eefstream.cli.resolve import resolve_settings
from tests.support.commands import parse_records, run_command, run_for_records
from tests.support.mqtt import generate_payloads, listen_on_topic, publish_payloads
from tests.support.recordings import write_recording
from tests.support.signals import generate_white_noise

ARCHIVE_CONFIG = """
rate = 100
[streams."*.csv"]
column = "b"
limits = "-50:50"
[streams."south/*.csv"]
rate = 200
scale = 1000
[streams."ignored.csv"]
exclude = true
[streams."*.flac"]
model = "tones"
"""


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def resolve_config(tmp_path):
    def resolve_text(text, *flags):
        (tmp_path / "c.toml").write_text(text)
        arguments = ["track", "--config", "c.toml", "mqtt://127.0.0.1/plant/#", *flags]
        return resolve_settings(parse_arguments(arguments))

    return resolve_text


@pytest.fixture
def archive(tmp_path):
    paths = ["north/a.csv", "south/a.csv", "south/b.csv", "south/ignored.csv"]
    samples = np.random.default_rng(0).standard_normal((2000, 2))
    for path in paths:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        np.savetxt(tmp_path / path, samples, delimiter=",", header="a,b", comments="")
    (tmp_path / "c.toml").write_text(ARCHIVE_CONFIG)
    return paths


@pytest.mark.parametrize("command", [["track"], ["batch", "--workers", 1]])
def test_each_file_is_read_transformed_and_tracked_with_its_sections(archive, command):
    result = run_command(*command, "--config", "c.toml", *archive)
    assert result.returncode == 0, result.stderr
    summaries = parse_records(result.stdout, "summary")
    rate_by_stream = {summary["stream"]: summary["rate"] for summary in summaries}
    assert rate_by_stream == {"north/a.csv": 100, "south/a.csv": 200, "b.csv": 200}
    alarms = [alarm for alarm in parse_records(result.stdout, "alarm") if alarm["kind"] == "limit"]
    assert {alarm["stream"] for alarm in alarms} == {"south/a.csv", "b.csv"}
    assert result.stderr.decode().count("matches no source") == 1
    assert b'[streams."*.flac"] matches no source' in result.stderr


def test_inspect_applies_sections(archive):
    result = run_command("inspect", "--json", "--config", "c.toml", *archive)
    rows = map(json.loads, result.stdout.splitlines())
    assert [row["rate"] for row in rows if "rate" in row] == [100, 200, 200]


async def test_fleet_workers_apply_sections(tmp_path, broker, start):
    (tmp_path / "c.toml").write_text(f"""
        sources = "{broker.get_url("plant/#")}"
        to = "{broker.get_url("out")}"
        [streams."plant/+/process"]
        field = "temperature"
        rate = 1
        limits = [5, 90]
    """)
    command = start("fleet", "c.toml", "--workers", 1)
    broker.wait_for_subscriber("plant/#")
    async with listen_on_topic(broker, "out/#") as wait_for_message:
        await publish_payloads(broker, "plant/3/process", ['{"a": 20, "temperature": 95}'] * 9)
        messages = await wait_for_message("plant/3/process/alarm")
    assert json.loads(messages[-1].payload)["kind"] == "limit"
    assert command.wait_for_exit(signal.SIGTERM) == 0


def test_each_topic_is_parsed_and_tracked_with_its_sections(tmp_path, broker, start):
    write_recording(tmp_path / "healthy.wav", seconds=20)
    run_for_records("learn", "healthy.wav", "--to", "pump3.json")
    (tmp_path / "c.toml").write_text(f"""
        sources = ["{broker.get_url("plant/#")}"]
        to = ["{broker.get_url("eefstream")}", "-"]
        [streams."plant/+/process"]
        field = "temperature"
        rate = 1
        limits = "5:90"
        [streams."plant/3/vibration"]
        background = "pump3.json"
        [streams."plant/9"]
        exclude = true
    """)
    command = start("track", "--config", "c.toml")
    broker.wait_for_subscriber("plant/#")
    readings = [json.dumps({"pressure": 2, "temperature": value}) for value in [20] * 9 + [95] * 9]
    for topic, payloads in (
        ("plant/9/process", readings),
        ("plant/3/vibration", generate_payloads(100 * generate_white_noise(16_000))),
        ("plant/3/process", readings),
    ):
        asyncio.run(publish_payloads(broker, topic, payloads))
    command.wait_for("alarm", stream="plant/3/vibration")  # too early without the background
    command.wait_for("alarm", stream="plant/3/process")
    assert command.wait_for_exit(signal.SIGTERM) == 0
    streams = {summary["stream"] for summary in command.get_records("summary")}
    assert streams == {"plant/3/process", "plant/3/vibration"}
    (alarm,) = command.get_records("alarm", stream="plant/3/process")
    assert (alarm["kind"], alarm["t"]) == ("limit", pytest.approx(9, abs=2))


def test_later_section_overrides_an_earlier_one_and_a_flag_overrides_both(resolve_config):
    text = 'rate = 1\n[streams."plant/#"]\nrate = 2\nhop = 8\n[streams."plant/3"]\nrate = 3'
    settings = resolve_config(text)
    rates = [settings.resolve_stream(name).input.rate for name in ("x", "plant/1", "plant/3/a")]
    assert rates == [1, 2, 3]
    resolved = resolve_config(text, "--rate", "4").resolve_stream("plant/3")
    assert (resolved.input.rate, resolved.model.hop) == (4, 8)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("modle = 'ar'", "did you mean model"),
        ("model = 'unknown'", "unknown"),
        ("rate = 'fast'", "rate"),
        ("rate = -1", "rate must be above 0"),
        ("limits = [9, 5]", "LOW < HIGH"),
        ("format = 'unknown'", "unknown"),
        ("expect = 'soon'", "expect"),
        ("background = 'absent.json'", "absent.json"),
        ("column = 'a'", "does not apply to MQTT"),
        ("to = 'a.jsonl'", "applies to the whole run"),
    ],
)
def test_invalid_section_is_named_before_a_source_opens(resolve_config, line, cause):
    with pytest.raises(InputError, match=rf'^c.toml: \[streams."plant/\+"\]: .*{cause}'):
        resolve_config(f'[streams."plant/+"]\n{line}')


def test_section_is_validated_together_with_those_that_cover_it(resolve_config):
    text = '[streams."plant/#"]\nmodel = "harmonics"\nrpm = 900\n[streams."plant/3"]\nrpm = 1500'
    assert resolve_config(text).resolve_stream("plant/3").model.rpm == 1500


def test_workers_get_absolute_paths_and_a_shared_background_is_read_once(
    tmp_path, resolve_config, monkeypatch
):
    write_recording(tmp_path / "healthy.wav", seconds=20)
    run_for_records("learn", "healthy.wav", "--to", "b.json")
    text = "".join(f'[streams."plant/{pump}"]\nbackground = "b.json"\n' for pump in range(3))
    settings = resolve_paths(resolve_config(text))
    paths, read_background_file = [], factories.read_background_file
    monkeypatch.setattr(
        factories,
        "read_background_file",
        lambda path: paths.append(path) or read_background_file(path),
    )
    factories.create_pipeline(settings, asyncio.Event())
    assert paths == [str(tmp_path / "b.json")]


def test_kernels_are_loaded_once_for_each_distinct_model(resolve_config, monkeypatch):
    text = '[streams."plant/1"]\nmodel = "tones"\n[streams."plant/2"]\nlimits = ":5"'
    models = []
    monkeypatch.setattr(factories, "_warm_up_tracker", lambda x: models.append(x.get("model")))
    factories.load_kernels(resolve_config(text))
    assert models == [None, "tones"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('"5:90"', ["5:90"]),
        ("[-5, 90.5]", ["-5:90.5"]),
        ("[-inf, 6]", ["-inf:6"]),
        ('["temperature=5:90", "pressure=:6"]', ["temperature=5:90", "pressure=:6"]),
        ('{temperature = [5, 90], pressure = ":6"}', ["temperature=5:90", "pressure=:6"]),
    ],
)
def test_every_form_of_limits_is_accepted(resolve_config, value, expected):
    assert resolve_config(f"limits = {value}").detection.limits == expected
    settings = resolve_config(f'[streams."#"]\nlimits = {value}')
    assert settings.resolve_stream("plant/1").detection.limits == expected


def test_flags_accept_negative_values_and_plain_seconds(resolve_config):
    flags = "--limits -10:40 --missing -9999 --missing -1e9 --auto-accept 600 --expect 60"
    settings = resolve_config("", *flags.split())
    assert (settings.detection.limits, settings.detection.auto_accept) == (["-10:40"], 600)
    assert (settings.input.missing, settings.input.expect) == (["-9999", "-1e9"], 60)


def test_limit_for_a_missing_channel_rejects_only_a_single_stream(archive):
    flags = "--rate", 100, "--limits", "pressure=:6"
    assert run_command("track", archive[0], *flags).returncode != 0
    assert len(run_for_records("track", *archive[:2], *flags, kind="summary")) == 2


def test_replaced_targets_are_reported(tmp_path, two_bursts):
    (tmp_path / "c.toml").write_text('to = "events.jsonl"')
    result = run_command("track", two_bursts, "--config", "c.toml", "--to", "-")
    assert b"--to replaces the targets of c.toml: events.jsonl" in result.stderr
