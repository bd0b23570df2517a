import logging
import signal

import numpy as np
import pytest
import soundfile

from eefstream.cli.main import run_cli
from tests.support.signals import generate_bursts


@pytest.fixture
def run_track(capfd, monkeypatch):
    """Run `eefstream track` in this process, and return its stdout and stderr."""
    logger = logging.getLogger("eefstream")
    for name in ("handlers", "propagate"):  # `main` replaces these, and the signal handlers
        monkeypatch.setattr(logger, name, getattr(logger, name))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run_track_command(*arguments, expected_status=0):
        status = run_cli(["track", *map(str, arguments)])
        captured = capfd.readouterr()
        assert status == expected_status, captured.err
        return captured

    return run_track_command


@pytest.fixture
def stereo_path(tmp_path):
    """7 s at 8 kHz, with a burst at 5 s in channel 1 only."""
    samples = np.column_stack([generate_bursts(7, [], seed=1), generate_bursts(7, [5])])
    soundfile.write(tmp_path / "stereo.wav", samples, 8000, "PCM_16")
    return tmp_path / "stereo.wav"
