import numpy as np
import pandas as pd
import pytest

from eefstream import InputError
from eefstream.formats import parquet
from tests.formats.files import SAMPLES, read_blocks, read_samples


@pytest.mark.parametrize("index_name", [None, "time"])
def test_datetime_index_gives_rate_and_start_time(tmp_path, monkeypatch, index_name):
    monkeypatch.setattr(parquet, "BLOCK_SAMPLES", 30_000)
    index = pd.date_range("2026-03-14 06:00+01:00", periods=len(SAMPLES), freq="10ms")
    frame = pd.DataFrame(SAMPLES, index.rename(index_name), ["x (g)", "y (g)"]).assign(note="ok")
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=7000)
    block = read_blocks(path)[0]
    assert (block.rate, block.epoch, block.units) == (100, 1_773_464_400, ("g", "g"))
    np.testing.assert_array_equal(read_samples(path), SAMPLES)


def test_truncated_file_is_rejected(tmp_path):
    pd.DataFrame({"x": SAMPLES[:, 0]}).to_parquet(path := tmp_path / "a.parquet")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read_samples(path, rate=1)
