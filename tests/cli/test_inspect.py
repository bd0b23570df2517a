import numpy as np
import soundfile

from tests.support.commands import parse_records, run_command, run_for_records


def test_a_missing_file_and_a_valid_file_are_both_reported(tmp_path, two_bursts):
    result = run_command("inspect", tmp_path / "missing.wav", two_bursts, "--json")
    rows = parse_records(result.stdout)
    assert [(row["stream"], row["samples"]) for row in rows] == [("bursts.wav", 96_000)]
    assert (result.returncode, b"missing.wav: No such file" in result.stderr) == (1, True)


def test_a_selected_column_keeps_its_number(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile([0.25, 0.5], (100, 1)), 8000)
    (row,) = run_for_records("inspect", tmp_path / "a.wav", "--column", 1, "--json")
    assert (row["channel"], row["max"]) == (1, 0.5)
