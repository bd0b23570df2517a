import numpy as np
import pytest

from eefstream import InputError
from tests.formats.files import SAMPLES, read_samples


@pytest.mark.parametrize("array", [SAMPLES, SAMPLES.T, np.asfortranarray(SAMPLES).astype(">f4")])
def test_longer_axis_is_time_in_any_memory_order(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_samples(path, rate=1), SAMPLES)


def test_pickled_array_is_rejected(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="not a readable array"):
        read_samples(path, rate=1)


@pytest.mark.parametrize("shape", [(5, 0), (0, 5), (0,)])
def test_array_without_values_is_rejected_with_its_shape(tmp_path, shape):
    np.save(path := tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(InputError, match="is empty: it has shape"):
        read_samples(path, rate=1)
