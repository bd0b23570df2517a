"""What a receiver of records provides, and the classification of its failures."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple, Protocol

from eefstream.state.outbox import AlarmRecord
from eefstream.streams import Output

# These concern the target and not one record, so skipping the record would lose all of them.
_REMEDY_BY_STATUS = {
    401: "check the credentials in the URL",
    403: "check the credentials in the URL, and their permissions",
    404: "check the path of the URL",
    405: "the URL must accept POST",
    407: "check the credentials of the proxy",
    410: "check the path of the URL",
}
_TRANSIENT_CLIENT_STATUSES = (408, 421, 423, 425, 429)


@dataclass(frozen=True)
class Failure:
    """A failed attempt. `cause` contains no text from the URL, a library or the receiver."""

    cause: str
    is_permanent: bool = False
    retry_after_seconds: float = 0.0


class Request(NamedTuple):
    """A message that stands for the oldest `record_count` records."""

    record_count: int
    send_message: Callable[[], Failure | None]
    """Makes one blocking attempt, on a thread. Returns None on success."""


class Transport(Protocol):
    """The part of delivery that differs between kinds of receiver."""

    display_name: str
    """The target without its secrets."""
    identity: str
    """Identifies the receiver across restarts. It can contain secrets."""
    record_types: tuple[str, ...]

    def observe_output(self, output: Output) -> None:
        """Note `output`, before its records are queued."""

    def get_delay_seconds(self, is_after_idle: bool) -> float:
        """Return the wait before the next request. `is_after_idle`: the queue was empty."""

    def build_request(self, records: Sequence[AlarmRecord]) -> Request:
        """Return the request for the start of `records`, the queue, which is not empty."""

    def confirm_request(self, records: Sequence[AlarmRecord]) -> None:
        """Note that the request for `records` was delivered or permanently refused."""


def classify_status(status: int, retry_after_seconds: float = 0.0) -> Failure:
    """Return the failure for the HTTP `status`, which is not 2xx."""
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    cause = f"HTTP {status} {phrase}".rstrip()
    if 300 <= status < 400:
        return Failure(f"{cause}: redirects are not followed, so give the final URL")
    if status in _REMEDY_BY_STATUS:
        return Failure(f"{cause}: {_REMEDY_BY_STATUS[status]}", False, retry_after_seconds)
    is_permanent = 400 <= status < 500 and status not in _TRANSIENT_CLIENT_STATUSES
    return Failure(cause, is_permanent, retry_after_seconds)


def suppress_library_logs() -> None:
    """Keep the log records of the HTTP libraries, which contain URLs, from the root handlers."""
    for name in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):
        logger = logging.getLogger(name)
        logger.propagate = False
        if not logger.handlers:  # without a handler, warnings would go to stderr
            logger.addHandler(logging.NullHandler())
