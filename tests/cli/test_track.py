import csv
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support.commands import (
    EEFSTREAM,
    parse_records,
    run_command,
    run_expecting_error,
    run_for_records,
)
from tests.support.signals import (
    KAY_AR4,
    build_resonant_filter,
    generate_ar_process,
    generate_bursts,
    generate_white_noise,
)


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "kay.wav", generate_ar_process(KAY_AR4, 40_000) / 200, 8000)
    return tmp_path / "kay.wav"


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_each_sound_format_is_tracked(tmp_path, suffix):
    path = tmp_path / f"tone.{suffix}"
    soundfile.write(
        path, generate_ar_process(build_resonant_filter((0.99, 0.1)), 32_000) / 50, 16_000
    )
    records = run_for_records("track", path, "--frames", "--max-order", 16)
    frames = [record for record in records if record["type"] == "frame"]
    assert all(min(abs(np.array(frame["peaks_hz"]) - 1600)) < 40 for frame in frames[5:-5])
    assert records[-1]["type"] == "summary"
    assert (records[-1]["samples"], records[-1]["frames"]) == (32_000, len(frames))
    assert {(record["stream"], record["v"]) for record in records} == {(path.name, 1)}


def test_window_hop_and_duration_take_times(wav):
    flags = "--window", "250ms", "--hop", "0.5s", "--duration", "2", "--frames"
    frames = run_for_records("track", wav, *flags, kind="frame")
    assert [frame["t"] for frame in frames] == [0.25, 0.75, 1.25, 1.75]
    assert {frame["order"] for frame in frames} == {4}


def test_bad_files_are_named_in_one_line(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "broken.wav").write_bytes(b"RIFF\0\1\2\3junkjunk")
    soundfile.write(tmp_path / "silent.wav", np.zeros(0), 8000)
    causes = {
        "missing.wav": "No such file",
        "empty.wav": "is empty",
        "broken.wav": "not a readable sound file",
        "silent.wav": "no samples",
    }
    for name, cause in causes.items():
        line = run_expecting_error("track", tmp_path / name)
        assert name in line
        assert cause in line


def test_a_selected_column_keeps_its_number_in_records_and_raven_tables(tmp_path):
    path, table = tmp_path / "stereo.wav", tmp_path / "selections.txt"
    samples = np.column_stack([generate_bursts(8, [3]), generate_bursts(8, [5], seed=1)])
    soundfile.write(path, samples, 8000)
    targets = "--to", "-", "--to", f"raven:{table}"
    records = run_for_records("track", path, "--column", 1, "--frames", *targets)
    (detection,) = (record for record in records if record["type"] == "detection")
    assert (detection["channels"], round(detection["start"])) == ([1], 5)
    channels = {(record["type"], record["channel"]) for record in records if "channel" in record}
    assert channels == {
        ("frame", 1),
        ("status", 1),
        ("order_change", 1),
        ("alarm", 1),
        ("trend", 1),
    }
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    assert [row["Channel"] for row in rows] == ["2"]  # Raven counts from 1


def test_a_selected_column_keeps_its_name(tmp_path):
    samples = np.column_stack([generate_bursts(6, []), generate_bursts(6, [4], seed=1)])
    np.savetxt(tmp_path / "a.csv", samples, "%.6f", ",", header="flow,pressure", comments="")
    flags = "--rate", 8000, "--column", "pressure"
    (detection,) = run_for_records("track", tmp_path / "a.csv", *flags, kind="detection")
    assert (detection["channels"], detection["channel_names"]) == ([1], ["pressure"])


def test_a_band_limits_tones_without_a_detector(tmp_path):
    t = np.arange(24_000) / 8000
    samples = np.sin(2 * np.pi * 300 * t) + np.sin(2 * np.pi * 1000 * t)
    soundfile.write(tmp_path / "a.wav", samples / 4 + generate_white_noise(len(t)) / 50, 8000)
    flags = "--model", "tones", "--band", "200-400", "--no-detect"
    lines = run_for_records("track", tmp_path / "a.wav", *flags, kind="line")
    assert {round(line["hz"]) for line in lines} == {300}


def test_a_bad_file_does_not_stop_the_others(wav, tmp_path):
    result = run_command("track", tmp_path / "missing.wav", wav)
    assert result.returncode == 1
    assert [summary["samples"] for summary in parse_records(result.stdout, "summary")] == [40_000]


def test_results_replace_nothing_unless_asked(wav, tmp_path):
    target = tmp_path / "out.jsonl"
    assert run_for_records("track", wav, "--to", target) == []
    expected = target.read_bytes()
    assert "--overwrite" in run_expecting_error("track", wav, "--to", target)
    assert "missing.wav" in run_expecting_error(
        "track", tmp_path / "missing.wav", "--to", target, "--overwrite"
    )
    assert target.read_bytes() == expected
    run_for_records("track", wav, "--to", target, "--overwrite")
    assert target.read_bytes() == expected


def test_a_closed_pipe_ends_the_run_quietly(wav):
    command = [*EEFSTREAM, "track", wav, "--frames", "--hop", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.skipif(not hasattr(os, "wait4"), reason="needs wait4 to read a child's peak memory")
def test_memory_does_not_grow_with_the_length_of_a_file(tmp_path):
    one_minute = generate_ar_process(KAY_AR4, 480_000) / 200

    def measure_peak_memory(minutes):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1) as file:
            for _ in range(minutes):
                file.write(one_minute)
        # A child inherits its parent's peak RSS, so it is spawned from a small process.
        script = "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        command = [sys.executable, "-c", script, *EEFSTREAM, "track", tmp_path / "long.wav"]
        return int(subprocess.check_output(command).split()[-1])

    measure_peak_memory(1)
    assert measure_peak_memory(100) < 1.1 * measure_peak_memory(10)


def test_the_library_imports_no_event_loop_or_terminal():
    script = "import sys, eefstream; eefstream.Tracker(8000).push([0] * 2000); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"asyncio", "rich", "soundfile", "scipy.signal"} & set(loaded)
