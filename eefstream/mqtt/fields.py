"""Assigns roles to the fields of a decoded payload: signal, metadata, or excluded."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from eefstream.errors import InputError, check_input

# Keys are compared in lower case, without separators.
_KEYS_BY_ROLE = {
    "rate": "rate fs sr odr samplerate samplingrate samplingfrequency ratehz",
    "interval": "samplinginterval sampleinterval dt",
    "index": "index sampleindex firstsample",
    "time": "datetime timestamp time ts t",
    "update time": "lastseen lastupdated",  # Zigbee2MQTT, Home Assistant
    "data": "samples value values data",
    "envelope": "fields params metrics",  # Telegraf, Shelly
    "unit": "unit units unitofmeasurement",
    "sensor": "name sensor sensorid device deviceid entityid n",
    "diagnostic": "linkquality lqi rssi battery uptime seq sequence id byminute",
}
_ROLE_BY_KEY = {key: role for role, keys in _KEYS_BY_ROLE.items() for key in keys.split()}
_METADATA_ROLES = frozenset(("rate", "interval", "index", "time", "update time"))
_MAX_KEY_LENGTH = 31  # longer keys have no role, and would make the cache large
_MAX_CACHED_KEYS = 1024
_MAX_NESTING_DEPTH, _MAX_LISTED_FIELDS = 8, 12
_MAX_EXCLUSIONS, _MAX_PATH_LENGTH, _MAX_UNIT_LENGTH = 64, 100, 24

Fields = dict[str, Any]


class _RoleCache(dict[str, str | None]):
    """The role of each key seen. A lookup costs less than a call, and every field needs one."""

    def __missing__(self, key: str) -> str | None:
        if len(key) > _MAX_KEY_LENGTH:
            return None
        if len(self) >= _MAX_CACHED_KEYS:
            self.clear()
        role = self[key] = _ROLE_BY_KEY.get(re.sub("[_ -]", "", key.lower()))
        return role


_cached_roles = _RoleCache()


def get_role(key: str) -> str | None:
    """Return the role that `key` names, such as "rate" or "time", or None."""
    return _cached_roles[key]


def group_by_role(fields: Fields) -> dict[str | None, Any]:
    """Return the values of `fields` by role. The last of several with one role is kept."""
    return {_cached_roles[key]: value for key, value in fields.items()}


def get_nested_field(document: Any, path: str) -> Any:
    """Return the value at the dotted `path` in `document`, or raise `InputError`."""
    value = document
    for key in [path] if path in document else path.split("."):
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"payload has no field {path}") from None
    return value


def is_numeric(value: Any) -> bool:
    """Return whether `value` converts to a float. None does, as a missing value."""
    try:
        return value is None or (not isinstance(value, bool) and float(value) is not None)
    except (TypeError, ValueError, OverflowError):
        return False


def _is_sample_array(value: Any) -> bool:
    if not (isinstance(value, list) and value):
        return False
    return not isinstance(value[0], str) or is_numeric(value[0])


def _iterate_leaf_fields(fields: Fields, prefix: str = "") -> Iterator[tuple[str, str | None, Any]]:
    """Yield the dotted path, role and value of each field that is not metadata."""
    for key, value in sorted(fields.items()):
        if isinstance(value, dict) and prefix.count(".") < _MAX_NESTING_DEPTH:
            yield from _iterate_leaf_fields(value, f"{prefix}{key}.")
        elif (role := _cached_roles[key]) not in _METADATA_ROLES:
            yield prefix + key, role, value


def find_signal_fields(fields: Fields) -> Fields:
    """Return by path the arrays in `fields`; else its x, y and z; else its only number.

    A diagnostic field, such as linkquality, is returned only if there is no other number.
    """
    arrays, numbers, diagnostics = {}, {}, {}
    for path, role, value in _iterate_leaf_fields(fields):
        is_array = False
        if type(value) is not float:  # the usual case needs no further test
            is_array = _is_sample_array(value)
            if not (is_array or is_numeric(value)):
                continue
        if role == "diagnostic":
            diagnostics[path] = value
        elif is_array:
            arrays[path] = value
        else:
            numbers[path] = value
    if arrays:
        return arrays
    numbers = numbers or diagnostics
    check_input(numbers, "payload has no numeric field")
    if len(numbers) == 1:
        return numbers
    if axes := {path: value for path, value in numbers.items() if path.lower() in ("x", "y", "z")}:
        return axes
    choices = ", ".join(list(numbers)[:_MAX_LISTED_FIELDS])
    raise InputError(f"payload has several numbers: select with --field from {choices:.300}")


def find_units(document: Fields, names: Sequence[str]) -> tuple[str, ...]:
    """Return the unit that `document` states for each channel in `names`, or () if it has none."""
    leaves = list(_iterate_leaf_fields(document))
    units = tuple(_find_unit(leaves, name)[:_MAX_UNIT_LENGTH] for name in names)
    return units if any(units) else ()


def _find_unit(leaves: list[tuple[str, str | None, Any]], name: str) -> str:
    parent, _, key = name.lower().rpartition(".")
    common_unit = ""
    for path, role, value in leaves:
        if not isinstance(value, str):
            continue
        unit_parent, _, unit_key = path.lower().rpartition(".")
        if role == "unit":
            if unit_parent == parent:
                return value
            if not parent and unit_parent in ("attributes", "data", "tags"):
                common_unit = value
        elif unit_key.endswith("unit") and key.startswith(unit_key[:-4].rstrip("_")):
            return value  # Tasmota's TempUnit applies to Temperature
    return common_unit


def list_exclusions(document: Fields, names: Sequence[str]) -> tuple[str, ...]:
    """Return "PATH: reason" for each field of `document` that is not among the channels `names`."""
    exclusions = []
    for path, role, value in _iterate_leaf_fields(document):
        # A channel's name omits the key of the object that holds the data.
        outer_key, _, inner_path = path.partition(".")
        is_in_data = get_role(outer_key) in ("data", "envelope")
        is_channel = path in names or (is_in_data and inner_path in names)
        if is_channel or path.lower().endswith("unit") or role == "unit":
            continue
        if is_in_data and not inner_path and "" in names:
            continue
        if not (is_numeric(value) or _is_sample_array(value)):
            reason = "not a number"
        elif role == "diagnostic":
            reason = "a diagnostic value; select it with --field"
        else:
            reason = "not selected; select it with --field"
        exclusions.append(f"{path[:_MAX_PATH_LENGTH]}: {reason}")
    return tuple(exclusions[:_MAX_EXCLUSIONS])
