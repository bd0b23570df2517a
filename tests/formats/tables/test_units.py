import pytest

from eefstream.formats.tables.units import find_time_unit
from eefstream.quantities import SECONDS_PER_UNIT


@pytest.mark.parametrize("unit", SECONDS_PER_UNIT)
def test_header_accepts_every_unit_that_options_accept(unit):
    assert find_time_unit(f"Time ({unit})") == SECONDS_PER_UNIT[unit]


def test_denominator_is_not_a_time_unit():
    assert find_time_unit("speed m/s") is None
