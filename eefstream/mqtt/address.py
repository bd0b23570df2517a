"""Parses MQTT URLs and resolves credentials. No message or repr includes the password."""

import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from eefstream.errors import InputError, check_input
from eefstream.setting_groups import BrokerSettings, MqttSettings

# urlsplit would parse the wildcard # as the start of a fragment.
_URL_PATTERN = re.compile(
    r"mqtt(?P<tls>s?)://(?:(?P<user>[^:/]*?)(?::(?P<password>[^/]*))?@)?"
    r"(?P<host>\[[\w:.%]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?(?:/(?P<topic>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_VALID_WILDCARD_PATTERN = re.compile(r"(?<![^/])(\+(?![^/])|#$)")
_USERNAME_VARIABLE, _PASSWORD_VARIABLE = "EEFSTREAM_MQTT_USERNAME", "EEFSTREAM_MQTT_PASSWORD"
MAX_TOPIC_LENGTH = 1024  # characters


def is_mqtt_url(name: str) -> bool:
    """Return whether `name`, a source or a target, has an MQTT scheme."""
    return name.lower().startswith(("mqtt:", "mqtts:"))


@dataclass(frozen=True)
class Address:
    """A broker and its credentials. `topic` is a topic, a topic filter or a prefix."""

    host: str
    port: int
    topic: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None

    @property
    def broker(self) -> str:
        """HOST:PORT."""
        return f"{self.host}:{self.port}"


class _Endpoint(NamedTuple):
    """What identifies the recipient of a login."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


def _match_url(url: str) -> re.Match[str]:
    match = _URL_PATTERN.fullmatch(url)
    if not match or not 0 < int(match["port"] or 1) < 65536:
        # The URL is omitted because a password in a malformed URL cannot be redacted reliably.
        raise InputError("invalid MQTT URL: expected mqtt://HOST:PORT/TOPIC, or mqtts:// for TLS")
    return match


def _get_endpoint(url_match: re.Match[str]) -> _Endpoint:
    scheme, default_port = ("mqtts", 8883) if url_match["tls"] else ("mqtt", 1883)
    return _Endpoint(scheme, url_match["host"].lower(), int(url_match["port"] or default_port))


def _parse_broker_sections(settings: MqttSettings) -> dict[_Endpoint, BrokerSettings]:
    """Return `settings.brokers` by endpoint, or raise `InputError` if a section is invalid."""
    sections: dict[_Endpoint, BrokerSettings] = {}
    for url, section in settings.brokers.items():
        match = _URL_PATTERN.fullmatch(url)
        if not match or match["topic"] or match["user"] is not None:
            raise InputError('a broker section must be named [brokers."mqtt[s]://HOST:PORT"]')
        header, endpoint = f'[brokers."{url}"]', _get_endpoint(match)
        check_input(endpoint not in sections, f"{header} repeats a section for {endpoint}")
        check_input(
            not (section.password_file and section.password_env),
            f"{header}: give password_file or password_env, not both",
        )
        check_input(
            match["tls"] or not (section.ca_file or section.cert_file),
            f"{header}: ca_file and cert_file need TLS: use mqtts:// instead of mqtt://",
        )
        sections[endpoint] = section
    return sections


def find_unused_brokers(urls: Iterable[str], settings: MqttSettings) -> list[str]:
    """Return the keys of `settings.brokers` that are the broker of none of `urls`."""
    endpoints = {_get_endpoint(_match_url(url)) for url in filter(is_mqtt_url, urls)}
    return [url for url in settings.brokers if _get_endpoint(_match_url(url)) not in endpoints]


def validate_logins(urls: Iterable[str], settings: MqttSettings) -> None:
    """Raise `InputError` if the run-wide password of `settings` would reach several brokers.

    `urls` are all sources and targets of the run.
    """
    sections = _parse_broker_sections(settings)
    if not (settings.password_file or os.environ.get(_PASSWORD_VARIABLE)):
        return
    matches = map(_match_url, filter(is_mqtt_url, urls))
    recipients = {_get_endpoint(match) for match in matches if not match["password"]}
    names = sorted(map(str, recipients - sections.keys()))
    origin = "password_file" if settings.password_file else _PASSWORD_VARIABLE
    check_input(
        len(names) <= 1,
        f"{origin} is ambiguous with several brokers ({', '.join(names)}): "
        'give each login in a [brokers."URL"] section of a config',
    )


def _select_broker_settings(endpoint: _Endpoint, settings: MqttSettings) -> BrokerSettings:
    """Return the section for `endpoint`, or else the run-wide settings and environment."""
    if (section := _parse_broker_sections(settings).get(endpoint)) is not None:
        return msgspec.structs.replace(section, ca_file=section.ca_file or settings.ca_file)
    return BrokerSettings(
        username=settings.username or os.environ.get(_USERNAME_VARIABLE),
        password_file=settings.password_file,
        password_env=_PASSWORD_VARIABLE if os.environ.get(_PASSWORD_VARIABLE) else None,
        ca_file=settings.ca_file,
        cert_file=settings.cert_file,
        key_file=settings.key_file,
    )


def list_earlier_filters(addresses: list[Address], position: int) -> list[str]:
    """Return the topic filters before `position` in `addresses` that have the same broker."""
    broker = addresses[position].broker
    return [address.topic for address in addresses[:position] if address.broker == broker]


def parse_address(
    url: str, settings: MqttSettings, allow_wildcards: bool, default_topic: str = ""
) -> Address:
    """Parse `url`, mqtt[s]://HOST:PORT/TOPIC, with the credentials and certificates of `settings`.

    `allow_wildcards` permits + and # in the topic. `default_topic` is the topic if `url` has none.
    """
    match = _match_url(url)
    topic = match["topic"] or default_topic
    check_input(topic, f"the MQTT URL has no topic: add one, as in mqtt://{match['host']}/plant/#")
    validate_topic(topic, allow_wildcards)
    endpoint = _get_endpoint(match)
    broker_settings = _select_broker_settings(endpoint, settings)
    username, password = _resolve_credentials(match, broker_settings)
    tls = _create_tls_context(broker_settings) if match["tls"] else None
    return Address(match["host"].strip("[]"), endpoint.port, topic, username, password, tls)


def validate_topic(topic: str, allow_wildcards: bool) -> None:
    """Raise `InputError` unless `topic` is a topic, or a filter if `allow_wildcards`."""
    check_input(
        topic.isprintable() and len(topic) <= MAX_TOPIC_LENGTH,
        f"an MQTT topic must have at most {MAX_TOPIC_LENGTH:,} characters, all printable",
    )
    if allow_wildcards:
        literal_part = _VALID_WILDCARD_PATTERN.sub("", topic)
        rule = "+ and # must be whole levels, and # must be the last"
    else:
        literal_part, rule = topic, "a topic to publish to cannot contain + or #"
    check_input(not {"+", "#"} & set(literal_part), f"invalid topic {topic}: {rule}")


def _resolve_credentials(
    url_match: re.Match[str], settings: BrokerSettings
) -> tuple[str | None, str | None]:
    """Return the username and password: from the URL, or else from `settings`."""
    username = unquote(url_match["user"] or "") or settings.username
    password = unquote(url_match["password"] or "") or None
    if not password and settings.password_file:
        password = Path(settings.password_file).read_text("utf-8-sig", "replace").rstrip("\r\n")
    if not password and settings.password_env:
        password = os.environ.get(settings.password_env)
        # The value is omitted because users may mistake it for the password itself.
        endpoint = _get_endpoint(url_match)
        check_input(password, f"the variable that password_env names for {endpoint} is not set")
    check_input(username or not password, "an MQTT password requires --username")
    return username, password


def _create_tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        paths = ", ".join(filter(None, (settings.ca_file, settings.cert_file, settings.key_file)))
        raise InputError(f"cannot load the certificates in {paths}: {error.strerror}") from None
    return context
