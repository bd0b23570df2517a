from datetime import datetime

import numpy as np
import pytest

from eefstream import InputError
from eefstream.setting_groups import InputSettings
from eefstream.sources.sequence_plan import find_sequences
from eefstream.sources.sequence_reader import read_sequence
from tests.support.commands import parse_records, run_command, run_for_records
from tests.support.recordings import TONE_STARTS, append_guano, write_deployment, write_recording

START_TIME = 1_773_464_400  # 2026-03-14T05:00:00Z


def find_sequence(paths):
    (sequence,) = find_sequences([str(path) for path in paths], InputSettings())
    return sequence


def read_file_starts(paths):
    """Return the stream time of each file's first sample, and its clock time after START_TIME."""
    starts = {}
    for block in read_sequence(find_sequence(paths), InputSettings()):
        seconds = block.index / block.rate
        starts.setdefault(block.file, (seconds, round(block.epoch + seconds - START_TIME, 4)))
    return list(starts.values())


def write_files(directory, start_seconds, duration_seconds):
    paths = [directory / f"20260314_05{s // 60:02}{s % 60:02}.wav" for s in start_seconds]
    return [write_recording(path, duration_seconds, rate=100) for path in paths]


def test_tones_at_file_boundaries_are_found_whole_in_utc(tmp_path):
    paths = write_deployment(tmp_path)
    detections = run_for_records("track", *paths, kind="detection")
    times = [datetime.fromisoformat(d["time"]).timestamp() - START_TIME for d in detections]
    assert times == pytest.approx(TONE_STARTS, abs=0.1)
    assert [d["end"] - d["start"] for d in detections] == pytest.approx([1] * 5, abs=0.15)
    assert [d["file"] for d in detections] == [str(paths[index]) for index in (0, 0, 1, 2, 2)]
    offsets = [d["file_offset"] for d in detections]
    assert offsets == pytest.approx([start % 20 for start in TONE_STARTS], abs=0.1)


def test_metadata_and_start_time_give_detections_their_time(tmp_path):
    path = append_guano(write_recording(tmp_path / "a.wav", 12, [9]), "2026-03-14T06:00:00+01:00")
    (detection,) = run_for_records("track", path, kind="detection")
    assert detection["time"].startswith("2026-03-14T05:00:09")
    arguments = "track", "-", "--start-time", "2020-01-01T01:00", "--timezone", "UTC+01:00"
    (detection,) = run_for_records(*arguments, kind="detection", input=path.read_bytes())
    assert detection["time"].startswith("2020-01-01T00:00:09")


def test_whole_second_stamps_cause_no_gap_or_clock_step(tmp_path):
    starts = read_file_starts(write_files(tmp_path, [0, 2, 5, 7], 2.5))
    assert starts == [(0, 0), (2.5, 2.5), (5, 5), (7.5, 7.5)]


@pytest.mark.parametrize("period_seconds", [60, 600])
def test_a_duty_cycle_pause_is_a_gap(tmp_path, period_seconds):
    starts = read_file_starts(write_files(tmp_path, [0, period_seconds], 59))
    assert starts == [(0, 0), (period_seconds, period_seconds)]


@pytest.mark.parametrize("stamp_seconds", [599, 601])
def test_clock_drift_moves_the_time_without_a_gap(tmp_path, stamp_seconds):
    starts = read_file_starts(write_files(tmp_path, [0, stamp_seconds], 600))
    assert starts == [(0, 0), (600, stamp_seconds)]


def test_daily_tables_are_joined_by_their_own_timestamps(tmp_path):
    paths = [tmp_path / f"log_2026-03-{day}.csv" for day in (14, 15)]
    for day_index, path in enumerate(paths):
        first_time = START_TIME + 86_400 * day_index
        rows = [f"{first_time + 600 * row},{row % 7}.5\n" for row in range(144)]
        path.write_text("time,level\n" + "".join(rows))
    blocks = read_sequence(find_sequence(paths), InputSettings())
    block = next(block for block in blocks if block.file.path == str(paths[1]))
    assert block.index == 144
    assert block.epoch + block.index / block.rate - START_TIME == pytest.approx(86_400, abs=1e-3)


def test_a_bad_file_is_a_message_and_a_gap(tmp_path):
    paths = write_deployment(tmp_path)
    paths[1].write_bytes(b"RIFF")
    result = run_command("track", *paths)
    assert (result.returncode, paths[1].name in result.stderr.decode()) == (1, True)
    assert [(gap["start"], gap["end"]) for gap in parse_records(result.stdout, "gap")] == [(20, 40)]
    assert round(parse_records(result.stdout, "detection")[-1]["start"]) == 50


def test_a_file_that_fails_after_planning_leaves_a_gap(tmp_path, caplog):
    paths = write_files(tmp_path, [0, 10, 20], 10)
    blocks = read_sequence(find_sequence(paths), InputSettings())
    paths[1].unlink()
    assert [next(blocks).index, next(blocks).index] == [0, 2000]
    with pytest.raises(InputError, match="1 of the 3 files"):
        next(blocks)
    assert paths[1].name in caplog.text


def test_a_file_with_another_rate_than_planned_is_not_joined(tmp_path, caplog):
    paths = write_files(tmp_path, [0, 10], 10)
    blocks = read_sequence(find_sequence(paths), InputSettings())
    write_recording(paths[1], rate=200)
    with pytest.raises(InputError, match="1 of the 2 files"):
        list(blocks)
    assert "changes to 200 Hz" in caplog.text


def test_the_background_is_kept_over_a_duty_cycle_pause(tmp_path):
    first = write_recording(tmp_path / "20260314_050000.wav", 10)
    second = write_recording(tmp_path / "20260314_170000.wav", 10, [0.4])
    (detection,) = run_for_records("track", first, second, kind="detection")
    assert detection["time"].startswith("2026-03-14T17:00:00")
    assert detection["file_offset"] == pytest.approx(0.4, abs=0.05)


def test_tables_with_resent_rows_are_joined_and_their_counts_summed(tmp_path):
    for part in range(2):
        seconds = sorted([*range(100 * part, 100 * part + 100), 100 * part + 50])
        rows = "".join(f"{1773446400 + n},{np.sin(n * n)}\n" for n in seconds)
        (tmp_path / f"log_2026-03-1{4 + part}.csv").write_text(f"timestamp,x\n{rows}")
    [sequence] = find_sequences(sorted(map(str, tmp_path.iterdir())), InputSettings())
    *blocks, end = read_sequence(sequence, InputSettings())
    assert (blocks[-1].end, end.bad_messages) == (200, 2)
