"""Finds the input options that have no effect on a source, so that none is ignored silently."""

import logging
import math
from collections.abc import Collection, Iterable
from functools import cache

from eefstream.setting_groups import InputSettings
from eefstream.streams import Block

log = logging.getLogger(__name__)

# Field names of `InputSettings`.
RAW_OPTIONS = ("rate", "format", "channels")
TABLE_OPTIONS = ("time_column", "time_unit", "separator", "decimal", "dates")
FORMAT_SPECIFIC_OPTIONS = (*RAW_OPTIONS, *TABLE_OPTIONS, "field")

_RATE_TOLERANCE = 1e-5  # relative; miniSEED can store a measured rate such as 99.99999


def find_unused_options(
    settings: InputSettings, applied_options: Collection[str], block: Block
) -> list[str]:
    """Return the format-specific fields that are set in `settings` and have no effect.

    `applied_options` are the fields that the reader applies, and `block` is its first block. A
    `rate` or `channels` that equals that of `block` is satisfied, and is not returned.
    """
    satisfied = set(applied_options)
    if settings.rate and math.isclose(settings.rate, block.rate, rel_tol=_RATE_TOLERANCE):
        satisfied.add("rate")
    if settings.channels == block.samples.shape[1]:
        satisfied.add("channels")
    return [
        option
        for option in FORMAT_SPECIFIC_OPTIONS
        if getattr(settings, option) and option not in satisfied
    ]


def format_flags(settings: InputSettings, options: Iterable[str]) -> str:
    """Return the fields `options` of `settings` as flags with values, such as "--rate 100"."""
    return ", ".join(
        f"--{option.replace('_', '-')} {_format_value(getattr(settings, option))}"
        for option in options
    )


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def warn_unused_options(
    settings: InputSettings, applied_options: Collection[str], block: Block, format_name: str
) -> None:
    """Log the result of `find_unused_options` for input in the format `format_name`.

    This is not an error, because another source of the run may use the options.
    """
    if unused_options := find_unused_options(settings, applied_options, block):
        flags = format_flags(settings, unused_options)
        log_warning_once(f"{flags}: not applied to {format_name} input")


@cache
def log_warning_once(message: str) -> None:
    """Log `message` once per process, however many files or messages cause it."""
    log.warning("%s", message)
