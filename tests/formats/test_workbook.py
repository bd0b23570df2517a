from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from eefstream import InputError
from eefstream.formats import workbook
from tests.formats.files import SAMPLES, read_blocks, read_samples

# The first time is midnight, which calamine returns as a date.
ROWS = [
    ["Pump 3"],
    [],
    ["Time", "flow (l/s)", "p (bar)"],
    *(
        [datetime(2026, 3, 14) + timedelta(seconds=row / 2), *values]
        for row, values in enumerate(SAMPLES[:200].tolist())
    ),
]


def write_workbook(directory, **rows_by_sheet):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in rows_by_sheet.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(directory / "a.xlsx")
    return directory / "a.xlsx"


def test_data_sheet_is_read_and_a_sheet_of_notes_is_listed_as_excluded(tmp_path):
    path = write_workbook(tmp_path, notes=[["serial", 12], ["gain", 3]], data=ROWS)
    block = read_blocks(path)[0]
    assert (block.stream, block.rate, block.epoch) == ("a", 2, 1_773_446_400)
    assert block.units == ("l/s", "bar")
    assert "sheet notes: has only 2 rows" in block.exclusions
    np.testing.assert_allclose(read_samples(path), SAMPLES[:200], rtol=1e-14)


def test_each_data_sheet_is_a_stream_and_a_text_sheet_is_skipped(tmp_path, caplog):
    path = write_workbook(tmp_path, log=[["started"]] * 50, north=ROWS, south=ROWS)
    assert {block.stream for block in read_blocks(path)} == {"a/north", "a/south"}
    assert "sheet 'log' is skipped" in caplog.text


def test_oversized_workbook_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNCOMPRESSED_BYTES", 1000)
    with pytest.raises(InputError, match="limit for a workbook is 1,000"):
        read_samples(write_workbook(tmp_path, data=ROWS))
