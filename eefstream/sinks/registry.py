"""Maps `--to` values to sinks. An unusable target fails here, before tracking starts."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from eefstream.errors import check_input
from eefstream.file_locks import FILE_LOCKS, FileIdentity, get_file_identity
from eefstream.formats.registry import SOUND_SUFFIXES
from eefstream.mqtt.address import is_mqtt_url
from eefstream.registry import Registry
from eefstream.settings import Settings
from eefstream.sinks.clip_names import add_clip_names
from eefstream.sinks.writer import Target
from eefstream.sources.registry import has_live_source
from eefstream.state.outbox import Outbox
from eefstream.streams import Output, Sink

BUS_KIND = "bus"  # selected by an MQTT URL
PUSH_KINDS = ("webhook", "notify")
NETWORK_KINDS = (BUS_KIND, *PUSH_KINDS)
_DEFAULT_KIND = ".jsonl"

TARGETS = Registry[Callable[[Target], Sink]](
    "target",
    {
        ".jsonl": "eefstream.sinks.jsonl:JsonLinesWriter",
        ".ndjson": "eefstream.sinks.jsonl:JsonLinesWriter",
        ".log": "eefstream.sinks.jsonl:JsonLinesWriter",
        ".json": "eefstream.sinks.jsonl:JsonLinesWriter",
        ".txt": "eefstream.sinks.jsonl:JsonLinesWriter",
        ".csv": "eefstream.sinks.spreadsheet:CsvWriter",
        ".tsv": "eefstream.sinks.spreadsheet:TsvWriter",
        ".html": "eefstream.sinks.report:ReportWriter",
        ".htm": "eefstream.sinks.report:ReportWriter",
        "jsonl": "eefstream.sinks.jsonl:JsonLinesWriter",
        "raven": "eefstream.sinks.labels:RavenWriter",
        "audacity": "eefstream.sinks.labels:AudacityWriter",
        "clips": "eefstream.sinks.clips:ClipWriter",
        "webhook": "eefstream.sinks.push.factories:WebhookSink",
        "notify": "eefstream.sinks.push.factories:NotifySink",
        BUS_KIND: "eefstream.sinks.mqtt:MqttSink.create_from_target",
    },
)
"""A name with a leading dot is a lower-case file suffix. Any other is the prefix in NAME:PATH."""


class ParsedTarget(NamedTuple):
    """A name in `TARGETS`, and the path or URL to write to."""

    kind: str
    location: str


def parse_target(target: str) -> ParsedTarget:
    """Return the kind and location of `target`, a `--to` value."""
    if is_mqtt_url(target):
        return ParsedTarget(BUS_KIND, target)
    prefix, colon, path = target.partition(":")
    if colon and prefix.lower() in ("http", "https"):
        return ParsedTarget("webhook", target)
    if colon and prefix in PUSH_KINDS:
        check_input(path, f"--to {target} needs a URL, env:NAME or file:PATH after the colon")
        return ParsedTarget(prefix, path)
    check_input(
        "://" not in target,  # the target is omitted, because it can contain a token
        "a --to URL must begin with mqtt:// or http:// or their TLS forms, "
        "or with notify: before an Apprise URL",
    )
    prefixes = [kind for kind in TARGETS if not kind.startswith(".") and kind != BUS_KIND]
    if colon and prefix in prefixes:
        check_input(path, f"--to {target} needs a path after the colon")
        # The shell does not expand a ~ that follows a colon.
        return ParsedTarget(prefix, str(Path(path).expanduser()))
    suffix = Path(target).suffix.lower()
    check_input(
        suffix not in SOUND_SUFFIXES,
        f"--to {target} is an audio file: to save the audio of detections, use --to clips:DIR",
    )
    has_prefix = colon and len(prefix) > 1 and prefix.isalpha()  # one letter is a Windows drive
    choices = ", ".join(f"{name}:" for name in prefixes)
    check_input(not has_prefix, f"unknown --to prefix '{prefix}:': choose from {choices}")
    suffixes = [kind for kind in TARGETS if kind.startswith(".")]
    check_input(
        not suffix or suffix in suffixes,
        f"--to {target}: {suffix} is not an output format: choose from {', '.join(suffixes)}, "
        f"or name the format with a prefix: {choices}",
    )
    return ParsedTarget(suffix or _DEFAULT_KIND, target)


def get_target_identity(target: str) -> FileIdentity:
    """Return a value that is equal for each `--to` value with the same file or URL as `target`."""
    return get_file_identity(Path(parse_target(target).location))


def can_write_frames(target: str) -> bool:
    """Return whether `--frames` affects `target`, a `--to` value."""
    return not getattr(TARGETS.load_entry(parse_target(target).kind), "ignores_frames", False)


def list_sink_warm_ups(targets: list[str]) -> list[Callable[[Output], None]]:
    """Return the `load_kernels` of each sink that has one, for the `--to` values in `targets`."""
    entries = [TARGETS.load_entry(parse_target(target).kind) for target in targets]
    return [entry.load_kernels for entry in entries if hasattr(entry, "load_kernels")]


def open_sinks(
    targets: list[str],
    settings: Settings,
    stop: asyncio.Event,
    exit_stack: ExitStack,
    outboxes: list[Outbox] | None = None,
) -> list[Sink]:
    """Return a sink for each distinct `--to` value in `targets`, configured by `settings`.

    `stop` signals shutdown to the sinks, and their files stay open until `exit_stack` closes.
    The outboxes of the sinks are appended to `outboxes`.
    """
    outboxes = [] if outboxes is None else outboxes
    parsed_targets = list(dict.fromkeys(map(parse_target, targets)))
    paths = [
        Path(location).resolve() for kind, location in parsed_targets if kind not in NETWORK_KINDS
    ]
    identities = list(map(get_file_identity, paths))
    for path, identity in zip(paths, identities, strict=True):
        check_input(
            identities.count(identity) == 1, f"{path} is named by two targets: give each its own"
        )
    sinks = [
        TARGETS.load_entry(kind)(
            Target(
                location, settings, stop, exit_stack, has_live_source(settings), outboxes=outboxes
            )
        )
        for kind, location in parsed_targets
    ]
    FILE_LOCKS.release_retained_locks()  # of the targets that a reload has removed
    has_clips = any(kind == "clips" for kind, _ in parsed_targets)
    return [add_clip_names(sink) for sink in sinks] if has_clips else sinks
