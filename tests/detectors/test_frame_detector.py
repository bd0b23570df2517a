import json

import numpy as np
import pytest
import soundfile

from eefstream import Tracker
from eefstream.cli.main import run_cli
from eefstream.detectors.frame_detector import FrameDetector
from eefstream.detectors.registry import DETECTORS
from tests.support.signals import generate_bursts


class StaLtaDetector(FrameDetector):
    """The power of a window's last quarter, over that of the whole window."""

    threshold = 2.5

    def compute_statistics(self, buffer, frames):
        power = buffer.get_windows(len(frames)) ** 2
        return (power[..., -buffer.window // 4 :].mean(axis=-1) / power.mean(axis=-1)).T


DETECTORS.register_entry("test-sta-lta", StaLtaDetector)


def test_a_registered_detector_runs_through_the_command(tmp_path):
    source, target = tmp_path / "bursts.wav", tmp_path / "events.jsonl"
    soundfile.write(source, generate_bursts(10, [3, 7]), 8000)
    assert run_cli(["track", str(source), "--detector", "test-sta-lta", "--to", str(target)]) == 0
    records = [json.loads(line) for line in target.read_text().splitlines()]
    starts = [record["start"] for record in records if record["type"] == "detection"]
    assert starts == pytest.approx([3, 7], abs=0.01)


def test_a_detector_does_not_change_the_models_result():
    x = generate_bursts(10, [3, 7])
    expected = Tracker(8000, detect=False).push(x)
    actual = Tracker(8000, detector="test-sta-lta").push(x)
    np.testing.assert_array_equal(actual.scores, expected.scores)
    assert set(actual.threshold) == {2.5}
