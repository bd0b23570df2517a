"""Export and restoration of the state of a tracker's stages.

A stage lists its mutable attributes in `state_names`. Everything else follows from its settings.
"""

from copy import deepcopy
from typing import Any, Protocol

import numpy as np


class Stateful(Protocol):
    """An object whose attributes in `state_names` are all that changes while it runs."""

    @property
    def state_names(self) -> tuple[str, ...]:
        """The names of the mutable attributes. An attribute may itself be `Stateful`."""


def export_attributes(stage: Stateful) -> dict[str, Any]:
    """Return a copy of the state of `stage`, by attribute name."""
    values = {name: getattr(stage, name) for name in stage.state_names}
    return {
        name: export_attributes(value) if hasattr(value, "state_names") else deepcopy(value)
        for name, value in values.items()
    }


def restore_attributes(stage: Stateful, state: dict[str, Any]) -> None:
    """Load `state` from `export_attributes` into `stage`, which has the same settings."""
    for name in stage.state_names:
        current, saved = getattr(stage, name), state[name]
        if hasattr(current, "state_names"):
            restore_attributes(current, saved)
        elif isinstance(current, np.ndarray) and current.shape == saved.shape:
            current[...] = saved  # in place, which keeps the array's alignment
        else:
            setattr(stage, name, deepcopy(saved))


class ShapeMismatchError(ValueError):
    """A stored array cannot be loaded into the array that the settings call for."""


def merge_attributes(stage: Stateful, state: dict[str, Any]) -> None:
    """Load `state` into `stage` by name, and take ownership of its values.

    `state` can be from another release. What it lacks keeps its initial value, and what `stage`
    lacks is ignored, for attributes as for the fields of structured arrays.
    """
    for name in stage.state_names:
        if name not in state:
            continue
        current, saved = getattr(stage, name), state[name]
        if hasattr(current, "state_names"):
            merge_attributes(current, saved)
        elif isinstance(current, np.ndarray) and current.size:  # an empty one can grow
            _merge_array(current, np.asarray(saved), name)
        else:
            setattr(stage, name, saved)


def _merge_array(target: np.ndarray, saved: np.ndarray, name: str) -> None:
    target_fields, saved_fields = target.dtype.names, saved.dtype.names
    if target.shape != saved.shape or bool(target_fields) != bool(saved_fields):
        raise ShapeMismatchError(f"{name} has the shape {saved.shape}, not {target.shape}")
    if target_fields and saved_fields and target.dtype != saved.dtype:
        for field in set(target_fields).intersection(saved_fields):
            _merge_array(target[field], saved[field], f"{name}.{field}")
    else:
        target[...] = saved
