"""The entries of the push targets in `TARGETS`. Each imports its library only when it is used."""

from eefstream.sinks.clip_names import set_output_clips
from eefstream.sinks.push.sink import PushSink
from eefstream.sinks.push.target_url import resolve_url
from eefstream.sinks.push.transport import Transport
from eefstream.sinks.writer import Target
from eefstream.state.outbox import AlarmRecord, Outbox
from eefstream.streams import Output


class _TargetSink(PushSink):
    ignores_frames = True

    def __init__(self, transport: Transport, target: Target) -> None:
        outbox = Outbox(transport.identity, transport.record_types)
        target.outboxes.append(outbox)
        super().__init__(transport, outbox, target.stop)
        self._has_clips = any(to.startswith("clips:") for to in target.settings.output.to)

    def _build_restored_output(self, records: list[AlarmRecord]) -> Output:
        """The outbox has the records as they were before their clips were named."""
        output = super()._build_restored_output(records)
        return set_output_clips(output) if self._has_clips else output


class WebhookSink(_TargetSink):
    """Posts records to the URL that the location of `target` is or names."""

    def __init__(self, target: Target) -> None:
        from eefstream.sinks.push.webhook import WebhookTransport

        super().__init__(WebhookTransport(resolve_url("webhook", target.location)), target)


class NotifySink(_TargetSink):
    """Sends messages to the Apprise URL that the location of `target` is or names."""

    def __init__(self, target: Target) -> None:
        from eefstream.sinks.push.notify import NotifyTransport

        super().__init__(NotifyTransport(resolve_url("notify", target.location)), target)
