"""Validates the settings as a whole, before any source or target is opened."""

import os
import re
from collections.abc import Sequence
from functools import cache

from eefstream.app.config import add_error_prefix
from eefstream.app.factories import load_tracker_options
from eefstream.errors import check_input
from eefstream.formats.background_file import read_background_file
from eefstream.formats.pcm import get_sample_format
from eefstream.formats.timestamps import parse_timezone
from eefstream.metrics.endpoint import parse_metrics_address
from eefstream.mqtt.address import is_mqtt_url, validate_logins
from eefstream.mqtt.client_id import validate_client_id
from eefstream.mqtt.payload_parser import PayloadParser
from eefstream.quantities import parse_duration
from eefstream.setting_groups import InputSettings, MqttSettings
from eefstream.settings import Settings
from eefstream.sinks.registry import TARGETS, can_write_frames, parse_target
from eefstream.sources.recordings import parse_start_time
from eefstream.sources.registry import SOURCES, is_live_source, validate_sample_layout
from eefstream.sources.sections import can_match_source
from eefstream.transforms.envelope.config import parse_envelope_config
from eefstream.transforms.registry import validate_transforms

_MAX_WORKERS = 1024
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?P<user>[^:/\\]{2,}):(?!//).+@[\w\[]")


def _validate_input(settings: InputSettings) -> None:
    validate_sample_layout(settings)
    validate_transforms(settings)
    parse_timezone(settings.timezone)
    parse_start_time(settings)
    parse_duration(settings.idle, "idle")
    settings.get_expect_seconds()
    if settings.format:
        get_sample_format(settings.format)


def _reject_login_without_scheme(name: str) -> None:
    """As a file name, the password in `name` would appear in records and directory listings."""
    match = _LOGIN_WITHOUT_SCHEME.match(name)
    if match and match["user"] not in SOURCES and match["user"] not in TARGETS:
        check_input(
            os.path.exists(name),
            "a source or target has a login but no scheme: begin it with mqtt:// or mqtts://",
        )


def validate_settings(settings: Settings, extra_urls: Sequence[str] = ()) -> None:
    """Raise `InputError` if the input, MQTT or cluster values of `settings` are invalid.

    `extra_urls` are the broker URLs of the command that are not in `settings`.
    """
    _validate_input(settings.input)
    for section, resolved in zip(settings.streams, settings.list_section_settings(), strict=True):
        with add_error_prefix(f"{settings.config}: {section.format_header()}"):
            _validate_input(resolved.input)
            mqtt_urls = filter(is_mqtt_url, settings.sources)
            if any(can_match_source(section.pattern, url) for url in mqtt_urls):
                PayloadParser(resolved.input)  # rejects the keys that only files have
    max_streams = settings.input.max_streams
    check_input(max_streams >= 1, f"max_streams must be at least 1, got {max_streams}")
    max_memory = settings.input.max_memory
    check_input(
        max_memory is None or max_memory > 0, f"max_memory must be above 0 MB, got {max_memory}"
    )

    mqtt, urls = settings.mqtt, [*settings.sources, *settings.output.to, *extra_urls]
    for url in filter(None, urls):
        _reject_login_without_scheme(url)
    validate_logins(filter(None, urls), mqtt)
    if mqtt.client_id is not None:
        validate_client_id(mqtt.client_id)
    if mqtt.ca_file or mqtt.cert_file:
        has_tls_url = any(url.lower().startswith("mqtts:") for url in urls)
        check_input(has_tls_url, "ca_file and cert_file need TLS: use mqtts:// instead of mqtt://")

    if settings.output.metrics is not None:
        parse_metrics_address(settings.output.metrics)

    workers, scheduler = settings.cluster.workers, settings.cluster.scheduler
    check_input(
        workers is None or 0 < workers <= _MAX_WORKERS,
        f"workers must be 1 to {_MAX_WORKERS:,}, got {workers}",
    )
    check_input(not (workers and scheduler), "give --workers or --scheduler, not both")


def validate_tracker_settings(settings: Settings) -> None:
    """Raise `InputError` if `Tracker` would reject `settings`."""
    from eefstream.tracking.config import validate_tracker_options

    load_background = cache(read_background_file)
    has_mqtt_source = any(map(is_mqtt_url, settings.sources))

    def validate_options(resolved: Settings) -> None:
        # An MQTT message's own rate overrides `rate`, and a transform may resample.
        is_resampled = parse_envelope_config(resolved) or resolved.input.transform
        rate = None if is_resampled or has_mqtt_source else resolved.input.rate
        validate_tracker_options(load_tracker_options(resolved, load_background), rate)

    validate_options(settings)
    for section, resolved in zip(settings.streams, settings.list_section_settings(), strict=True):
        with add_error_prefix(f"{settings.config}: {section.format_header()}"):
            validate_options(resolved)


def find_unmet_requirements(settings: Settings, extra_urls: Sequence[str] = ()) -> dict[str, str]:
    """Map each setting that cannot affect this run to what it requires.

    `extra_urls` are the broker URLs of the command that are not in `settings`.
    """
    requirements: dict[str, str] = {}
    if not any(map(is_mqtt_url, settings.sources)):
        requirements |= dict.fromkeys(
            ("field", "max_streams", "idle", "on_change", "exclude_topic"), "an MQTT source"
        )
    if not any(map(is_live_source, settings.sources)):
        requirements["max_memory"] = "a live source"
    if not settings.mqtt.cert_file:
        requirements["key_file"] = "--cert-file"
    if not any(map(is_mqtt_url, [*settings.sources, *settings.output.to, *extra_urls])):
        credentials = set(MqttSettings.__struct_fields__) - {"ca_file", "cert_file", "brokers"}
        requirements |= dict.fromkeys(credentials, "an MQTT source or target")
    if not any(parse_target(target).kind == "clips" for target in settings.output.to):
        requirements |= dict.fromkeys(("clip_seconds", "clip_budget"), "--to clips:DIR")
    if settings.output.home_assistant and not any(map(is_mqtt_url, settings.output.to)):
        requirements["home_assistant"] = "--to mqtt://HOST/PREFIX"
    targets = settings.output.to or ["-"]
    if settings.output.frames and not any(map(can_write_frames, targets)):
        requirements["frames"] = "a JSON lines, CSV or MQTT target"
    if not settings.detection.detect:
        requirements |= dict.fromkeys(("detector", "false_alarms"), "--detect")
    if settings.input.realtime and settings.sources and all(map(is_live_source, settings.sources)):
        requirements["realtime"] = "a file source"
    return requirements
