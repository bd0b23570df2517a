import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from eefstream import InputError
from tests.formats.files import SAMPLES, read_samples
from tests.support.signals import DATA


@pytest.mark.parametrize("size", [0, 4000, 0x7FFFF000, 0xFFFFFFFF])
def test_wav_with_a_stale_data_size_is_read_to_the_end(tmp_path, size, caplog):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, 8000)
    content = bytearray(path.read_bytes())
    content[4:8] = min(size + 36, 0xFFFFFFFF).to_bytes(4, "little")
    content[40:44] = size.to_bytes(4, "little")
    path.write_bytes(content)
    np.testing.assert_array_equal(read_samples(path), SAMPLES)
    assert not caplog.text


def test_trailing_chunk_is_not_decoded_as_samples(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, 8000)
    path.write_bytes(path.read_bytes() + b"LIST\x08\0\0\0INFOtext")
    np.testing.assert_array_equal(read_samples(path, column=["1"]), SAMPLES[:, 1:])


ERROR_BY_NAME_PART = {"empty_2c": "empty", "no-data": "truncated", "incomplete": "truncated"}
ERROR_BY_NAME_PART |= dict.fromkeys(("36bit", "45bit", "53bit"), "unimplemented format")


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("path", sorted(DATA.glob("formats/wav/*")), ids=lambda path: path.stem)
def test_real_wav_files_agree_with_scipy(path):
    if cause := next(
        (cause for part, cause in ERROR_BY_NAME_PART.items() if part in path.name), None
    ):
        with pytest.raises(InputError, match=cause):
            read_samples(path)
        return
    is_unsupported_by_scipy = "ulaw" in path.name or "inconsistent" in path.name
    codes = soundfile.read(path)[0] if is_unsupported_by_scipy else wavfile.read(path)[1]
    full_scale = 1 if codes.dtype.kind == "f" else 2.0 ** (8 * codes.itemsize - 1)
    expected = codes / full_scale - (codes.dtype.kind == "u")
    np.testing.assert_array_equal(read_samples(path), expected.reshape(len(codes), -1))
