import numpy as np
import pytest

from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from eefstream.transforms.chain import transform_items
from eefstream.transforms.registry import build_transform_factories
from tests.support.commands import run_for_records


@pytest.mark.parametrize(
    ("dtype", "missing"), [("i2", "-9999"), ("f4", "-999.9"), ("f8", "9.9e37"), ("u2", "65535")]
)
def test_missing_value_is_masked_before_scaling(dtype, missing):
    samples = np.array([[1], [float(missing)], [3]]).astype(dtype)
    samples.flags.writeable = False
    factories = build_transform_factories(InputSettings(missing=["n/a", missing, "1e99"], scale=2))
    (block,) = transform_items([Block("a", 0, 1.0, samples)], factories)
    np.testing.assert_array_equal(block.samples, [[2], [np.nan], [6]])


@pytest.mark.parametrize(
    ("sample_format", "dtype", "code"),
    [("s16le", "<i2", -1), ("S16_LE", "<i2", -32768), ("u8", "u1", 255), ("f32le", "<f4", -9999)],
)
def test_missing_value_of_raw_samples_is_the_stored_code(tmp_path, sample_format, dtype, code):
    np.array([5, code, 7, code, 9], dtype).tofile(path := tmp_path / "a.raw")
    options = ("--format", sample_format, "--rate", 1, "--missing", code, "--json")
    (row,) = run_for_records("inspect", path, *options)
    assert (row["samples"], row["lost_samples"]) == (3, 2)
