"""Merges flags and config into one command's validated settings."""

import argparse
import logging
from typing import Any

from eefstream.app.config import load_config
from eefstream.app.validation import (
    find_unmet_requirements,
    validate_settings,
    validate_tracker_settings,
)
from eefstream.cli.arguments import format_flag
from eefstream.cli.commands import COMMANDS
from eefstream.errors import InputError
from eefstream.formats.registry import check_file_options
from eefstream.mqtt.address import find_unused_brokers
from eefstream.settings import DEFAULT_VALUES, Settings, StreamSection
from eefstream.sources.sections import warn_of_unmatched_sections
from eefstream.text import redact_target

log = logging.getLogger(__name__)


def _filter_sections(sections: list[StreamSection], names: frozenset[str]) -> list[StreamSection]:
    """Return `sections` with only the values whose field is in `names`."""
    return [
        StreamSection(section.pattern, {k: v for k, v in section.values.items() if k in names})
        for section in sections
    ]


def _log_replaced_targets(config_values: dict[str, Any], flag_values: dict[str, Any]) -> None:
    if "to" not in flag_values:
        return
    if replaced := [to for to in config_values.get("to", ()) if to not in flag_values["to"]]:
        log.warning(
            "--to replaces the targets of %s: %s",
            flag_values["config"],
            ", ".join(map(redact_target, replaced)),
        )


def resolve_settings(arguments: argparse.Namespace) -> Settings:
    """Return the settings for `arguments`, in which flags override the config and its sections.

    A flag that would have no effect raises `InputError`. Such a config key is only logged,
    because one config serves several commands.
    """
    command = COMMANDS[arguments.command]
    flag_values = {
        name: value
        for name, value in vars(arguments).items()
        if name in DEFAULT_VALUES and value != []
    }
    config_values: dict[str, Any] = {}
    if "config" in flag_values:
        config_values = load_config(flag_values["config"]).get_explicit_values()
    values = config_values | flag_values

    used_names = command.flags | command.config_only | {"config"}
    if command.reads_sources:
        used_names |= {"sources"}
    if "username" in used_names:
        used_names |= {"brokers"}
    if "streams" in values and command.applies_sections:
        used_names |= {"streams"}
        section_names = (used_names | {"exclude"}).difference(flag_values)
        values["streams"] = _filter_sections(values["streams"], section_names)
    extra_urls = [arguments.target] if "target" in arguments else []
    settings = Settings.build_from_flat({name: values[name] for name in values.keys() & used_names})
    requirements = find_unmet_requirements(settings, extra_urls)
    for name in flag_values:
        if name in requirements:
            raise InputError(f"{format_flag(name)} has no effect without {requirements[name]}")
    validate_settings(settings, extra_urls)
    if command.creates_trackers:
        validate_tracker_settings(settings)
    check_file_options(settings.sources, settings.input, flag_names=flag_values)
    used_names -= frozenset(requirements)
    if unused_names := [name for name in config_values if name not in used_names]:
        log.warning("%s: keys not used by this run: %s", settings.config, ", ".join(unused_names))
    _log_replaced_targets(config_values, flag_values)
    if settings.mqtt.brokers:
        urls = [*settings.sources, *settings.output.to, *filter(None, extra_urls)]
        for url in find_unused_brokers(urls, settings.mqtt):
            log.warning('%s: [brokers."%s"] matches no source or target', settings.config, url)
    if arguments.command != "batch":  # whose sources are not expanded to files yet
        warn_of_unmatched_sections(settings)
    return settings
