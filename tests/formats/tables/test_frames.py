from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eefstream.formats.tables.frames import read_frames, read_rows
from eefstream.setting_groups import InputSettings
from tests.formats.tables.exports import SAMPLES, format_dated_rows, to_unix_time

TIMES = [datetime(2026, 3, 14) + timedelta(minutes=n) for n in range(len(SAMPLES))]


def test_zone_aware_frames_keep_their_times():
    frame = pd.DataFrame({"when": pd.DatetimeIndex(TIMES, tz="Asia/Tokyo"), "a": SAMPLES[:, 0]})
    blocks = list(read_frames([frame[:100], frame[100:]], Path("a"), "a", InputSettings()))
    np.testing.assert_array_equal(np.vstack([block.samples for block in blocks]), SAMPLES[:, :1])
    assert blocks[0].epoch == to_unix_time("2026-03-14T00:00+09:00")


def test_sheet_rows_are_read_below_a_title_and_units():
    rows = [["Run 7", None, None], ["Date", "Time", "a"], ["", "", "bar"]]
    rows += [[time.date(), time.time(), a] for time, a in zip(TIMES, SAMPLES[:, 0], strict=True)]
    blocks = list(read_rows(rows, Path("a"), "a", InputSettings()))
    np.testing.assert_array_equal(np.vstack([block.samples for block in blocks]), SAMPLES[:, :1])
    assert (blocks[0].names, blocks[0].units) == (("a",), ("bar",))
    assert blocks[0].epoch == to_unix_time("2026-03-14T00:00Z")


@pytest.mark.parametrize(("cell", "marker"), [("-9999.0", "-9999"), ("E 17", "E 17")])
def test_missing_marker_is_a_gap_without_a_warning(read_csv, caplog, cell, marker):
    text = format_dated_rows("time,a,b\n", "{d},{a},{b}\n").replace(
        f",{SAMPLES[9, 1]}\n", f",{cell}\n"
    )
    samples, _ = read_csv(text, missing=[marker])
    assert (np.argwhere(np.isnan(samples)).tolist(), caplog.text) == ([[9, 1]], "")
