import json

import numpy as np
import pytest

from eefstream import InputError
from eefstream.app.config import load_config, resolve_paths
from eefstream.quantities import parse_band
from tests.support.commands import run_for_records
from tests.support.signals import generate_white_noise

# Every key of config version 1 as first released, with a value that is not its default.
VERSION_1_VALUES = {
    "sources": ["a.wav"], "model": "tones", "window": "1s", "hop": 64, "max_order": 4,
    "rule": "mdl", "pfa": 0.1, "forget": 0.99, "demean": False, "rpm": "900-5000",
    "rpm_channel": 1, "rpm_scale": 2.0, "pulses": 60, "main_order": 2, "half_orders": True,
    "orders": "1,2",
    "detect": False, "false_alarms": 0.5, "band": "1-2", "background": "b.json", "null": "white",
    "rate": 100, "format": "s16le", "channels": 2, "field": ["x"], "column": ["0"],
    "duration": "5min", "realtime": True, "time_column": "t", "time_unit": "ms", "separator": ";",
    "decimal": ",", "dates": "dmy", "to": ["-"], "frames": True, "overwrite": True,
    "clip_seconds": 1, "clip_budget": 5, "username": "u", "password_file": "p", "ca_file": "c",
    "cert_file": "d", "key_file": "k", "max_streams": 3, "idle": "6h", "workers": 2,
    "client_id": "i", "scheduler": "s", "state": "s",
}  # fmt: skip


@pytest.fixture
def write_config(tmp_path):
    def write_text(text):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return str(tmp_path / "c.toml")

    return write_text


def test_every_version_1_key_loads(write_config):
    lines = [f"{key} = {json.dumps(value)}" for key, value in VERSION_1_VALUES.items()]
    path = write_config("\n".join(["version = 1", *lines]))
    assert load_config(path).get_explicit_values() == VERSION_1_VALUES | {"config": path}


def test_flags_override_the_config(write_config, two_bursts):
    lines = "frames = true", "window = '1s'", "max-order = 2", "band = [9, 900]"
    config = write_config("\r\n".join([f"\ufeffsource = '{two_bursts}'", *lines]))
    arguments = "track", "--config", config
    assert run_for_records(*arguments, kind="frame")[0]["t"] == 1
    assert run_for_records(*arguments, "--window", 4000, kind="frame")[0]["t"] == 0.5
    assert not run_for_records(*arguments, "--no-frames", kind="frame")


def test_a_band_of_small_numbers_is_accepted(write_config, tmp_path):
    config = write_config("rate = 0.01\nband = [0.00005, 0.001]")
    assert parse_band(load_config(config).detection.band) == (0.00005, 0.001)
    np.save(tmp_path / "a.npy", generate_white_noise(2000))
    (summary,) = run_for_records("track", tmp_path / "a.npy", "--config", config, kind="summary")
    assert summary["samples"] == 2000


def test_a_tilde_in_a_path_is_the_home_directory(write_config, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    path_keys = "source", "to", "background", "state", "password_file", "ca_file", "key_file"
    config = write_config("\n".join(f"{key} = '~/a'" for key in (*path_keys, "column")))
    values, expected = load_config(config).get_explicit_values(), f"{tmp_path}/a"
    assert values["sources"] == values["to"] == [expected]
    assert {values[key] for key in path_keys[2:]} == {expected}
    assert values["column"] == ["~/a"]


def test_input_paths_are_made_absolute_for_workers(write_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = resolve_paths(load_config(write_config("background = 'b.json'")))
    assert settings.detection.background == str(tmp_path / "b.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("false_alarm = 2", "did you mean false_alarms"),
        ("[detector]\nband = '1-2'", "use top-level keys"),
        ("max_order = 'many'", "`max_order`"),
        ("window = 250ms", "line 1"),
        ("version = 2", "later eefstream"),
        ("max_order = 1\nmax-order = 2", "max_order is given twice"),
    ],
)
def test_an_invalid_config_names_its_cause(write_config, text, cause):
    with pytest.raises(InputError, match=cause):
        load_config(write_config(text))
