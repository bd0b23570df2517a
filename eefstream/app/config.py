"""Reads TOML config files, whose keys are the flat field names of `Settings`."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from eefstream.errors import InputError, check_input, format_error
from eefstream.setting_groups import BrokerSettings
from eefstream.settings import (
    DEFAULT_VALUES,
    GROUP_BY_FIELD,
    INPUT_PATH_FIELDS,
    Settings,
    StreamSection,
)
from eefstream.sinks.push.target_url import resolve_file_path
from eefstream.stream_patterns import validate_stream_pattern

CONFIG_VERSION = 1
_MAX_CONFIG_BYTES = 2**20
_CONFIG_KEYS = [name for name in DEFAULT_VALUES if name not in ("config", "exclude")]
_STREAM_KEYS = [
    name
    for name, group in GROUP_BY_FIELD.items()
    if group in ("model", "detection", "input")
    and name not in ("max_streams", "max_memory", "exclude_topic", "realtime")
]
_TABLE_KEYS = ("streams", "brokers", "limits")
_PATH_KEYS = {*INPUT_PATH_FIELDS, "sources", "to", "state"}


@contextmanager
def add_error_prefix(subject: str) -> Iterator[None]:
    """Raise the errors of invalid settings as `InputError`, with `subject` before the message."""
    try:
        yield
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, InputError, OSError) as error:
        message = format_error(error) if isinstance(error, OSError) else str(error)
        cause = re.sub(r"`\$\.(\w+\.)?", "`", message)  # users see flat keys, not struct paths
        raise InputError(f"{subject}: {cause}") from None


def _get_absolute_paths(values: dict[str, Any]) -> dict[str, str]:
    return {name: os.path.abspath(values[name]) for name in INPUT_PATH_FIELDS if values.get(name)}


def resolve_paths(settings: Settings) -> Settings:
    """Return `settings` with absolute input paths, for workers that run in another directory."""
    streams = [
        StreamSection(section.pattern, section.values | _get_absolute_paths(section.values))
        for section in settings.streams
    ]
    brokers = {
        url: msgspec.structs.replace(broker, **_get_absolute_paths(msgspec.structs.asdict(broker)))
        for url, broker in settings.mqtt.brokers.items()
    }
    paths = _get_absolute_paths(settings.to_flat())
    targets = list(map(resolve_file_path, settings.output.to))
    return settings.replace_values(streams=streams, brokers=brokers, to=targets, **paths)


def load_config(path: str) -> Settings:
    """Read the TOML file at `path`. Its keys are the flags, with - or _ between words."""
    with open(path, "rb") as file:
        content = file.read(_MAX_CONFIG_BYTES + 1)
    check_input(len(content) <= _MAX_CONFIG_BYTES, f"{path} exceeds the config size limit of 1 MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    with add_error_prefix(path):
        table = tomllib.loads("\n".join(text.splitlines()))
        version = table.pop("version", CONFIG_VERSION)
        check_input(
            str(version) == str(CONFIG_VERSION),
            f"version must be {CONFIG_VERSION}, got {version!r}: it needs a later eefstream",
        )
        return Settings.build_from_flat(_convert_table(table, _CONFIG_KEYS) | {"config": path})


def _convert_table(table: dict[str, Any], known_names: Collection[str]) -> dict[str, Any]:
    """Return the values of `table` by field name, each of which must be in `known_names`."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = _resolve_key(key, value, known_names)
        check_input(name not in values, f"{name} is given twice, in two spellings")
        values[name] = _convert_value(name, value)
    return values


def _resolve_key(key: str, value: Any, known_names: Collection[str]) -> str:
    """Return the field name for the TOML `key`."""
    name = "sources" if key == "source" else key.replace("-", "_")
    check_input(
        name in _TABLE_KEYS or not isinstance(value, dict),
        f'unknown section [{key}]: use top-level keys, [streams."PATTERN"] or [brokers."URL"], '
        "with the quotes",
    )
    if name not in known_names:
        check_input(
            name not in _CONFIG_KEYS, f"{key} applies to the whole run: move it above all sections"
        )
        matches = difflib.get_close_matches(name.lower(), known_names, n=1, cutoff=0.5)
        hint = f"did you mean {matches[0]}?" if matches else "see eefstream track --help"
        raise InputError(f"unknown key {key!r}: {hint}")
    return name


def _get_sections(name: str, value: Any, placeholder: str) -> dict[str, dict[str, Any]]:
    """Return `value`, the TOML table `name`, after checking that it has only tables."""
    has_sections = isinstance(value, dict) and all(isinstance(v, dict) for v in value.values())
    check_input(has_sections, f'{name} must be sections of the form [{name}."{placeholder}"]')
    return dict(value)


def _convert_stream_section(pattern: str, table: dict[str, Any]) -> StreamSection:
    section = StreamSection(pattern, {})
    with add_error_prefix(section.format_header()):
        validate_stream_pattern(pattern)
        section.values.update(_convert_table(table, _STREAM_KEYS))
        Settings.build_from_flat(section.values)  # checks the types
    return section


def _convert_broker_section(url: str, table: dict[str, Any]) -> BrokerSettings:
    with add_error_prefix(f'[brokers."{url}"]'):
        return msgspec.convert(
            _convert_table(table, BrokerSettings.__struct_fields__), BrokerSettings
        )


def _format_bounds(value: Any) -> str:
    return ":".join(map(str, value)) if isinstance(value, list) else str(value)


def _convert_limits(value: Any) -> list[str]:
    """Return a string, a pair of numbers, a list or a table of limits as `[NAME=]LOW:HIGH`."""
    if isinstance(value, dict):
        return [f"{name}={_format_bounds(bounds)}" for name, bounds in value.items()]
    is_list = isinstance(value, list) and not any(isinstance(item, int | float) for item in value)
    return [_format_bounds(item) for item in (value if is_list else [value])]


def _convert_value(name: str, value: Any) -> Any:
    """Return the TOML `value` in the form that the flag `name` would give."""
    if name == "streams":
        sections = _get_sections(name, value, "PATTERN")
        return [_convert_stream_section(pattern, table) for pattern, table in sections.items()]
    if name == "brokers":
        sections = _get_sections(name, value, "URL")
        return {url: _convert_broker_section(url, table) for url, table in sections.items()}
    if name == "limits":
        return _convert_limits(value)
    if isinstance(DEFAULT_VALUES.get(name), list):
        items = value if isinstance(value, list) else [value]
        return [
            str(item) if isinstance(item, int | float) else _expand_home(name, item)
            for item in items
        ]
    if isinstance(value, list) and len(value) == 2 and name != "orders":  # a range, such as a band
        return "{}-{}".format(*value)
    return _expand_home(name, value)


def _expand_home(name: str, value: Any) -> Any:
    """Expand a leading ~ in a path, as the shell does for a flag."""
    return os.path.expanduser(value) if name in _PATH_KEYS and isinstance(value, str) else value
