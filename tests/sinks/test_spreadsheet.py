import csv

import numpy as np
import pytest

from tests.support.commands import parse_records
from tests.support.signals import generate_bursts


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def format_expected_cell(value):
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(value)


@pytest.mark.parametrize("flags", [[], ["--frames"]])
def test_rows_equal_the_json_records(run_track, two_bursts, tmp_path, flags):
    records = parse_records(run_track(two_bursts, f"--to={tmp_path}/a.csv", "--to=-", *flags).out)
    records = [record for record in records if (record["type"] == "frame") == bool(flags)]
    records = [record for record in records if record["type"] != "trend"]
    assert records
    for row, record in zip(read_rows(tmp_path / "a.csv"), records, strict=True):
        for name, value in record.items():
            assert row[name] == format_expected_cell(value)


def test_a_channel_name_is_not_written_as_a_formula(run_track, tmp_path):
    samples, path = generate_bursts(7, [5]), tmp_path / "input.csv"
    np.savetxt(path, np.c_[samples, samples], header="left,=right", delimiter=",", comments="")
    run_track(path, "--rate=8000", "--column=1", f"--to={tmp_path}/a.csv")
    rows = [row for row in read_rows(tmp_path / "a.csv") if row["type"] == "detection"]
    assert [row["channel_names"] for row in rows] == ["'=right"]


def test_frame_rows_have_the_source_channel_of_a_selected_column(run_track, stereo_path, tmp_path):
    run_track(stereo_path, "--column=1", "--frames", f"--to={tmp_path}/a.csv")
    assert {row["channel"] for row in read_rows(tmp_path / "a.csv")} == {"1"}


def test_added_fields_do_not_move_existing_columns(run_track, two_bursts, tmp_path):
    run_track(two_bursts, f"--to={tmp_path}/a.csv")
    columns = list(read_rows(tmp_path / "a.csv")[0])
    assert (columns.index("cut_short"), columns.index("bad_messages")) == (17, 27)
    assert columns.index("channel_names") > 27


def test_tsv_has_the_cells_of_csv(run_track, two_bursts, tmp_path):
    run_track(two_bursts, "--to", tmp_path / "a.csv", "--to", tmp_path / "a.tsv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert len(rows) > 4
    assert [line.split("\t") for line in (tmp_path / "a.tsv").read_text().splitlines()] == rows
