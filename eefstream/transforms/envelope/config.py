"""The settings of the envelope, validated."""

import math
from contextlib import suppress
from typing import NamedTuple

from eefstream.errors import check_input
from eefstream.quantities import parse_range
from eefstream.settings import Settings


class EnvelopeConfig(NamedTuple):
    """What `--envelope` and `--bearing` ask for."""

    band: tuple[float, float] | None  # in Hz; None for auto
    defect_orders: dict[str, float]  # empty without a bearing
    rpm: float | None = None
    rpm_channel: int | str | None = None
    rpm_scale: float = 1.0
    keeps_speed_channel: bool = False
    pulses: float | None = None  # per revolution

    @property
    def max_defect_hz(self) -> float:
        """The highest defect frequency, or 0 without a bearing at a fixed speed."""
        return max(self.defect_orders.values(), default=0.0) * (self.rpm or 0.0) / 60


def is_speed_for_bearing_only(settings: Settings) -> bool:
    """Return whether `settings` has a bearing, and a model that does not take a shaft's speed."""
    if settings.input.bearing is None:
        return False
    from eefstream.models.registry import MODELS

    return "rpm" not in MODELS.load_entry(settings.model.model).option_defaults


def _parse_fixed_rpm(settings: Settings) -> float | None:
    model, rpm = settings.model, math.nan
    check_input(
        (model.rpm is None) != (model.rpm_channel is None),
        "bearing needs the shaft's speed: give exactly one of --rpm and --rpm-channel",
    )
    check_input(0 < model.rpm_scale < math.inf, f"rpm_scale must be above 0, got {model.rpm_scale}")
    if model.rpm is None:
        return None
    with suppress(ValueError):
        rpm = float(model.rpm)
    check_input(0 < rpm < math.inf, f"with bearing, rpm must be one speed above 0, got {model.rpm}")
    check_input(model.rpm_scale == 1, "--rpm-scale needs --rpm-channel, not --rpm")
    return rpm


def parse_envelope_config(settings: Settings) -> EnvelopeConfig | None:
    """Return the envelope in `settings`, or None if it has none. Raise `InputError` if invalid."""
    text, bearing, model = settings.input.envelope, settings.input.bearing, settings.model
    if text is None:
        check_input(bearing is None, "bearing needs an envelope: add --envelope auto")
        return None
    from eefstream.transforms.envelope.bearing import parse_bearing

    example = "auto, or LOW-HIGH in Hz such as 2000-5000"
    band = None if text == "auto" else parse_range(text, "envelope", example)
    if model.pulses is not None:
        check_input(model.rpm_channel is not None, "--pulses needs --rpm-channel")
        check_input(0 < model.pulses < math.inf, f"pulses must be above 0, got {model.pulses}")
    return EnvelopeConfig(
        band=band,
        defect_orders={} if bearing is None else parse_bearing(bearing),
        rpm=None if bearing is None else _parse_fixed_rpm(settings),
        rpm_channel=model.rpm_channel,
        rpm_scale=1.0 if model.pulses else model.rpm_scale,
        pulses=model.pulses,
        keeps_speed_channel=not is_speed_for_bearing_only(settings),
    )
