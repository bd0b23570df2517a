"""The transforms that `--transform NAME[:ARGUMENT]` can name."""

from collections.abc import Callable
from functools import partial

from eefstream.errors import InputError
from eefstream.registry import Registry
from eefstream.setting_groups import InputSettings
from eefstream.transforms.base import Transform, TransformFactory
from eefstream.transforms.calibration import Calibrator, parse_calibration
from eefstream.transforms.duration_limit import DurationLimit
from eefstream.transforms.missing_values import MissingValueMask, parse_missing_values

TRANSFORMS: Registry[Callable[[str], Transform]] = Registry(
    "transform",
    {
        "channels": "eefstream.transforms.select_channels:ChannelSelection",
        "duration": "eefstream.transforms.duration_limit:DurationLimit",
    },
)


def parse_transform(specification: str) -> TransformFactory:
    """Return the factory for `specification`, NAME[:ARGUMENT], or raise `InputError`."""
    name, _, argument = specification.partition(":")
    create_transform = partial(TRANSFORMS.load_entry(name), argument)
    try:
        create_transform()
    except ValueError as error:
        raise InputError(f"invalid --transform {specification!r}: {error}") from None
    return create_transform


def build_transform_factories(
    settings: InputSettings, limit_duration: bool = True, rpm_channel: int | str | None = None
) -> list[TransformFactory]:
    """Return a factory for each transform in `settings`, in the order of application.

    The limit for `settings.duration` comes first, unless `limit_duration` is False. Missing
    values are masked before `settings.transform`. Calibration comes last, where the selector
    `rpm_channel` of the channel that it skips has the same meaning as for the tracker.
    """
    factories = [parse_transform(specification) for specification in settings.transform]
    if missing_values := parse_missing_values(settings):
        factories.insert(0, partial(MissingValueMask, missing_values))
    if calibration := parse_calibration(settings):
        factories.append(partial(Calibrator, calibration, rpm_channel))
    if limit_duration and (seconds := settings.get_duration_seconds()) is not None:
        factories.insert(0, partial(DurationLimit, seconds))
    return factories


def validate_transforms(settings: InputSettings) -> None:
    """Raise `InputError` if `settings` has an unknown transform or an invalid argument."""
    build_transform_factories(settings)
