"""Sends alarms and clears to people through Apprise, at a rate that they can read."""

import re
import time
from collections.abc import Sequence
from functools import partial

import apprise

from eefstream.errors import check_input
from eefstream.records import Alarm, Clear, Detection
from eefstream.sinks.push.messages import Message, build_message
from eefstream.sinks.push.transport import Failure, Request, classify_status, suppress_library_logs
from eefstream.state.outbox import AlarmRecord
from eefstream.streams import Output
from eefstream.text import redact_target

MAX_BURST_MESSAGES = 5
_MAX_KNOWN_ALARMS = 20_000
# Apprise reports an HTTP status only in its log. ntfy appends two digits of its own.
_LOGGED_STATUS = re.compile(r"error=([345]\d\d)(?:\d\d)?\b")


class NotifyTransport:
    """Notifies the Apprise `url`, limited by a token bucket of `MAX_BURST_MESSAGES`.

    A token is added each `refill_seconds`. More records than tokens become one digest, which
    empties the bucket. After an idle time, records are collected for `gather_seconds`.
    """

    record_types: tuple[str, ...] = ("alarm", "clear")

    def __init__(self, url: str, refill_seconds: float = 60.0, gather_seconds: float = 1.0) -> None:
        suppress_library_logs()
        self.display_name, self.identity = redact_target(f"notify:{url}"), f"notify {url}"
        # Without a timeout of its own, Apprise sends on the calling thread.
        asset = apprise.AppriseAsset(
            http_redirects=False, async_mode=False, interpret_emojis=False, service_timeout=0
        )
        self._apprise = apprise.Apprise(asset=asset)
        try:
            service = apprise.Apprise.instantiate(url, asset)
        except Exception:  # the URL parsers of plugins raise various types, which quote the URL
            service = None
        check_input(
            service is not None and self._apprise.add(service),
            f"Apprise rejects the URL of {self.display_name}: check its format",
        )
        self._refill_seconds, self._gather_seconds = refill_seconds, gather_seconds
        self._full_time = time.monotonic()  # at which the bucket is full
        self._alarms: dict[tuple[str, int], Alarm] = {}  # whose clear can still be sent

    def observe_output(self, output: Output) -> None:
        """Keep the alarms of `output`, to describe them when they clear."""
        for record in (*output.restored_alarms, *output.events):
            if isinstance(record, Alarm):
                self._alarms[record.stream, record.id] = record
            elif isinstance(record, Detection) and not record.lasting:
                self._alarms.pop((record.stream, record.id), None)
        while len(self._alarms) > _MAX_KNOWN_ALARMS:
            del self._alarms[next(iter(self._alarms))]

    def get_delay_seconds(self, is_after_idle: bool) -> float:
        """Return the time until there is a token. With `is_after_idle`, a storm can gather."""
        refill_seconds = (1 - self._count_tokens()) * self._refill_seconds
        return max(refill_seconds, self._gather_seconds if is_after_idle else 0.0)

    def build_request(self, records: Sequence[AlarmRecord]) -> Request:
        """Return the request for the first of `records`, or for the digest of all."""
        selected = records if len(records) > self._count_tokens() else [records[0]]
        events = [record for record in selected if isinstance(record, Alarm | Clear)]
        return Request(
            len(selected), partial(self._send_message, build_message(events, self._alarms))
        )

    def confirm_request(self, records: Sequence[AlarmRecord]) -> None:
        """Take the tokens for `records`, and discard the alarms that they clear."""
        now = time.monotonic()
        if len(records) > 1:
            self._full_time = now + MAX_BURST_MESSAGES * self._refill_seconds
        else:
            self._full_time = max(self._full_time, now) + self._refill_seconds
        for record in records:
            if isinstance(record, Clear):
                self._alarms.pop((record.stream, record.id), None)

    def _count_tokens(self) -> float:
        remaining_seconds = max(self._full_time - time.monotonic(), 0.0)
        return MAX_BURST_MESSAGES - remaining_seconds / self._refill_seconds

    def _send_message(self, message: Message) -> Failure | None:
        # With the text format, Apprise escapes the body for services that take HTML or Markdown.
        result = self._apprise.notify(
            message.body, message.title, message.severity, body_format=apprise.NotifyFormat.TEXT
        )
        if result:
            return None
        if match := _LOGGED_STATUS.search("\n".join(entry.message for entry in result.logs())):
            return classify_status(int(match[1]))
        return Failure("the service is unreachable, or refused the message")
