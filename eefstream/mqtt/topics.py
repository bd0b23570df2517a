"""Builds the topics that eefstream publishes to, and recognizes its own messages."""

import re
from functools import lru_cache
from typing import get_args
from urllib.parse import quote

from eefstream.records import AnyRecord

ONLINE_PAYLOAD, OFFLINE_PAYLOAD = b"online", b"offline"
DEFAULT_PREFIX = "eefstream"
# In a fleet, each tracker's presence topic is <prefix>/<filter>/tracker/status.
FILTER_STATUS_LEVEL = "tracker"
# Each tracker's own status topic is <prefix>/trackers/<id>/status.
TRACKERS_LEVEL = "trackers"
# The MQTT 5 user property of a state record that holds its tracker's id.
TRACKER_PROPERTY = "tracker"
# Home Assistant's configs are at homeassistant/<component>/<id>/config.
DISCOVERY_PREFIX, DISCOVERY_ID_PREFIX = "homeassistant", "eefstream_"
_DISCOVERY_TOPIC_PATTERN = re.compile(rf"{DISCOVERY_PREFIX}/\w+/{DISCOVERY_ID_PREFIX}\w+/config")

_PAYLOAD_PREFIX_BY_RECORD_TYPE = {
    tag: f'{{"type":"{tag}",'.encode()
    for tag in (record.__struct_config__.tag for record in get_args(AnyRecord))
}


@lru_cache(maxsize=8192)
def build_stream_topic(prefix: str, stream: str) -> str:
    """Return `prefix`/`stream`, with +, # and % in `stream` percent-encoded."""
    return f"{prefix.rstrip('/')}/" + re.sub(r"[+#%]", lambda match: quote(match[0]), stream)


def is_own_output(topic: str, payload: bytes) -> bool:
    """Return whether `payload` on `topic` is a record, a presence message or a discovery config.

    The topic's prefix is not sufficient, because input topics may share it.
    """
    last_level = topic.rpartition("/")[2]
    if last_level == "config":
        return bool(_DISCOVERY_TOPIC_PATTERN.fullmatch(topic))
    payload_prefix = _PAYLOAD_PREFIX_BY_RECORD_TYPE.get(last_level)
    return payload_prefix is not None and (
        payload.startswith(payload_prefix) or payload in (ONLINE_PAYLOAD, OFFLINE_PAYLOAD)
    )
