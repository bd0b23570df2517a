from pathlib import Path

import pytest

from eefstream import InputError
from eefstream.setting_groups import InputSettings
from eefstream.sources.sequence_plan import find_sequences
from tests.support.recordings import append_guano, write_recording

START_TIME = 1_773_464_400  # 2026-03-14T05:00:00Z


def group_files(paths, **settings):
    return find_sequences([str(path) for path in paths], InputSettings(**settings))


@pytest.mark.parametrize(
    ("names", "expected_counts"),
    [
        (["a_20260314_050004.wav", "a_20260314_050000.wav", "a_20260314_060000.wav"], [3]),
        (["20260314/20260314_235956.wav", "20260315/20260315_000000.wav"], [2]),
        (["north/20260314_050000.wav", "south/20260314_050004.wav"], [1, 1]),
        (["a_20260314_050000.wav", "b_20260314_050004.wav"], [1, 1]),
        (["bearing_1.wav", "bearing_2.wav"], [1, 1]),
        (["20260314_050000.wav", "20260314_050002.wav", "20260314_050006.wav"], [1, 1, 1]),
        (["20260314_050000.wav", "20260414_050000.wav"], [1, 1]),
    ],
)
def test_only_consecutive_files_of_one_recorder_are_a_sequence(tmp_path, names, expected_counts):
    sequences = group_files(write_recording(tmp_path / name, 4) for name in names)
    assert [len(sequence) for sequence in sequences] == expected_counts
    assert all(sequence == sorted(sequence) for sequence in sequences)


def test_another_rate_starts_another_stream(tmp_path):
    first = write_recording(tmp_path / "20260314_050000.wav")
    second = write_recording(tmp_path / "20260314_050002.wav", rate=4000)
    assert len(group_files([first, second])) == 2


def test_a_serial_identifies_a_recorder_and_metadata_overrides_the_name(tmp_path):
    files = ("x_20200101_000000.wav", 0, "A"), ("y.wav", 2, "B"), ("z.wav", 9, "A")
    sequences = group_files(
        append_guano(write_recording(tmp_path / name), f"2026-03-14T05:00:0{second}Z", serial)
        for name, second, serial in files
    )
    assert [[Path(file.path).name[0] for file in files] for files in sequences] == [
        ["x", "z"],
        ["y"],
    ]
    assert sequences[0][0].start_time == START_TIME


def test_numbered_files_with_metadata_are_joined_only_without_a_pause(tmp_path):
    sequences = group_files(
        append_guano(write_recording(tmp_path / f"take{second}.wav"), f"2026-03-14T05:00:0{second}")
        for second in (0, 2, 9)
    )
    assert [len(sequence) for sequence in sequences] == [2, 1]


def test_timezone_applies_to_a_name_and_start_time_moves_a_whole_sequence(tmp_path):
    paths = [write_recording(tmp_path / f"20260314_06000{second}.wav") for second in (0, 5)]
    assert group_files(paths, timezone="Europe/Berlin")[0][0].start_time == START_TIME
    (sequence,) = group_files(paths, start_time="2026-03-14T05:00:10Z")
    assert [file.start_time - START_TIME for file in sequence] == [10, 15]
    with pytest.raises(InputError, match=r"start_time must be ISO 8601.*'noon'"):
        group_files(paths, start_time="noon")
