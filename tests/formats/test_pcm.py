import pytest

from eefstream.formats.pcm import SAMPLE_FORMATS, decode_samples, get_sample_format


@pytest.mark.parametrize(
    ("name", "expected"), [("S16_LE", "s16le"), ("S24_3LE", "s24le"), ("FLOAT_LE", "f32le")]
)
def test_arecord_names_map_to_ffmpeg_names(name, expected):
    assert get_sample_format(name).name == expected


def test_big_endian_24_bit_samples_are_scaled_to_full_scale():
    samples = decode_samples(b"\x80\0\0\x40\0\0", SAMPLE_FORMATS["s24be"], 2)
    assert samples.tolist() == [[-1.0, 0.5]]
