"""Derives MQTT client ids. A broker keeps one connection for each id."""

import hashlib
import os
import re
import socket
from pathlib import Path

from eefstream.errors import check_input
from eefstream.mqtt.address import is_mqtt_url
from eefstream.settings import Settings

# The id is also a topic level.
_CLIENT_ID_PATTERN = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_LOGIN_PATTERN = re.compile(r"(?<=://)[^/]*@")
_MACHINE_ID_PATH = Path("/etc/machine-id")


def get_tracker_id(settings: Settings) -> str:
    """Return `client_id`, or else a hash of this machine and of what `settings` tracks."""
    if settings.mqtt.client_id:
        return settings.mqtt.client_id
    machine_id = _MACHINE_ID_PATH.read_text() if os.access(_MACHINE_ID_PATH, os.R_OK) else ""
    config = settings.config and os.path.abspath(settings.config)
    selection = settings.model.model, settings.input.field, settings.input.column
    return f"eef-{_hash_run(settings, socket.gethostname(), machine_id, config, selection)}"


def get_worker_id(settings: Settings) -> str:
    """Return the id of the fleet task that has `settings`, which is the same on every machine."""
    return f"{settings.mqtt.client_id or 'eef'}-{_hash_run(settings)}"


def create_command_id(settings: Settings, command: str) -> str:
    """Return an id for `command`, of which several identical instances may run at once."""
    return f"{settings.mqtt.client_id or f'eef-{os.urandom(5).hex()}'}-{command}"


def validate_client_id(client_id: str) -> None:
    """Raise `InputError` unless `client_id`, a `--client-id` value, can be a topic level."""
    check_input(
        _CLIENT_ID_PATTERN.fullmatch(client_id),
        f"client_id must be 1 to 64 ASCII letters, digits or . : _ -, got {client_id!r}",
    )


def _hash_run(settings: Settings, *extra_values: object) -> str:
    """Hash the sources and targets. The id is public, so no secret may contribute to it."""
    targets = list(filter(is_mqtt_url, settings.output.to))
    targets = targets or [target for target in settings.output.to if ":" not in target]
    sources = [os.path.abspath(name) if os.path.exists(name) else name for name in settings.sources]
    names = [_LOGIN_PATTERN.sub("", name) for name in (*sources, *targets)]
    return hashlib.sha256(repr((names, extra_values)).encode()).hexdigest()[:10]
