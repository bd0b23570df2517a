import numpy as np
import pytest

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from tests.formats.tables.exports import EXPORTS, SAMPLES, START, format_dated_rows, to_unix_time
from tests.support.signals import get_recording_path


@pytest.mark.parametrize("export", EXPORTS)
def test_export_gives_its_signals_and_rate(read_csv, export):
    samples, first_block = read_csv(EXPORTS[export])
    np.testing.assert_array_equal(samples, SAMPLES)
    assert first_block.rate == 100
    assert [name[0].lower() for name in first_block.names] in (["a", "b"], [])
    assert first_block.epoch in (None, pytest.approx(START.timestamp(), abs=1e-3, rel=0))


@pytest.mark.parametrize(
    ("name", "shape", "rate"),
    [
        ("formats/text/keysight_scope_0.csv", (2000, 2), 1e9),
        ("formats/text/labview_long_single_header_multi_ch.lvm", (16384, 3), 1023.54),
        ("formats/text/labview_short.lvm", (10, 2), 25600),
        ("formats/text/labview_with_comments.lvm", (9, 3), 1),
        ("formats/text/rigol_DS1052E.csv", (8192, 2), 5e8),
        ("formats/text/rigol_DS1054Z-A.csv", (1200, 4), 2e9),
        ("formats/text/rigol_DS1102E-B.csv", (600, 1), 5e7),
        ("formats/text/rohde_rtp_02.Wfm.csv", (4000, 2), 0),
        ("slow/pump_valve_fault.csv", (1147, 10), 1146 / 1199),
        ("slow/machine_temperature_system_failure.csv", (22695, 1), 1 / 300),
    ],
)
def test_real_table_has_the_expected_shape_and_rate(name, shape, rate):
    blocks = list(
        read_file_blocks(get_recording_path(name), "a", InputSettings(), needs_rate=False)
    )
    samples = np.concatenate([block.samples for block in blocks])
    assert samples[np.isfinite(samples).any(axis=1)].shape == shape  # a short gap is rows of NaN
    assert blocks[0].rate == pytest.approx(rate, rel=1e-3)
    assert blocks[-1].end == shape[0] or "comments" in name


@pytest.mark.parametrize(
    ("header", "row_template", "names", "units"),
    [
        ("time,device,a,b,status\n", "{d},Pump 3 inlet,{a},{b},ok\n", ("a", "b"), ()),
        (";SampleRate, 1,Hz\n;Headers, time,Ax,Ay\n", "{n},{a},{b}\n", ("Ax", "Ay"), ()),
        (
            '"TOA5","Site","CR1000","1","OS","CPU:p","1","Table"\n"TIMESTAMP","RECORD","T","P"\n'
            '"TS","RN","Deg C","hPa"\n"","","Avg","Avg"\n',
            '"{d}",{n},{a},{b}\n',
            ("T", "P"),
            ("Deg C", "hPa"),
        ),
        (
            '"Plot Title: x"\n"#","Date Time, GMT-06:00","Temp, °C","RH, %","End Of File"\n',
            "{n},{d:%m/%d/%y %I:%M:%S %p},{a},{b},\n",
            ("Temp, °C", "RH, %"),
            ("°C", "%"),
        ),
        ("Time,a,b\n", "{d},{a} °C,{b}%\n", ("a", "b"), ("°C", "%")),
    ],
    ids=["text with spaces", "comment label", "TOA5", "HOBO", "unit suffix"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_names_and_units_belong_to_their_columns(
    read_csv, header, row_template, names, units, encoding
):
    samples, block = read_csv(format_dated_rows(header, row_template).encode(encoding))
    np.testing.assert_array_equal(samples, SAMPLES)
    assert (block.names, block.units) == (names, units)


def test_header_states_the_start_time_and_the_epoch_period(read_csv):
    header = "Start Time 21:35:00,\nStart Date 3/14/2026,\nEpoch Period (hh:mm:ss) 00:00:05,\n--,\n"
    samples, block = read_csv(format_dated_rows(header, "{a},{b}\n"))
    np.testing.assert_array_equal(samples, SAMPLES)
    assert (block.rate, block.epoch) == (0.2, to_unix_time("2026-03-14T21:35Z"))
