import os
import signal
import subprocess

import pytest

from eefstream.sources.recordings import assign_stream_names
from tests.support.commands import (
    parse_records,
    run_command,
    run_expecting_error,
    run_for_records,
    strip_source_fields,
)
from tests.support.signals import generate_bursts


def test_a_pipe_gives_the_events_of_the_file(two_bursts):
    expected = strip_source_fields(run_for_records("track", two_bursts))
    assert [round(r["start"]) for r in expected if r["type"] == "detection"] == [5, 9]
    wav_bytes = two_bursts.read_bytes()
    assert strip_source_fields(run_for_records("track", "-", input=wav_bytes)) == expected
    raw = run_for_records("track", "-", "--format", "s16le", "--rate", 8000, input=wav_bytes[44:])
    assert strip_source_fields(raw) == expected


def test_invalid_pipe_input_is_rejected():
    assert "--format and --rate" in run_expecting_error("track", "-", input=b"12345678")
    assert "empty" in run_expecting_error("track", "-", input=b"")
    assert "s16le" in run_expecting_error(
        "track", "-", "--format", "x", "--rate", 1, input=b"12345678"
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_silent_pipe_is_stalled_and_a_signal_closes_its_event(start, tmp_path, signal_number):
    output_path = tmp_path / "records.jsonl"
    flags = "--format", "f32le", "--rate", 8000, "--to", "-", "--to", output_path
    command = start("track", "-", *flags, stdin=subprocess.PIPE)
    command.process.stdin.write(generate_bursts(5.4, [5]).astype("<f4").tobytes())
    command.process.stdin.flush()
    command.wait_for("status", state="stalled")
    assert command.wait_for_exit(signal_number) == 0
    assert command.get_records("detection")[0]["cut_short"]
    assert command.records[-1]["samples"] == 43_200
    assert parse_records(output_path.read_text()) == command.records


def test_a_closed_stdout_ends_the_run_without_an_error(start, two_bursts):
    read_fd, write_fd = os.pipe()
    command = start("track", two_bursts, "--frames", "--realtime", stdout=write_fd)
    os.close(write_fd)
    os.read(read_fd, 1)
    os.close(read_fd)
    assert (command.wait_for_exit(), command.log) == (0, "")


def test_one_failing_source_does_not_stop_the_others(two_bursts, tmp_path):
    result = run_command("track", tmp_path / "missing.wav", "--frames", two_bursts)
    assert result.returncode == 1
    assert "missing.wav" in result.stderr.decode()
    assert len(parse_records(result.stdout, "detection")) == 2


def test_a_stream_is_named_by_its_path_only_if_the_file_name_is_ambiguous():
    names = assign_stream_names(["a/x.wav", "b/x.wav", "b/y.wav"])
    assert list(names.values()) == ["a/x.wav", "b/x.wav", "y.wav"]
