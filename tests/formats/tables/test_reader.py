import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eefstream import InputError
from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from tests.formats.tables.exports import format_table, format_timed_rows
from tests.support.commands import run_expecting_error, run_for_records, strip_source_fields
from tests.support.signals import generate_bursts


@given(
    st.lists(st.sampled_from([*'01,;.-:"e#t \t\n\n', "2026-01-02", "1.5", "\n3,4\n"]), max_size=30)
)
def test_any_text_gives_samples_or_an_input_error(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(parts))
    try:
        is_valid = all(
            block.samples.size for block in read_file_blocks(path, "a", InputSettings(rate=1))
        )
    except InputError as error:
        is_valid = "any.csv" in str(error)
    assert is_valid


def test_backward_time_step_is_logged(read_csv, caplog):
    assert len(read_csv(format_timed_rows([*range(50), *range(30, 80)]))[0]) == 100
    assert "steps back 19 s" in caplog.text


def test_last_line_truncated_within_a_number_is_skipped(read_csv):
    text = format_table("t,a,b\n", "{t},{a:.4f},{b:.4f}\n")
    assert [len(read_csv(text[:-byte_count])[0]) for byte_count in (1, 3, 9)] == [300, 299, 299]


def test_row_without_a_time_is_logged_with_its_line_number(read_csv, caplog):
    samples, _ = read_csv(format_timed_rows(range(50)).replace("20.000", ""))
    assert np.flatnonzero(np.isnan(samples)).tolist() == [20]
    assert "line 22 has no time" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        (format_table("a,b\n", "{a},{b}\n"), "no time column.*--rate", {"rate": 100}),
        (format_table("time,a,b\n", "{ms},{a},{b}\n"), "--time-unit", {"time_unit": "ms"}),
        ("t;a\n0;1,234\n1;5,678\n", "--decimal", {"decimal": ","}),
        ("3,14\n2,71\n", "--separator", {"separator": ",", "rate": 1}),
        ("t,a\n3,1\n2,1\n1,5\n", "descending order", None),
        ("t,a\n" + "".join(f"{n},{'(3)' if n % 2 else 3}\n" for n in range(40)), r"\(3\)", None),
        ("t,a\n", "no rows", None),
        (gzip.compress(b"t,a\n0,1\n1,2\n")[:-9], "gzip data is damaged", None),
        ("1," * 100_000 + "\n", "100,001 columns", None),
        ("1" * 2**22, "line of over 1 MB", None),
    ],
    ids=range(10),
)
def test_unreadable_table_error_names_the_cause_and_remedy(read_csv, text, cause, remedy):
    with pytest.raises(InputError, match=cause):
        read_csv(text)
    assert not remedy or read_csv(text, **remedy)[0].size


def test_table_and_equal_array_give_the_same_events(tmp_path):
    samples = generate_bursts(12, [5, 9])
    np.save(tmp_path / "a.npy", samples)
    np.savetxt(tmp_path / "a.csv", np.c_[np.arange(len(samples)) / 8000, samples], delimiter=",")
    records = run_for_records("track", tmp_path / "a.csv")
    assert strip_source_fields(records) == strip_source_fields(
        run_for_records("track", tmp_path / "a.npy", "--rate", 8000)
    )
    assert records[-1]["detections"] == 2
    assert "--rate" in run_expecting_error("track", tmp_path / "a.npy")
    assert "column 1" in run_for_records("inspect", tmp_path / "a.csv", "--json")[0]["about"]
