import numpy as np
import pytest

from eefstream.arrays import allocate_aligned_zeros, to_real_array, to_records
from eefstream.errors import InputError


@pytest.mark.parametrize(
    ("mask", "expected"), [([False, True], [1, np.nan]), (np.ma.nomask, [1, 2])]
)
def test_masked_values_become_nan(mask, expected):
    np.testing.assert_array_equal(to_real_array(np.ma.array([1, 2], mask=mask), "x"), expected)


@pytest.mark.parametrize("width", [1, 8, 1001])
@pytest.mark.parametrize("dtype", ["f8", "f4", [("flag", "u1"), ("values", "f4", 3)]])
def test_allocation_starts_on_a_cache_line(width, dtype):
    array = allocate_aligned_zeros(3, width, dtype=dtype)
    assert (array.dtype, array.ctypes.data % 64) == (np.dtype(dtype), 0)
    np.testing.assert_array_equal(array, np.zeros((3, width), dtype), strict=True)


def test_single_column_is_one_record():
    assert to_records([[1], [2], [3]]).tolist() == [1.0, 2.0, 3.0]


@pytest.mark.parametrize(
    ("values", "message"),
    [([1j], "complex128"), ([[1, 2], [3, np.inf]], r"x\[1, 1\] is inf"), ([], "at least 1")],
)
def test_invalid_records_are_rejected_with_their_cause(values, message):
    with pytest.raises(InputError, match=message):
        to_records(values)
