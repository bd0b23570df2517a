import numpy as np
import pytest

from tests.support.commands import run_expecting_error, run_for_records
from tests.support.signals import generate_white_noise


@pytest.fixture
def three_tones(tmp_path):
    phase = 2 * np.pi * np.arange(1000) / 1000
    samples = sum(np.sin(hz * phase) for hz in (50, 100, 150)) + generate_white_noise(1000) / 10
    np.save(tmp_path / "tones.npy", samples)
    return tmp_path / "tones.npy"


def test_max_order_limits_the_frequencies(three_tones):
    arguments = "order", three_tones, "--rate", 1000, "--frequencies", "50,100,150", "--json"
    assert run_for_records(*arguments)[0]["frequencies"] == [50, 100, 150]
    assert run_for_records(*arguments, "--max-order", 2)[0]["frequencies"] == [50, 100]


def test_the_model_of_a_config_is_applied(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(200.0) ** 2 / 100 + generate_white_noise(200))
    (config := tmp_path / "c.toml").write_text("model = 'polynomial'\nduration = 150")
    (record,) = run_for_records("order", tmp_path / "a.npy", "--config", config, "--json")
    assert (record["model"], record["degree"], record["samples"]) == ("polynomial", 2, 150)


def test_a_tracking_model_in_a_config_is_refused_by_name(tmp_path, three_tones):
    (config := tmp_path / "c.toml").write_text("model = 'tones'")
    assert "got 'tones'" in run_expecting_error("order", three_tones, "--config", config)


@pytest.mark.parametrize("flags", ["--model polynomial --no-demean", "--model ar --prior=1"])
def test_a_flag_of_another_model_is_refused(three_tones, flags):
    refused_flag = flags.split()[-1].partition("=")[0]
    assert f"takes no {refused_flag}" in run_expecting_error("order", three_tones, *flags.split())
