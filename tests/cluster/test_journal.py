"""data/state_v1 is the state that the first release left after running ARGUMENTS.

Its archive had a.wav, whose result is a.done, and an empty b.wav, which failed.
"""

import hashlib
import shutil
from pathlib import Path

import pytest
import soundfile

from eefstream.cluster.journal import Journal
from eefstream.cluster.results import is_valid_result
from eefstream.settings import Settings
from tests.support.commands import parse_records, run_command, run_expecting_error
from tests.support.signals import generate_bursts

SAMPLE_DIRECTORY = Path(__file__).parent / "data" / "state_v1"
ARGUMENTS = "batch archive --config batch.toml --to events.jsonl --duration 7.5 --workers 1".split()


@pytest.fixture
def interrupted_run(tmp_path):
    archive, state = tmp_path / "archive", tmp_path / "events.jsonl.state"
    archive.mkdir()
    state.mkdir()
    # Tracking a.wav again would fail, so its records can only come from the stored result.
    (archive / "a.wav").write_text("not audio")
    soundfile.write(archive / "b.wav", generate_bursts(3, []), 8000)
    for name in ("batch.toml", "events.jsonl"):
        shutil.copy(SAMPLE_DIRECTORY / name, tmp_path)
    shutil.copy(SAMPLE_DIRECTORY / "run.json", state)
    # An entry is named after the absolute path, so version 1's formula is repeated here.
    path = (archive / "a.wav").resolve()
    key = (str(path), path.stat().st_size, path.stat().st_mtime_ns), "a.wav"
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    shutil.copy(SAMPLE_DIRECTORY / "a.done", state / f"{digest}.done")
    return tmp_path


def test_version_1_state_resumes(interrupted_run):
    result = run_command(*ARGUMENTS, cwd=interrupted_run)
    assert result.returncode == 0, result.stderr.decode()
    records = parse_records((interrupted_run / "events.jsonl").read_text())
    expected = parse_records((SAMPLE_DIRECTORY / "events.jsonl").read_text())
    assert records[: len(expected)] == expected
    assert (records[-1]["stream"], records[-1]["samples"]) == ("b.wav", 24_000)
    assert not (interrupted_run / "events.jsonl.state").exists()


def test_version_1_state_is_refused_if_a_newer_setting_is_not_at_its_default(interrupted_run):
    line = run_expecting_error(*ARGUMENTS, "--transform", "channels:0", cwd=interrupted_run)
    assert "other settings" in line


def test_a_file_with_a_damaged_entry_is_tracked_again(interrupted_run):
    (entry_path,) = (interrupted_run / "events.jsonl.state").glob("*.done")
    entry_path.write_bytes(b"")
    result = run_command(*ARGUMENTS, cwd=interrupted_run)
    assert b"a.wav: its saved result is damaged" in result.stderr
    assert b"a.wav is not a readable" in result.stderr  # only tracking reads it
    assert parse_records((interrupted_run / "events.jsonl").read_text())[-1]["stream"] == "b.wav"


def test_every_truncation_of_a_result_is_invalid():
    encoded = (SAMPLE_DIRECTORY / "a.done").read_bytes()
    assert is_valid_result(encoded)
    for length in range(len(encoded)):
        assert not is_valid_result(encoded[:length])
        assert not is_valid_result(encoded[:length].ljust(len(encoded), b"\0"))


@pytest.mark.parametrize("content", [b"", b"\0\0\0", b'{"version":1,"set'])
def test_a_truncated_manifest_starts_a_new_run(tmp_path, content):
    (tmp_path / "run.json").write_bytes(content)
    with Journal(tmp_path, Settings()).start_run():
        assert Journal(tmp_path, Settings()).owns_targets


def test_a_second_run_on_one_state_directory_is_refused(tmp_path):
    with Journal(tmp_path, Settings()).start_run():
        with pytest.raises(BlockingIOError), Journal(tmp_path, Settings()).start_run():
            pass
        assert (tmp_path / "run.json").exists()
