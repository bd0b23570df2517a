"""The transform behind `--scale`, `--unit` and `--sensitivity`."""

import logging
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from eefstream.transforms.base import Transform
from eefstream.transforms.select_channels import find_channel_indices

log = logging.getLogger(__name__)

_MICROPASCAL = "µPa"
_MICROPASCAL_SPELLINGS = (_MICROPASCAL, "\N{GREEK SMALL LETTER MU}Pa", "uPa")
_MIN_SENSITIVITY_DB = -300.0
_MIN_SCALE, _MAX_SCALE = 1e-15, 1e15  # scaled samples stay within the range of float32 displays
_MAX_UNIT_LENGTH = 32


class Calibration(NamedTuple):
    """The conversion of samples to a physical unit."""

    scale: float
    """Physical units per sample unit."""
    unit: str
    """Empty if it is unknown."""


def parse_calibration(settings: InputSettings) -> Calibration | None:
    """Return the calibration in `settings`, or None if it has none. Raise `InputError` if invalid.

    `settings.sensitivity` is the level of the samples, in dB re full scale, for 1 µPa.
    """
    scale, unit, sensitivity = settings.scale, settings.unit, settings.sensitivity
    if sensitivity is not None:
        check_input(scale is None, "give --scale or --sensitivity, not both")
        check_input(
            unit is None or unit in _MICROPASCAL_SPELLINGS,
            f"--sensitivity gives {_MICROPASCAL}, not --unit {unit!r}: omit --unit, or use --scale",
        )
        check_input(
            not sensitivity > 0,
            f"--sensitivity is in dB re full scale per {_MICROPASCAL} and is negative: for a full "
            f"scale of {sensitivity:g} dB re 1 {_MICROPASCAL}, give --sensitivity {-sensitivity:g}",
        )
        check_input(
            _MIN_SENSITIVITY_DB <= sensitivity < 0,
            f"--sensitivity must be from {_MIN_SENSITIVITY_DB:g} to below 0, got {sensitivity:g}",
        )
        return Calibration(10 ** (-sensitivity / 20), _MICROPASCAL)
    if scale is None and unit is None:
        return None
    check_input(
        scale is None or _MIN_SCALE <= abs(scale) <= _MAX_SCALE,
        f"--scale must have a magnitude from {_MIN_SCALE:g} to {_MAX_SCALE:g}, got {scale}",
    )
    check_input(
        unit is None or (unit.isprintable() and 0 < len(unit.strip()) <= _MAX_UNIT_LENGTH),
        f"--unit must be 1 to {_MAX_UNIT_LENGTH} printable characters, got {unit!r}",
    )
    return Calibration(scale or 1.0, (unit or "").strip())


@cache
def _warn_unit_conflict(source_unit: str, unit: str) -> None:
    log.warning("--unit %s: not applied to channels in %r without --scale", unit, source_unit)


class Calibrator(Transform):
    """Applies `calibration` to every channel except the one that `rpm_channel` selects."""

    def __init__(self, calibration: Calibration, rpm_channel: int | str | None = None) -> None:
        self._calibration = calibration
        self._speed_selectors = [] if rpm_channel is None else [str(rpm_channel)]

    def process_block(self, block: Block) -> list[Block]:
        """Return `block` in physical units."""
        speed_columns = find_channel_indices(block, self._speed_selectors)[:1]
        source_units = block.units or ("",) * block.samples.shape[1]
        units = tuple(
            unit if column in speed_columns else self._convert_unit(unit)
            for column, unit in enumerate(source_units)
        )
        samples, scale = block.samples, self._calibration.scale
        if scale != 1:
            with np.errstate(over="ignore"):  # an infinite sample counts as missing
                samples = np.multiply(samples, scale, dtype=np.float64)
            samples[:, speed_columns] = block.samples[:, speed_columns]
        return [replace(block, samples=samples, units=units, scale=scale)]

    def _convert_unit(self, source_unit: str) -> str:
        scale, unit = self._calibration
        if scale != 1 or not source_unit:
            return unit
        if unit not in ("", source_unit):
            _warn_unit_conflict(source_unit, unit)
        return source_unit


def restore_source_samples(block: Block) -> Array:
    """Return the samples of `block`, which has no speed channel, as they were before scaling."""
    if block.scale == 1:
        return block.samples
    samples = block.samples / block.scale
    with np.errstate(over="ignore"):
        # Rounding to float32 removes the division's error from samples of up to 24 bits.
        rounded = samples.astype(np.float32).astype(np.float64)
    return rounded if np.array_equal(rounded * block.scale, block.samples) else samples
