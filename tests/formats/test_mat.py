import numpy as np
import pytest
from scipy.io import savemat

from eefstream import InputError
from eefstream.formats import mat
from tests.formats.files import SAMPLES, read_blocks, read_samples


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.mat"


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
def test_first_scalar_is_neither_the_rate_nor_the_signal(path, options):
    savemat(path, {"gain": 1797.0, "x": SAMPLES.T}, **options)
    with pytest.raises(InputError, match="--rate"):
        read_samples(path)
    np.testing.assert_array_equal(read_samples(path, rate=100), SAMPLES)


def test_cwru_vectors_are_channels_that_a_name_selects(path):
    variables = {"X097_DE_time": SAMPLES[:, :1], "X097_FE_time": SAMPLES[:, 1:], "X097RPM": 1796}
    savemat(path, variables)
    (block,) = read_blocks(path, rate=12_000)
    assert block.names == ("X097_DE_time", "X097_FE_time")
    assert block.exclusions == ("X097RPM: a scalar, 1796",)
    (block,) = read_blocks(path, rate=12_000, column=["X097_FE"])
    assert block.channel_numbers == (1,)
    np.testing.assert_array_equal(block.samples, SAMPLES[:, 1:])


def test_mfpt_struct_has_the_rate_of_sr_unless_rate_is_given(path):
    savemat(path, {"bearing": {"rate": 25, "load": "270", "gs": SAMPLES[:, :1], "sr": 97_656}})
    (block,) = read_blocks(path)
    assert (block.names, block.rate) == (("bearing.gs",), 97_656)
    assert read_blocks(path, rate=10)[0].rate == 10


def test_arrays_of_different_lengths_are_separate_streams(path):
    cells = np.array([SAMPLES[:100, 0], SAMPLES[:200, 1]], dtype=object)
    savemat(path, {"runs": cells, "date": np.arange(6), "z": 1j * SAMPLES, "fs": 50})
    first, second = read_blocks(path)
    assert (first.stream, first.end) == ("a/runs(1)", 100)
    assert (second.stream, second.end) == ("a/runs(2)", 200)
    assert {"date: has only 6 values", "z: complex numbers"} < set(first.exclusions)


def test_time_vector_gives_the_rate_and_is_no_channel(path):
    savemat(path, {"t": np.arange(len(SAMPLES)) / 250, "x": SAMPLES})
    block = read_blocks(path)[0]
    assert (block.names, block.rate) == (("x(1)", "x(2)"), 250)
    np.testing.assert_array_equal(read_samples(path), SAMPLES)


def test_version_7_3_is_rejected_by_name(path):
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(512))
    with pytest.raises(InputError, match=r"version 7\.3 .* '-v7'"):
        read_samples(path, rate=1)


def test_truncated_or_oversized_file_is_rejected(path, monkeypatch):
    savemat(path, {"x": SAMPLES})
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a readable MAT file"):
        read_samples(path, rate=1)
    monkeypatch.setattr(mat, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_samples(path, rate=1)
