import numpy as np
import pytest
import soundfile

from eefstream.cli.main import run_cli
from eefstream.errors import InputError
from eefstream.settings import Settings
from eefstream.streams import Block
from eefstream.transforms.envelope.config import parse_envelope_config
from eefstream.transforms.envelope.transform import Envelope
from tests.support.commands import read_records
from tests.support.envelopes import (
    BEARING,
    RATE,
    compute_revolutions,
    generate_bearing,
    generate_noise,
    join_samples,
    list_records,
    transform_blocks,
    transform_samples,
)


def test_envelope_of_a_modulated_carrier_is_its_amplitude_without_delay():
    t = np.arange(RATE) / RATE
    amplitude = 2 + np.sin(2 * np.pi * 70 * t)
    samples = amplitude * np.cos(2 * np.pi * 3300 * t) + 100 + 50 * np.sin(2 * np.pi * 30 * t)
    blocks = transform_samples(samples, envelope="2k-5k")
    assert (blocks[0].index, blocks[0].rate, blocks[-1].end) == (0, 2000, 2000)
    np.testing.assert_allclose(join_samples(blocks)[20:-20, 0], amplitude[::8][20:-20], atol=0.01)


@pytest.mark.parametrize("block_length", [97, 5000])
def test_any_split_gives_the_same_samples_and_records(block_length):
    samples = generate_bearing(compute_revolutions(4), 3.585)
    options = {"envelope": "auto", "bearing": BEARING, "rpm": 1800}
    whole, split = (transform_samples(samples, n, **options) for n in (len(samples), block_length))
    np.testing.assert_array_equal(join_samples(split), join_samples(whole))
    timed = [[(b.end, b.records) for b in blocks if b.records] for blocks in (whole, split)]
    assert timed[0] == timed[1] != []


@pytest.mark.parametrize(("next_index", "expected_index"), [(16_000, 2000), (8000, 1001)])
def test_gap_remains_a_gap_and_causes_no_transient(next_index, expected_index):
    carrier = 100 + np.cos(2 * np.pi * 3300 * np.arange(7999) / RATE)[:, None]
    inputs = [Block("s", 0, RATE, carrier), Block("s", next_index, RATE, carrier)]
    blocks = transform_blocks(inputs, envelope="2000-5000")
    indices = np.concatenate([np.arange(block.index, block.end) for block in blocks])
    assert indices[999:1001].tolist() == [999, expected_index]
    np.testing.assert_allclose(join_samples(blocks), 1, atol=0.01)


def test_missing_sample_affects_only_its_channel_and_its_neighbourhood():
    samples = generate_noise(2).reshape(-1, 2)
    samples[8000, 1] = np.nan
    rows, columns = np.nonzero(np.isnan(join_samples(transform_samples(samples, envelope="2k-5k"))))
    assert set(columns) == {1}
    assert rows.tolist() == list(range(981, 1021))  # the length of both filters


def test_speed_channel_is_passed_to_the_harmonics_model():
    rpm = np.linspace(1000, 2000, RATE)
    samples = np.column_stack([rpm, generate_noise(1)])
    blocks = transform_samples(samples, 999, envelope="2k-5k", model="harmonics", rpm_channel=0)
    np.testing.assert_array_equal(join_samples(blocks)[:, 0], rpm[::8])


@pytest.mark.parametrize("resonance_hz", [1400, 6000])
def test_auto_chooses_the_band_of_the_resonance(resonance_hz):
    samples = generate_bearing(compute_revolutions(3), 3.585, resonance_hz)
    low, high = transform_samples(samples, envelope="auto")[0].envelope_band
    assert low < resonance_hz < high


def test_auto_keeps_a_saved_band_and_withholds_nothing():
    config = parse_envelope_config(Settings.build_from_flat({"envelope": "auto"}))
    envelope = Envelope(config, lambda _: (500.0, 2000.0))
    blocks = envelope.process_block(Block("s", 0, RATE, generate_noise(0.1)[:, None]))
    assert blocks[0].envelope_band == (500, 2000)


@pytest.mark.parametrize("samples", [np.zeros(RATE), np.full(RATE, np.nan), np.ones(3)])
def test_degenerate_input_has_no_records(samples):
    assert (
        list_records(transform_samples(samples, envelope="auto", bearing=BEARING, rpm=1800)) == []
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"envelope": "high"}, "envelope must be auto, or LOW-HIGH"),
        ({"envelope": "2k-9k"}, "exceeds half the rate, 8000 Hz"),
        ({"bearing": BEARING, "rpm": 1800}, "add --envelope auto"),
        ({"envelope": "auto", "bearing": BEARING}, "exactly one of --rpm and --rpm-channel"),
        ({"envelope": "auto", "bearing": BEARING, "rpm": "900-5000"}, "one speed"),
        ({"envelope": "auto", "bearing": "bpfx=3", "rpm": 1800}, "bearing must be defect orders"),
        ({"envelope": "2000-2100", "bearing": BEARING, "rpm": 1800}, "wider than the highest"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        transform_samples(generate_noise(0.1), **settings)


def write_bearing(path, resonance_hz=3000, seconds=3):
    samples = generate_bearing(compute_revolutions(seconds), 3.585, resonance_hz)
    soundfile.write(path, samples, RATE, "FLOAT")
    return str(path)


def test_command_names_the_defect_which_is_also_the_strongest_line(tmp_path):
    path, target = write_bearing(tmp_path / "a.wav"), tmp_path / "a.jsonl"
    options = ["--envelope", "auto", "--bearing", BEARING, "--rpm", "1800", "--model", "tones"]
    assert run_cli(["track", path, *options, "--to", str(target)]) == 0
    final = read_records(target, "defect")[-1]
    assert (final["state"], final["defect"], final["t"]) == ("final", "BPFO", 3)
    assert final["envelope_hz"] == read_records(target, "summary")[0]["envelope_hz"]
    strongest = max(read_records(target, "line"), key=lambda line: line["amplitude"])
    assert strongest["hz"] == pytest.approx(3.585 * 30, rel=0.01)


def test_auto_takes_the_band_of_the_background_and_another_band_is_rejected(tmp_path, capfd):
    learned = write_bearing(tmp_path / "a.wav", 1400, seconds=20)
    path, background = write_bearing(tmp_path / "b.wav", 6000), str(tmp_path / "healthy.json")
    assert run_cli(["learn", learned, "--envelope", "1000-2000", "--to", background]) == 0
    command, target = ["track", path, "--background", background], tmp_path / "b.jsonl"
    assert run_cli([*command, "--envelope", "auto", "--to", str(target)]) == 0
    assert read_records(target, "summary")[0]["envelope_hz"] == [1000, 2000]
    assert run_cli([*command, "--envelope", "4000-7000"]) == 1
    assert "was learned with envelope 1000-2000" in capfd.readouterr().err
