"""Selects the background of each stream."""

import math
from typing import TYPE_CHECKING

from eefstream.errors import check_input
from eefstream.formats.background_file import BackgroundFile
from eefstream.formats.options import log_warning_once
from eefstream.streams import Block

if TYPE_CHECKING:
    from eefstream.detectors.glrt.background import Background


def list_units(block: Block) -> tuple[str, ...]:
    """Return the distinct known units of the channels of `block`, in their order."""
    return tuple(dict.fromkeys(filter(None, block.units)))


def select_background(content: BackgroundFile, path: str, block: Block) -> "Background | None":
    """Return the background in `content`, from `path`, for the stream that `block` starts.

    Return None if the file has backgrounds for other streams only.
    """
    background = content.get(block.stream) if isinstance(content, dict) else content
    if background is None:
        log_warning_once(f"{path} has no background for {block.stream}, which learns its own")
        return None
    check_input(
        background.envelope_band == block.envelope_band,
        f"{path} was learned with {_format_envelope(background.envelope_band)}, "
        f"and {block.stream} has {_format_envelope(block.envelope_band)}: "
        "give the same --envelope, or learn again",
    )
    if background.scale is not None:
        units = list_units(block)
        check_input(
            math.isclose(background.scale, block.scale) and background.units == units,
            f"{path} was learned with {_format_scale(background.scale, background.units)}, "
            f"and {block.stream} has {_format_scale(block.scale, units)}: "
            "give the same --scale, --sensitivity and --unit, or learn again",
        )
    return background


def _format_envelope(band: tuple[float, float] | None) -> str:
    return f"envelope {band[0]:g}-{band[1]:g}" if band else "no envelope"


def _format_scale(scale: float, units: tuple[str, ...]) -> str:
    return f"scale {scale:g} and " + (f"unit {', '.join(units)}" if units else "no unit")
