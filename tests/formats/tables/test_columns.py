import numpy as np
import pytest

from eefstream import InputError
from tests.formats.tables.exports import EXPORTS, SAMPLES


def test_columns_are_selected_by_name_or_number(read_csv):
    for selectors in (["b"], ["B"], ["1"]):
        np.testing.assert_array_equal(
            read_csv(EXPORTS["phone"], column=selectors)[0], SAMPLES[:, 1:]
        )
    assert read_csv(EXPORTS["quoted"], column=["b", "a, g"])[1].names == ("b", "a, g")


def test_selected_columns_keep_their_numbers_and_names(read_csv):
    _, block = read_csv(EXPORTS["pandas"], column=["b", "a"])
    assert (block.channel_numbers, block.names) == ((1, 0), ("b", "a"))


def test_excluded_column_is_selected_by_name_and_numbered_after_the_signals(read_csv):
    _, block = read_csv(EXPORTS["plain"], column=["time"])
    assert (block.channel_numbers, block.names) == ((2,), ("time",))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"time_column": "0"}, "time_column .* '0'"), ({"time_unit": "x"}, "time_unit .* 'x'")],
)
def test_invalid_time_option_is_rejected_by_name(read_csv, options, message):
    with pytest.raises(InputError, match=message):
        read_csv(EXPORTS["plain"], **options)


def test_rising_thermocouples_are_signals_and_exclusions_have_reasons(read_csv):
    rows = (f"{n},{20 + n / 2},{20 + n / 3},{n + 1},ok,{a}\n" for n, a in enumerate(SAMPLES[:, 0]))
    _, block = read_csv("time,T1,T2,seq,status,Pressure\n" + "".join(rows))
    assert block.names == ("T1", "T2", "Pressure")
    assert block.exclusions == ("time: the time column", "seq: a row counter", "status: text")
