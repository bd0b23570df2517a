import pytest

from eefstream import InputError
from eefstream.cli.arguments import parse_arguments
from eefstream.cli.resolve import resolve_settings
from tests.support.commands import parse_records, run_command


def assert_usage_error(cause, *arguments):
    result = run_command(*arguments)
    (line,) = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (2, b"")
    assert cause in line


def test_an_invalid_window_on_a_silent_topic_exits_before_subscribing(broker):
    url = broker.get_url("silent")
    assert_usage_error("window", "track", url, "--window", "banana", "--duration", 1)
    assert "silent" not in broker.log.read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--hop banana", "hop"),
        ("--band 400-200", "band"),
        ("--window 40 --max-order 20", "13"),
        ("--model tones --pfa 0.1", "pfa"),
        ("--model tones --no-demean", "demean"),
    ],
)
def test_an_invalid_setting_exits_before_the_source_or_target_opens(tmp_path, flags, cause):
    targets = "--to", f"clips:{tmp_path}/clips"
    assert_usage_error(cause, "track", tmp_path / "missing.wav", *targets, *flags.split())
    assert not (tmp_path / "clips").exists()


def test_a_rate_that_contradicts_a_wav_header_is_refused(two_bursts):
    assert_usage_error("--rate", "track", two_bursts, "--rate", 100)


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("track a.wav --max-order -1", "max_order"),
        ("track a.wav --duration -1", "duration"),
        ("track a.wav --model banana", "unknown model 'banana'"),
        ("track a.wav --detector banana", "unknown detector 'banana'"),
        ("track a.wav --transform banana", "unknown transform 'banana'"),
        ("track a.wav --rpm 1800", "use --model harmonics"),
        ("track a.wav --frames --to a.html --to raven:b --to clips:c", "--frames has no effect"),
        ("track a.npy --rate 100 --band 200-400", "band"),
        ("track a.wav --clip-seconds 2", "--clip-seconds has no effect without --to clips:DIR"),
        ("track a.wav --field x", "--field has no effect without an MQTT source"),
        ("track a.wav --username u", "--username has no effect"),
        ("track a.wav --no-detect --false-alarms 2", "--false-alarms has no effect"),
        ("track a.wav --ca-file ca.pem", "mqtts://"),
        ("track audio: --realtime", "--realtime has no effect"),
        ("learn a.wav --window banana", "window"),
        ("batch a --workers 0", "workers must be"),
        ("batch a --workers 2 --scheduler b", "not both"),
    ],
)
def test_an_invalid_or_ineffective_flag_is_named(command_line, cause):
    with pytest.raises(InputError, match=cause):
        resolve_settings(parse_arguments(command_line.split()))


@pytest.mark.parametrize("target", ["-", "a.jsonl", "a.csv", "mqtt://127.0.0.1/a"])
def test_one_target_that_writes_frames_is_sufficient(target):
    arguments = parse_arguments(["track", "a.wav", "--frames", "--to=a.html", "--to", target])
    assert resolve_settings(arguments).output.frames


def test_config_keys_that_a_command_does_not_use_are_listed(tmp_path, two_bursts):
    config = tmp_path / "c.toml"
    config.write_text("duration = 1\nmodel = 'tones'\nidle = '1h'")
    result = run_command("inspect", two_bursts, "--config", config, "--json")
    assert [row["samples"] for row in parse_records(result.stdout)] == [8000]
    assert result.stderr.decode().strip().endswith("keys not used by this run: model, idle")


def test_unused_config_keys_stay_in_the_settings_that_identify_batch_state(tmp_path):
    (config := tmp_path / "c.toml").write_text("idle = 5\nrealtime = true")
    settings = resolve_settings(parse_arguments(["batch", "archive", "--config", str(config)]))
    assert (settings.input.idle, settings.input.realtime) == (5, True)
