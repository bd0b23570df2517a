import json
import subprocess
import sys

import pytest
import soundfile

from eefstream import InputError
from eefstream.setting_groups import InputSettings
from eefstream.transforms.registry import validate_transforms
from tests.support.commands import parse_records
from tests.support.docs import read_example
from tests.support.signals import generate_bursts


def run_gain_example(*arguments):
    command = [sys.executable, "-c", read_example("docs/extending.md", "A transform"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=180)


@pytest.fixture
def noise_path(tmp_path):
    soundfile.write(tmp_path / "noise.wav", generate_bursts(6, [5]), 8000, "FLOAT")
    return tmp_path / "noise.wav"


def test_a_transform_of_one_class_and_one_registration_runs_through_the_command(noise_path):
    result = run_gain_example("inspect", noise_path, "--json", "--transform", "gain:0.25")
    assert result.returncode == 0, result.stderr
    (channel,) = map(json.loads, result.stdout.splitlines())
    samples, _ = soundfile.read(noise_path)
    expected = 0.25 * samples.min(), 0.25 * samples.max()
    assert (channel["min"], channel["max"]) == pytest.approx(expected, rel=1e-5)


# Tracking is scale-invariant, so only a gain of 0 changes its records.
@pytest.mark.parametrize(("gain", "expected_count"), [(0.25, 1), (0, 0)])
def test_the_tracker_receives_the_transformed_samples(noise_path, gain, expected_count):
    result = run_gain_example("track", noise_path, "--transform", f"gain:{gain}")
    assert result.returncode == 0, result.stderr
    (summary,) = parse_records(result.stdout, "summary")
    assert (summary["samples"], summary["detections"]) == (48_000, expected_count)


def test_an_invalid_argument_exits_with_2_before_a_source_or_target_opens(tmp_path):
    output_path = tmp_path / "records.jsonl"
    flags = "--transform", "gain:loud", "--to", output_path
    result = run_gain_example("track", tmp_path / "missing.wav", *flags)
    (error,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert "--transform 'gain:loud'" in error
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("specification", "expected_error"),
    [
        ("gian", "unknown transform 'gian': choose from channels, duration"),
        ("channels", "expected channel names or indices"),
        ("duration:-1", "duration must be above 0"),
    ],
)
def test_an_invalid_specification_is_rejected(specification, expected_error):
    with pytest.raises(InputError, match=expected_error):
        validate_transforms(InputSettings(transform=[specification]))
