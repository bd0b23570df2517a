import numpy as np
import pytest
import soundfile

from eefstream import InputError
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from eefstream.transforms.chain import transform_items
from eefstream.transforms.registry import build_transform_factories, validate_transforms
from tests.support.commands import run_command, run_for_records
from tests.support.signals import generate_white_noise


def calibrate_block(units=(), rpm_channel=None, **options):
    block = Block("a", 0, 1.0, np.ones((1, 3), "i2"), names=("x", "y", "speed"), units=units)
    factories = build_transform_factories(InputSettings(**options), rpm_channel=rpm_channel)
    (result,) = transform_items([block], factories)
    return result.samples[0].tolist(), result.units


def test_sensitivity_of_minus_160_db_is_a_full_scale_of_1e8_micropascal():
    assert calibrate_block(sensitivity=-160) == ([1e8] * 3, ("µPa",) * 3)


def test_unit_of_a_heading_is_kept_unless_the_samples_are_scaled():
    units = ("°C", "", "V")
    assert calibrate_block(units, unit="g")[1] == ("°C", "g", "V")
    assert calibrate_block(units, unit="g", scale=2)[1] == ("g", "g", "g")
    assert calibrate_block(units, scale=2)[1] == ("", "", "")


def test_speed_channel_is_not_scaled_after_a_channel_selection():
    options = {"scale": 5, "unit": "g", "transform": ["channels:speed,x"]}
    for selector in ("speed", 0):
        assert calibrate_block(("", "", "rpm"), selector, **options) == ([1, 5], ("rpm", "g"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 176.0}, "give --sensitivity -176$"),
        ({"sensitivity": np.nan}, "--sensitivity must be .* got nan"),
        ({"sensitivity": -170.0, "scale": 2.0}, "not both"),
        ({"sensitivity": -170.0, "unit": "Pa"}, "not --unit 'Pa'"),
        ({"scale": 0.0}, "--scale must .* got 0"),
        ({"scale": np.inf}, "--scale must .* got inf"),
        ({"unit": "g\n"}, "--unit must"),
    ],
)
def test_invalid_calibration_is_rejected_by_name(options, message):
    with pytest.raises(InputError, match=message):
        validate_transforms(InputSettings(**options))


def test_tone_has_its_level_in_micropascal_and_its_clip_has_the_source_samples(tmp_path):
    samples = 0.001 * generate_white_noise(96_000)
    samples[64_000:80_000] += 0.1 * np.sqrt(2) * np.sin(np.arange(16_000))  # -20 dB re full scale
    soundfile.write(path := tmp_path / "a.wav", samples, 8000)
    report = tmp_path / "report.html"
    targets = ("--to", "-", "--to", report, "--to", f"clips:{tmp_path / 'scaled'}")
    records = run_for_records("track", path, "--sensitivity", -170, *targets)
    alarm, detection = (record for record in records if record["type"] in ("alarm", "detection"))
    assert alarm["unit"] == detection["unit"] == "µPa"
    assert detection["level_db"] == pytest.approx(150, abs=1)
    assert f"{detection['level_db']:.1f} dB re 1 µPa" in report.read_text()

    run_command("track", path, "--to", f"clips:{tmp_path / 'unscaled'}")
    (scaled,), (unscaled,) = (tmp_path.glob(f"{name}/*.wav") for name in ("scaled", "unscaled"))
    assert soundfile.info(scaled).subtype == "PCM_16"
    np.testing.assert_array_equal(soundfile.read(scaled)[0], soundfile.read(unscaled)[0])


def test_scaling_changes_no_event_or_state_of_coarsely_quantised_samples(tmp_path):
    noise = generate_white_noise((240_000, 2)) * [0.12, 0.2]  # in codes
    for start in range(64_000, 240_000, 32_000):
        noise[start : start + 2000] *= 500
    soundfile.write(path := tmp_path / "a.wav", noise.round().astype("i2"), 8000)
    unscaled, scaled = (
        [
            [record.get(key) for key in ("type", "kind", "state", "start", "end")]
            for record in run_for_records("track", path, *options)
            if record["type"] in ("detection", "status")
        ]
        for options in ([], ["--sensitivity", -170])
    )
    assert [record[0] for record in unscaled].count("detection") == 6
    assert scaled == unscaled
