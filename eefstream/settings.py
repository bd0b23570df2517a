"""The settings of a run, and of each stream. Flags and config keys are the flat field names."""

import os
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from eefstream.setting_groups import (
    ClusterSettings,
    DetectionSettings,
    InputSettings,
    ModelSettings,
    MqttSettings,
    OutputSettings,
)
from eefstream.stream_patterns import is_file_match, is_topic_match

_MAX_CACHED_STREAM_NAMES = 2**14


class StreamSection(msgspec.Struct, frozen=True):
    """A `[streams."PATTERN"]` table of a config. `values` are keyed by flat field name."""

    pattern: str
    values: dict[str, Any]

    def format_header(self) -> str:
        """Return the table's header, for messages."""
        return f'[streams."{self.pattern}"]'


class Settings(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """All settings of a run."""

    config: str | None = None
    sources: list[str] = []
    streams: list[StreamSection] = []
    model: ModelSettings = ModelSettings()
    detection: DetectionSettings = DetectionSettings()
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    mqtt: MqttSettings = MqttSettings()
    cluster: ClusterSettings = ClusterSettings()
    explicit_names: frozenset[str] = frozenset()
    """The flat names that were given a value, even if it equals the default."""

    @classmethod
    def build_from_flat(cls, values: dict[str, Any]) -> "Settings":
        """Build the settings from `values`, keyed by flat field name like flags and config keys."""
        nested: dict[str, Any] = {"explicit_names": frozenset(values)}
        for name, value in values.items():
            if group := GROUP_BY_FIELD.get(name):
                nested.setdefault(group, {})[name] = value
            elif name in DEFAULT_VALUES:
                nested[name] = value
            else:
                raise TypeError(f"unknown setting {name!r}")
        return msgspec.convert(nested, cls, strict=False)

    def to_flat(self) -> dict[str, Any]:
        """Return every value by its flat field name."""
        values = {
            name: getattr(getattr(self, group), name) for name, group in GROUP_BY_FIELD.items()
        }
        return {"config": self.config, "sources": self.sources, "streams": self.streams} | values

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the values that were given or differ from their defaults, by flat field name."""
        return {
            name: value
            for name, value in self.to_flat().items()
            if name in self.explicit_names or value != DEFAULT_VALUES[name]
        }

    def replace_values(self, **values: Any) -> "Settings":
        """Return a copy in which the flat fields in `values` are replaced."""
        return self.build_from_flat(self.get_explicit_values() | values)

    def resolve_stream(self, name: str) -> "Settings":
        """Return the settings of the stream `name`, with each matching section applied in order.

        Streams that match the same sections get the same object.
        """
        return self._resolve_stream_cached(name) if self.streams else self

    def find_section_indices(self, name: str) -> tuple[int, ...]:
        """Return the indices into `streams` of the sections that match the stream `name`."""
        file = self._find_stream_file(name) if self.streams else None
        return tuple(
            index
            for index, section in enumerate(self.streams)
            if (
                is_file_match(section.pattern, *file)
                if file
                else is_topic_match(section.pattern, name)
            )
        )

    def apply_sections(self, indices: tuple[int, ...]) -> "Settings":
        """Return a copy without sections, in which those at `indices` of `streams` are applied."""
        if indices not in self._settings_by_section_indices:
            values = self.get_explicit_values()
            values.pop("streams", None)
            for index in indices:
                values |= self.streams[index].values
            self._settings_by_section_indices[indices] = self.build_from_flat(values)
        return self._settings_by_section_indices[indices]

    def list_section_settings(self) -> list["Settings"]:
        """Return the settings for each of `streams`, on top of earlier sections that cover it."""
        return [
            self.apply_sections((*self._find_covering_indices(index), index))
            for index in range(len(self.streams))
        ]

    def _find_covering_indices(self, index: int) -> list[int]:
        pattern = self.streams[index].pattern
        return [
            earlier_index
            for earlier_index, earlier in enumerate(self.streams[:index])
            if is_topic_match(earlier.pattern, pattern) or is_file_match(earlier.pattern, pattern)
        ]

    def _find_stream_file(self, name: str) -> tuple[str, str] | None:
        """Return the absolute path and the sub-stream of `name`, or None if it is no file's."""
        levels = name.split("/")
        for count in range(len(levels), 0, -1):
            path = self._path_by_file_stream.get("/".join(levels[:count]))
            if path := path or self._path_by_file_stream.get(levels[count - 1]):
                return os.path.abspath(path), "/".join(levels[count:])
        return None

    @cached_property
    def _path_by_file_stream(self) -> dict[str, str]:
        """A file's stream is named by its file name, or by its path if that is not unique."""
        paths = [source for source in self.sources if "://" not in source]
        return {Path(path).name: path for path in paths} | {path: path for path in paths}

    @cached_property
    def _resolve_stream_cached(self) -> Callable[[str], "Settings"]:
        return lru_cache(_MAX_CACHED_STREAM_NAMES)(
            lambda name: self.apply_sections(self.find_section_indices(name))
        )

    @cached_property
    def _settings_by_section_indices(self) -> dict[tuple[int, ...], "Settings"]:
        return {}

    def list_input_paths(self) -> list[Path]:
        """Return the paths that the run may read, which no output may replace."""
        values = self.to_flat()
        tables = [values, *(section.values for section in self.streams)]
        tables += map(msgspec.structs.asdict, self.mqtt.brokers.values())
        names = [*self.sources, *(table.get(key) for table in tables for key in INPUT_PATH_FIELDS)]
        return [Path(name) for name in names if name]


INPUT_PATH_FIELDS = ("config", "background", "password_file", "ca_file", "cert_file", "key_file")
GROUPS: dict[str, type[msgspec.Struct]] = {
    "model": ModelSettings,
    "detection": DetectionSettings,
    "input": InputSettings,
    "output": OutputSettings,
    "mqtt": MqttSettings,
    "cluster": ClusterSettings,
}
GROUP_BY_FIELD = {
    name: group for group, struct in GROUPS.items() for name in struct.__struct_fields__
}
DEFAULT_VALUES = Settings().to_flat()
