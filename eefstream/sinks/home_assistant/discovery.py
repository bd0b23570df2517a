"""Builds the discovery messages of a stream: one device, with one config for each entity."""

import hashlib
import re
from typing import NamedTuple

import msgspec

from eefstream import __version__
from eefstream.mqtt.publish_queue import OutgoingMessage
from eefstream.mqtt.topics import DISCOVERY_ID_PREFIX, DISCOVERY_PREFIX

_MAX_SLUG_LENGTH, _DIGEST_LENGTH = 40, 16

# Home Assistant shows the text None as unknown. Only a stream that is being tested is OFF.
_ALARM_TEMPLATE = "{{ 'ON' if value_json.alarm else 'OFF' if value_json.state == 'ok' else None }}"
_KINDS_TEMPLATE = (
    "{{ {'kinds': value_json.get('alarms', []) | map(attribute='kind') | unique | list} | tojson }}"
)


def _build_maximum_template(field: str, states: tuple[str, ...]) -> str:
    """Return a template for the largest number in the list `field`, valid in `states`."""
    return (
        f"{{% set numbers = value_json.{field} | select('number') | list %}}"
        f"{{{{ numbers | max if numbers and value_json.state in {list(states)} else None }}}}"
    )


class _Entity(NamedTuple):
    component: str
    key: str
    options: dict[str, str]


_ENTITIES = (
    _Entity(
        "binary_sensor",
        "alarm",
        {
            "name": "Alarm",
            "device_class": "problem",
            "value_template": _ALARM_TEMPLATE,
            "json_attributes_template": _KINDS_TEMPLATE,
        },
    ),
    _Entity("sensor", "state", {"name": "State", "value_template": "{{ value_json.state }}"}),
    _Entity(
        "sensor",
        "score",
        {
            "name": "Score",
            "state_class": "measurement",
            "value_template": _build_maximum_template("scores", ("ok", "clipped", "flat")),
        },
    ),
    _Entity(
        "sensor",
        "order",
        {
            "name": "Model order",
            "state_class": "measurement",
            "value_template": _build_maximum_template(
                "orders", ("ok", "clipped", "flat", "warming")
            ),
        },
    ),
)


def build_id(name: str) -> str:
    """Return an id for `name` in [a-zA-Z0-9_]. Its digest separates names with the same slug."""
    slug = re.sub(r"[^a-zA-Z0-9]+", "_", name)[-_MAX_SLUG_LENGTH:].strip("_")
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:_DIGEST_LENGTH]
    return f"{DISCOVERY_ID_PREFIX}{slug}_{digest}"


def build_config_messages(
    stream: str, stream_topic: str, availability_topics: list[str]
) -> list[OutgoingMessage]:
    """Return the retained configs of `stream`, whose records are published below `stream_topic`.

    Its entities are available while each of `availability_topics` is `online`.
    """
    device_id, state_topic = build_id(stream_topic), f"{stream_topic}/state"
    shared_options = {
        "state_topic": state_topic,
        "availability": [{"topic": topic} for topic in availability_topics],
        "availability_mode": "all",
        "qos": 1,
        "device": {
            "identifiers": [device_id],
            "name": stream,
            "manufacturer": "eefstream",
            "sw_version": __version__,
        },
        "origin": {"name": "eefstream", "sw_version": __version__},
    }
    messages = []
    for entity in _ENTITIES:
        unique_id = f"{device_id}_{entity.key}"
        config = {"unique_id": unique_id, **entity.options, **shared_options}
        if "json_attributes_template" in config:
            config["json_attributes_topic"] = state_topic
        topic = f"{DISCOVERY_PREFIX}/{entity.component}/{unique_id}/config"
        messages.append(OutgoingMessage(topic, msgspec.json.encode(config), qos=1, retain=True))
    return messages
