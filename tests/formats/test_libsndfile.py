"""Contract tests of the soundfile behaviour that the adapter relies on."""

import numpy as np
import pytest
import soundfile

from eefstream.formats.libsndfile import SoundDecoder, decode_companded
from tests.formats.files import SAMPLES, write_flac_without_length


def test_soundfile_read_seeks_only_if_seekable_is_true(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", SAMPLES, 8000)
    with soundfile.SoundFile(path) as file:
        seek_calls = []
        file.seekable = lambda: False
        file.seek = lambda *arguments: seek_calls.append(arguments)
        samples = np.concatenate([file.read(100), file.read(100)])
    assert not seek_calls
    np.testing.assert_array_equal(samples, SAMPLES[:200])


def test_decoder_reads_a_file_of_unknown_length(tmp_path):
    write_flac_without_length(path := tmp_path / "a.flac")
    with path.open("rb") as file, SoundDecoder(file.fileno()) as decoder:
        assert (decoder.rate, decoder.length) == (8000, None)
        samples = np.concatenate(list(decoder.read_samples(block_samples=4096)))
    np.testing.assert_array_equal(samples, SAMPLES)


def test_decoder_leaves_the_descriptor_open(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", SAMPLES, 8000)
    with path.open("rb") as file:
        with SoundDecoder(file.fileno()) as decoder:
            assert decoder.length == len(SAMPLES)
            samples = np.concatenate(list(decoder.read_samples(block_samples=4096)))
        file.seek(0)
        assert file.read(4) == b"fLaC"
    np.testing.assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize(
    ("subtype", "codes", "peak"), [("ULAW", b"\x80\x00", 32124), ("ALAW", b"\xaa\x2a", 32256)]
)
def test_extreme_g711_codes_decode_to_the_peak_values(subtype, codes, peak):
    assert (decode_companded(codes, subtype) * 32768).tolist() == [peak, -peak]
