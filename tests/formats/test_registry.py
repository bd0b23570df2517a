import numpy as np
import pytest
import soundfile

from eefstream import InputError
from eefstream.formats import registry
from eefstream.formats.registry import (
    FILE_FORMATS,
    FileFormat,
    check_file_options,
    is_recording,
    read_file_blocks,
)
from eefstream.registry import Registry
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from tests.formats.files import SAMPLES, read_samples
from tests.support.commands import run_for_records


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", SAMPLES, 8000)
    soundfile.write("a.flac", SAMPLES, 8000)
    np.save("a.npy", SAMPLES)
    np.savetxt("a.csv", SAMPLES[:500], delimiter=",", header="x,y", comments="")
    return tmp_path


def read_ramp(path, name, settings):
    yield Block(name, 0, 10.0, np.arange(6.0).reshape(3, 2))


def test_registered_format_is_detected_and_gets_channel_selection(tmp_path, monkeypatch):
    entries = {name: FILE_FORMATS.load_entry(name) for name in FILE_FORMATS}
    monkeypatch.setattr(registry, "FILE_FORMATS", Registry("file format", entries))
    ramp_format = FileFormat(f"{__name__}:read_ramp", b"RAMP", (".ramp",))
    registry.FILE_FORMATS.register_entry("ramp", ramp_format)
    (path := tmp_path / "a.ramp").write_bytes(b"RAMP")
    assert is_recording(path)
    assert read_samples(path, column=["1"]).tolist() == [[1], [3], [5]]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.npy"])
def test_signature_takes_precedence_over_suffix(input_directory, name):
    path = (input_directory / name).rename("renamed.csv")
    np.testing.assert_array_equal(read_samples(path, rate=8000), SAMPLES)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.npy", "a.csv"])
def test_selected_channel_keeps_its_source_number(input_directory, name):
    settings = InputSettings(rate=8000, column=["1"])
    block = next(read_file_blocks(input_directory / name, "a", settings))
    assert block.channel_numbers == (1,)


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["a.wav"], {"rate": 100.0}, r"--rate 100 cannot be applied to a.wav \(WAV, 8000 Hz\)"),
        (["a.wav", "a.flac"], {"rate": 100.0}, "--rate 100 .* other files"),
        (["a.wav"], {"format": "u8"}, "--format u8"),
        (["a.flac"], {"channels": 1}, "--channels 1"),
        (["a.npy"], {"rate": 100.0, "time_unit": "ms"}, "^--time-unit ms cannot"),
        (["a.csv"], {"field": ["x"]}, "--field x"),
    ],
)
def test_flag_that_no_file_uses_is_rejected_by_name(input_directory, sources, options, message):
    with pytest.raises(InputError, match=message):
        check_file_options(sources, InputSettings(**options), flag_names=options)


@pytest.mark.parametrize(
    ("other_sources", "flag_names"),
    [(["a.csv"], ["rate"]), (["-"], ["rate"]), ([], [])],
    ids=["table", "pipe", "config key"],
)
def test_rate_for_another_source_is_logged_once(input_directory, other_sources, flag_names, caplog):
    settings = InputSettings(rate=100.0)
    check_file_options(["a.wav", *other_sources], settings, flag_names)
    for _ in range(2):
        assert next(read_file_blocks(input_directory / "a.wav", "a", settings)).rate == 8000
    assert caplog.messages == ["--rate 100: not applied to WAV input"]


def test_options_that_match_the_header_are_accepted(input_directory, caplog):
    options = {"rate": 8000.0, "channels": 2, "column": ["0"]}
    check_file_options(["a.wav"], InputSettings(**options), flag_names=options)
    assert read_samples(input_directory / "a.wav", **options).shape == (len(SAMPLES), 1)
    assert not caplog.text


def test_run_with_a_wav_and_a_table_applies_rate_only_to_the_table(input_directory):
    records = run_for_records("inspect", "a.wav", "a.csv", "--rate", 100, "--json")
    assert {record["stream"]: record["rate"] for record in records} == {"a.wav": 8000, "a.csv": 100}


def test_batch_reads_table_containers_but_not_their_auxiliary_files(tmp_path):
    recordings = ["a.CSV.gz", "a.mat", "a.parquet", "a.tdms", "a.xlsx"]
    for name in [*recordings, "a.tar.gz", "a.tdms_index", "~$a.xlsx", "a.docx"]:
        (tmp_path / name).write_bytes(b"PK\x03\x04")
    assert sorted(path.name for path in tmp_path.iterdir() if is_recording(path)) == recordings
