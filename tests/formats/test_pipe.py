import io
import os
import struct
import threading

import numpy as np
import pytest
import soundfile

from eefstream.formats.pipe import read_pipe
from eefstream.setting_groups import InputSettings
from tests.formats.files import SAMPLES, read_samples
from tests.support.signals import generate_white_noise


def encode_wav(samples, subtype="PCM_16", rate=8000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, **{"format": "WAV"} | options)
    return file.getvalue()


class ShortReadPipe(io.BytesIO):
    def read1(self, size):
        return super().read1(min(size, 7))


def read_piped_samples(content, **settings):
    blocks = read_pipe(ShortReadPipe(content), "stdin", InputSettings(**settings))
    return np.concatenate([block.samples for block in blocks])


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
@pytest.mark.parametrize(
    "options", [{}, {"format": "WAVEX"}, {"format": "RF64"}, {"endian": "BIG"}]
)
def test_wav_on_a_pipe_equals_libsndfile_on_a_file(subtype, options):
    content = encode_wav(generate_white_noise((101, 3)) / 5, subtype, **options)
    np.testing.assert_array_equal(
        read_piped_samples(content), soundfile.read(io.BytesIO(content))[0]
    )


@pytest.mark.parametrize("length", [0, 40, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_wav_with_an_incorrect_data_size_is_read_to_the_end(length):
    content = bytearray(encode_wav(generate_white_noise(500) / 5))
    struct.pack_into("<I", content, 4, min(length + 36, 0xFFFFFFFF))
    struct.pack_into("<I", content, 40, length)
    assert len(read_piped_samples(bytes(content))) == 500


@pytest.mark.parametrize("sample_count", [500, 501])
def test_trailing_chunk_is_not_decoded_as_samples(sample_count):
    content = bytearray(
        encode_wav(generate_white_noise(sample_count) / 5, "PCM_U8") + b"abcd\x04\0\0\0loud"
    )
    struct.pack_into("<I", content, 4, len(content) - 8)
    assert len(read_piped_samples(bytes(content))) == sample_count


def test_wav_header_takes_precedence_over_rate_with_a_warning(caplog):
    pipe = io.BytesIO(encode_wav(SAMPLES))
    assert next(read_pipe(pipe, "stdin", InputSettings(rate=100))).rate == 8000
    assert caplog.messages == ["--rate 100: not applied to WAV input"]


def test_raw_file_is_decoded_with_format_and_channels(tmp_path, caplog):
    SAMPLES.astype("<f4").tofile(path := tmp_path / "a.npy")
    np.testing.assert_array_equal(read_samples(path, rate=1, format="f32le", channels=2), SAMPLES)
    assert not caplog.text


@pytest.mark.parametrize("has_size", [True, False])
@pytest.mark.parametrize("trailer", [b"", b"LIST\x04\0\0\0INFO"], ids=["no trailer", "trailer"])
def test_concatenated_wavs_give_all_samples(has_size, trailer):
    content = bytearray(encode_wav(SAMPLES[:100]))
    if has_size:
        content += trailer
    else:
        struct.pack_into("<I", content, 40, 0xFFFFFFFF)
    np.testing.assert_array_equal(
        read_piped_samples(bytes(content + content)), np.tile(SAMPLES[:100], (2, 1))
    )


def test_non_blocking_pipe_is_read_past_a_pause():
    content = encode_wav(SAMPLES[:200])
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(read_descriptor, False)
    os.write(write_descriptor, content[:444])

    def write_remainder():
        os.write(write_descriptor, content[444:])
        os.close(write_descriptor)

    with open(read_descriptor, "rb") as file:
        blocks = read_pipe(file, "stdin", InputSettings())
        assert next(blocks).end == 100
        threading.Timer(0.05, write_remainder).start()
        assert [block.end for block in blocks] == [200]
