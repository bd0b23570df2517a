"""Posts each alarm, detection and clear to a URL, as its JSON record."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from eefstream import __version__
from eefstream.errors import InputError, check_input
from eefstream.sinks.push.transport import Failure, Request, classify_status, suppress_library_logs
from eefstream.state.outbox import AlarmRecord
from eefstream.streams import Output
from eefstream.text import redact_target

_MAX_TIMEOUT_SECONDS = 20.0
_MAX_RESPONSE_BYTES = 2**16
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"eefstream/{__version__}"}
_INVALID_URL_MESSAGE = (
    "invalid webhook URL: it needs http:// or https://, a host and a valid port, "
    "and a password must be percent-encoded"
)


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Report no redirect. Otherwise `requests` reads its whole body and parses its URL."""


class WebhookTransport:
    """Posts to `url`. `timeout_seconds` applies to connecting and to each read."""

    record_types: tuple[str, ...] = ("alarm", "detection", "clear")

    def __init__(self, url: str, timeout_seconds: float = 5.0) -> None:
        suppress_library_logs()
        self._session, self._timeout_seconds = _Session(), timeout_seconds
        self._session.headers.update(_HEADERS)
        try:
            parts = urlsplit(url)
            self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            requests.Request("POST", self._url).prepare()
        except (ValueError, requests.RequestException):
            raise InputError(_INVALID_URL_MESSAGE) from None
        check_input(parts.scheme in ("http", "https") and parts.hostname, _INVALID_URL_MESSAGE)
        # Reading the proxies and the CA file from the environment would dominate each request.
        environment = self._session.merge_environment_settings(self._url, {}, None, None, None)
        self._session.proxies, self._session.verify = environment["proxies"], environment["verify"]
        self._session.trust_env = False
        if parts.username is not None:
            login = unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
            self._session.auth = requests.auth.HTTPBasicAuth(*login)
        self.display_name = redact_target(url)
        # Without the password, so that correcting it keeps the outbox.
        self.identity = f"webhook {parts.username or ''} {self._url}"

    def observe_output(self, output: Output) -> None:
        """Ignore `output`, because a record is posted as it is."""

    def get_delay_seconds(self, is_after_idle: bool) -> float:
        """Return 0, because a webhook has no rate limit."""
        return 0.0

    def build_request(self, records: Sequence[AlarmRecord]) -> Request:
        """Return the request for the first of `records`."""
        return Request(1, partial(self._send_body, msgspec.json.encode(records[0])))

    def confirm_request(self, records: Sequence[AlarmRecord]) -> None:
        """Ignore `records`, because no request depends on an earlier one."""

    def _send_body(self, body: bytes) -> Failure | None:
        timeout = self._timeout_seconds
        try:
            response = self._session.post(
                self._url, body, timeout=timeout, allow_redirects=False, stream=True
            )
        except requests.ReadTimeout:
            # A slow receiver would otherwise get the same record for ever.
            self._timeout_seconds = min(2 * timeout, _MAX_TIMEOUT_SECONDS)
            return Failure("the response timed out")
        except requests.RequestException as error:
            return Failure(_describe_connection_error(error))
        with response, suppress(requests.RequestException):
            if response.raw.length_remaining in range(_MAX_RESPONSE_BYTES):
                _ = response.content  # a connection is reused only after its response is read
        if 200 <= response.status_code < 300:
            return None
        return classify_status(response.status_code, _parse_retry_after(response))


def _parse_retry_after(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (InvalidHeader, ValueError, OverflowError):
        return 0.0


def _describe_connection_error(error: requests.RequestException) -> str:
    """Use only the system's text for the root cause, because the others contain the URL."""
    cause: BaseException | None = error
    while cause:
        if reason := getattr(cause, "verify_message", None):
            return f"invalid TLS certificate ({reason}): for a private CA, set REQUESTS_CA_BUNDLE"
        if isinstance(cause, OSError) and cause.errno and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return "the connection timed out" if isinstance(error, requests.Timeout) else "no response"
