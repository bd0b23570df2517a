"""Builds the envelope transform of a stream, which keeps a band that `auto` chose earlier."""

import os
from collections.abc import Sequence
from functools import lru_cache, partial

from eefstream.formats.background_file import read_background_file
from eefstream.settings import Settings
from eefstream.streams import BandLookup
from eefstream.transforms.base import TransformFactory
from eefstream.transforms.envelope.config import parse_envelope_config


@lru_cache(maxsize=16)
def _read_bands(path: str, _modified_ns: int) -> dict[str | None, tuple[float, float] | None]:
    """Return the envelope band of each background in `path` by stream, or by None for all."""
    content = read_background_file(path)
    if isinstance(content, dict):
        return {name: background.envelope_band for name, background in content.items()}
    return {None: content.envelope_band}


def build_envelope_factories(
    settings: Settings, lookups: Sequence[BandLookup]
) -> list[TransformFactory]:
    """Return the factory for the envelope in `settings`, if it has one.

    `auto` takes the band of the background file, or else the first that `lookups` return.
    """
    config = parse_envelope_config(settings)
    if config is None:
        return []
    from eefstream.transforms.envelope.transform import Envelope

    def find_saved_band(stream: str) -> tuple[float, float] | None:
        path = settings.detection.background
        bands = _read_bands(path, os.stat(path).st_mtime_ns) if path else {}
        looked_up = (find_band(stream) for find_band in lookups)
        return bands.get(stream) or bands.get(None) or next(filter(None, looked_up), None)

    return [partial(Envelope, config, find_saved_band)]
