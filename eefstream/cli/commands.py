"""The table of commands: each one's handler and the settings that it uses."""

from typing import Any, NamedTuple, get_args

import msgspec

from eefstream.settings import GROUPS


class Flag(NamedTuple):
    """The command-line form of a settings field."""

    value_type: Any
    section: str
    metavar: str | None
    description: str | None


class Command(NamedTuple):
    """A subcommand."""

    handler: str
    """The import path of a function (arguments, settings) -> exit status, loaded on use."""
    summary: str
    flags: frozenset[str] = frozenset()
    """The settings that it accepts as flags and as config keys."""
    config_only: frozenset[str] = frozenset()
    """Further settings that it reads from a config."""
    reads_sources: bool = True
    creates_trackers: bool = False

    @property
    def applies_sections(self) -> bool:
        """Whether it opens sources as streams, to which `[streams."PATTERN"]` sections apply."""
        return "field" in self.flags | self.config_only


def _collect_flags() -> dict[str, Flag]:
    flags = {}
    for group in GROUPS.values():
        for field in msgspec.structs.fields(group):
            value_type, meta = get_args(field.type)
            flags[field.name] = Flag(value_type, description=meta.description, **meta.extra)
    return flags


FLAGS = _collect_flags()


def _select_settings(*selectors: str) -> frozenset[str]:
    """Return the names of the settings whose section or name is in `selectors`."""
    return frozenset(
        name for name, flag in FLAGS.items() if name in selectors or flag.section in selectors
    )


_SOURCE_SETTINGS = _select_settings("input", "tables", "MQTT", "MQTT input")
_TRACK_SETTINGS = _SOURCE_SETTINGS | _select_settings(
    "tracking", "shaft", "envelope", "detection", "output"
)

COMMANDS = {
    "track": Command(
        "eefstream.cli.track:run_track",
        "track model order and detect events",
        _TRACK_SETTINGS | _select_settings("state", "monitoring"),
        creates_trackers=True,
    ),
    "demo": Command(
        "eefstream.cli.track:run_demo",
        "track a synthetic signal",
        _select_settings("tracking", "detection", "output", "MQTT", "duration", "realtime"),
        config_only=_select_settings("shaft", "transform", "envelope"),
        reads_sources=False,
        creates_trackers=True,
    ),
    "learn": Command(
        "eefstream.cli.learn:run_learn",
        "learn the normal states of recordings or topics, and save them",
        _SOURCE_SETTINGS
        | {"window", "band", "overwrite"}
        | _select_settings("envelope", "rpm", "rpm_channel", "rpm_scale"),
        config_only=_select_settings("tracking", "shaft", "detector", "false_alarms"),
        creates_trackers=True,
    ),
    "inspect": Command(
        "eefstream.cli.inspect:run_inspect", "list a source's channels and rates", _SOURCE_SETTINGS
    ),
    "order": Command(
        "eefstream.cli.order:run_order",
        "select the model order of one record",
        _select_settings(
            "tables", "max_order", "rule", "pfa", "demean", "rate", "column", "duration"
        ),
        config_only=_select_settings("model", "format", "channels", "transform"),
    ),
    "batch": Command(
        "eefstream.cli.batch:run_batch",
        "track an archive on many cores or machines",
        _TRACK_SETTINGS - {"realtime"} | _select_settings("cluster") | {"state"},
        config_only=_select_settings("realtime"),  # part of the digest in stored state
        creates_trackers=True,
    ),
    "fleet": Command(
        "eefstream.cli.fleet:run_fleet",
        "distribute a config's topic filters over workers",
        _select_settings("cluster", "state", "monitoring", "duration", "MQTT", "MQTT input"),
        config_only=_TRACK_SETTINGS - _select_settings("tables", "overwrite"),
        creates_trackers=True,
    ),
    "watch": Command(
        "eefstream.cli.watch:run_watch",
        "show the records that other trackers publish over MQTT",
        _select_settings("MQTT"),
    ),
    "history": Command(
        "eefstream.cli.history:run_history", "list past events, or draw the report of a period"
    ),
    "accept": Command(
        "eefstream.cli.accept:run_accept", "end a stream's alarms, and take its state as normal"
    ),
    "devices": Command("eefstream.cli.devices:run_devices", "list the audio input devices"),
    "publish": Command(
        "eefstream.cli.publish:run_publish", "send samples to an MQTT broker", _SOURCE_SETTINGS
    ),
}
