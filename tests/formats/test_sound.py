import io
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from eefstream import InputError
from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from tests.formats.files import SAMPLES, read_samples, read_timeline, write_flac_without_length

PCM_FORMATS = ["WAV", "W64", "AIFF", "CAF", "AU"]


def encode_sound(file_format, samples=SAMPLES, rate=8000, **options):
    file = io.BytesIO()
    if file_format == "OPUS":
        file_format, options = "OGG", {"subtype": "OPUS"}
    soundfile.write(file, samples, rate, format=file_format, **options)
    return file.getvalue()


def encode_with_ffmpeg(path, codec):
    frame = av.AudioFrame.from_ndarray(SAMPLES.astype("f4").reshape(1, -1), "flt", "stereo")
    frame.sample_rate, frame.pts = 8000, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=8000)
        stream.codec_context.bit_rate = 32_000
        container.mux(stream.encode(frame) + stream.encode(None))


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        (path := tmp_path / "a.bin").write_bytes(content)
        return path

    return write_content


def test_flac_without_a_stated_length_is_read_to_the_end(tmp_path):
    write_flac_without_length(path := tmp_path / "a.flac")
    np.testing.assert_array_equal(read_samples(path), SAMPLES)


@pytest.mark.parametrize("file_format", PCM_FORMATS)
def test_every_encoding_equals_libsndfile(write_file, file_format, caplog):
    for subtype in ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"):
        for endian in ("FILE", "LITTLE"):
            if soundfile.check_format(file_format, subtype, endian):
                content = encode_sound(file_format, SAMPLES[:101], subtype=subtype, endian=endian)
                path = write_file(content)
                np.testing.assert_array_equal(read_samples(path), soundfile.read(path)[0])
    assert not caplog.text


@pytest.mark.parametrize("file_format", [*PCM_FORMATS, "FLAC", "MP3", "OGG", "OPUS"])
def test_truncated_file_gives_its_prefix_and_a_warning(write_file, file_format, caplog):
    content = encode_sound(file_format)
    expected = read_samples(write_file(content))
    assert len(expected) == len(SAMPLES)
    assert not caplog.text
    prefix = read_samples(write_file(content[: len(content) * 3 // 4]))
    assert 28_000 < len(prefix) < 38_000
    compared_count = len(prefix) - 50 if file_format == "OPUS" else len(prefix)  # resampler edge
    np.testing.assert_allclose(prefix[:compared_count], expected[:compared_count], atol=1e-6)
    assert "truncated" in caplog.text


@pytest.mark.parametrize("stated_count", [0, 1000])
@pytest.mark.parametrize("file_format", PCM_FORMATS)
def test_file_with_a_stale_header_is_read_to_the_end(write_file, file_format, stated_count, caplog):
    stale, content = encode_sound(file_format, SAMPLES[:stated_count]), encode_sound(file_format)
    path = write_file(stale + content[len(stale) :])
    np.testing.assert_array_equal(read_samples(path), SAMPLES)
    assert not caplog.text


@pytest.mark.parametrize("file_format", ["WAV", "AIFF", "CAF"])
def test_metadata_after_the_samples_is_not_decoded(tmp_path, file_format):
    with soundfile.SoundFile(path := tmp_path / "a.bin", "w", 8000, 2, format=file_format) as file:
        file.write(SAMPLES)
        file.comment = "written after the samples"
    np.testing.assert_array_equal(read_samples(path), SAMPLES)


@pytest.mark.parametrize("file_format", [*PCM_FORMATS, "FLAC"])
def test_concatenated_lossless_files_give_all_samples(write_file, file_format, caplog):
    path = write_file(encode_sound(file_format) + encode_sound(file_format, SAMPLES[::-1]))
    np.testing.assert_array_equal(read_timeline(path), np.vstack([SAMPLES, SAMPLES[::-1]]))
    assert not caplog.text


@pytest.mark.parametrize("file_format", ["MP3", "OGG", "OPUS"])
def test_concatenated_lossy_files_give_all_samples(write_file, file_format, caplog):
    timeline = read_timeline(write_file(encode_sound(file_format) + encode_sound(file_format)))
    assert 0 <= len(timeline) - 2 * len(SAMPLES) < 2500  # the second encoder delay and padding
    assert not np.isnan(timeline).any()
    assert not caplog.text


def test_id3_tag_between_mp3_files_is_not_a_gap(tmp_path, write_file, caplog):
    encode_with_ffmpeg(path := tmp_path / "a.mp3", "libmp3lame")
    timeline = read_timeline(write_file(path.read_bytes() + path.read_bytes()))
    assert len(timeline) >= 2 * len(SAMPLES)
    assert not np.isnan(timeline).any()
    assert not caplog.text


def test_vbr_mp3_without_a_xing_frame_gives_all_samples(write_file, caplog):
    samples = np.vstack([SAMPLES[:8000], np.zeros_like(SAMPLES)])
    content = encode_sound("MP3", samples, bitrate_mode="VARIABLE", compression_level=0)
    assert b"Xing" in content
    assert len(read_samples(write_file(content.replace(b"Xing", bytes(4))))) >= len(samples)
    assert not caplog.text


@pytest.mark.parametrize("fill_byte", [0, 0x55])
@pytest.mark.parametrize("file_format", ["FLAC", "OGG", "OPUS", "MP3"])
def test_damage_is_a_gap_and_later_indices_are_unchanged(
    write_file, file_format, fill_byte, caplog
):
    options = {"bitrate_mode": "CONSTANT", "compression_level": 0.5} if file_format == "MP3" else {}
    content = bytearray(encode_sound(file_format, **options))
    expected = read_timeline(write_file(content))
    middle = len(content) // 2
    content[middle : middle + 1000] = [fill_byte] * 1000
    timeline = read_timeline(write_file(content))
    assert 0 < np.isnan(timeline[:, 0]).sum() <= 17_000
    np.testing.assert_allclose(timeline[44_000:49_000], expected[44_000:49_000], atol=1e-3)
    assert "damaged" in caplog.text


def test_flac_damage_after_the_first_block_repeats_no_sample(write_file):
    samples = np.tile(SAMPLES, (8, 1))
    content = bytearray(encode_sound("FLAC", samples))
    content[len(content) * 9 // 10] ^= 0xFF
    timeline = read_timeline(path := write_file(content))
    is_decoded = ~np.isnan(timeline[:, 0])
    assert len(read_samples(path)) == is_decoded.sum() == len(samples) - 4096
    np.testing.assert_array_equal(timeline[is_decoded], samples[is_decoded])


def test_opus_keeps_the_rate_of_the_recording(write_file):
    path = write_file(encode_sound("OPUS", rate=16_000))
    assert next(read_file_blocks(path, "a", InputSettings())).rate == 16_000


@pytest.mark.parametrize("suffix", ["m4a", "aac", "mkv"])
def test_aac_is_read_from_any_container(tmp_path, suffix, caplog):
    encode_with_ffmpeg(path := tmp_path / f"a.{suffix}", "aac")
    assert 0 <= len(read_timeline(path)) - len(SAMPLES) <= 2048
    assert not caplog.text


def test_playlist_is_rejected(tmp_path):
    soundfile.write(tmp_path / "b.flac", SAMPLES, 8000)
    (path := tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile b.flac\n")
    with pytest.raises(InputError, match="not a readable sound file"):
        read_samples(path)


def test_intact_flac_does_not_import_pyav(write_file):
    script = (
        "import sys, pathlib; from eefstream.formats.sound import read_sound;"
        "list(read_sound(pathlib.Path(sys.argv[1]), 'a', None)); sys.exit('av' in sys.modules)"
    )
    command = [sys.executable, "-c", script, write_file(encode_sound("FLAC"))]
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize("file_format", ["WAV", "MP3"])
def test_change_of_rate_is_an_error_after_the_earlier_samples(write_file, file_format):
    path = write_file(encode_sound(file_format) + encode_sound(file_format, rate=16_000))
    blocks = read_file_blocks(path, "a", InputSettings())
    assert next(blocks).end >= len(SAMPLES)
    with pytest.raises(InputError, match="8000 Hz to 2 at 16000 Hz"):
        list(blocks)
