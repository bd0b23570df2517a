"""Decides which of a checkpoint's stages are still valid under a tracker's settings."""

import zlib
from collections.abc import Sequence
from typing import Any

from eefstream.checkpoint import ShapeMismatchError, merge_attributes
from eefstream.detectors.base import Detector
from eefstream.models.base import Model
from eefstream.tracking.config import TrackerConfig


def describe_model(model: Model, config: TrackerConfig, options: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the state of `model` depends on. `options` are its keywords."""
    geometry = {"window": model.window, "hop": model.hop, "max_order": model.max_order}
    own = {name: options[name] for name in model.option_defaults if name in options}
    changed = {name: repr(v) for name, v in own.items() if v != model.option_defaults[name]}
    band = repr(model.config.band) if model.uses_band else None
    return {"model": config.model, **geometry, "band": band, **changed}


def describe_detector(
    detector: Detector | None, config: TrackerConfig, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the settings that the state of `detector` depends on. `options` are its keywords."""
    if detector is None:
        return {"detect": False}
    background = options.get("background")
    return {
        "detector": config.detector,
        "null": config.null,
        "window": detector.config.window,
        "band": repr(detector.config.band),
        "background": zlib.crc32(background.to_json()) if background else None,
    }


def find_changed_settings(saved: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """Return the names whose values differ between two descriptions of a stage."""
    for name in ("detect", "model"):  # the other differences follow from these
        if saved.get(name) != current.get(name):
            return [name]
    return [name for name in saved | current if saved.get(name) != current.get(name)]


def restore_stage(
    stage: Model | Detector | None,
    state: dict[str, Any] | None,
    changed_names: Sequence[str],
    channel_count: int,
) -> str | None:
    """Load `state` into `stage`, which has `channel_count` channels, unless settings changed.

    Return the reason why it is left in its initial state, or None.
    """
    if changed_names:
        return f"{', '.join(changed_names)} changed"
    if stage is None:
        return None
    if state is None:
        return "the state could not be saved"
    try:
        merge_attributes(stage, state)
    except ShapeMismatchError as error:
        stage.allocate_state(channel_count)
        return str(error)
    return None
