import soundfile

from eefstream.cluster.archive import find_recordings
from tests.support.commands import run_expecting_error, run_for_records
from tests.support.signals import generate_bursts


def test_a_directory_expands_to_sorted_recordings_without_outputs(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/a.wav", "b.csv", "events.csv", ".hidden.wav", "notes.md"):
        (tmp_path / name).touch()
    recordings = find_recordings([str(tmp_path)], lambda path: path.name == "events.csv")
    assert recordings == [str(tmp_path / "b.csv"), str(tmp_path / "sub/a.wav")]


def test_a_recording_in_the_directory_is_refused_as_a_target(tmp_path):
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text("time,value\n0,1\n1,2\n")
    line = run_expecting_error("batch", tmp_path, "--to", tmp_path / "one.csv", "--overwrite")
    assert "one.csv is an input" in line
    assert (tmp_path / "one.csv").read_text() == "time,value\n0,1\n1,2\n"


def test_a_batch_tracks_the_recordings_beside_its_earlier_clips_and_table(tmp_path):
    (directory := tmp_path / "recordings").mkdir()
    soundfile.write(directory / "a.wav", generate_bursts(7, [5]), 8000)
    targets = f"--to=clips:{directory}", f"--to={directory}/events.csv", "--to=-", "--overwrite"
    expected = run_for_records("track", directory / "a.wav", *targets)
    assert len(list(directory.glob("*.wav"))) == 2
    assert run_for_records("batch", directory, *targets) == expected
