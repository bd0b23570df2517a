"""Opens sources by name. The module of a kind is imported only when a name has its scheme."""

import asyncio

from eefstream.errors import check_input
from eefstream.framing.geometry import MAX_CHANNELS, MAX_RATE
from eefstream.registry import Registry
from eefstream.setting_groups import InputSettings
from eefstream.settings import Settings
from eefstream.sources.base import SourceContext, SourceKind
from eefstream.sources.envelopes import build_envelope_factories
from eefstream.sources.files import FILE_SOURCE
from eefstream.sources.sections import drop_excluded_streams
from eefstream.sources.settings_updates import SettingsUpdates
from eefstream.streams import BandLookup, Source, SourceScope
from eefstream.transforms.base import TransformFactory
from eefstream.transforms.chain import transform_source
from eefstream.transforms.pace import pace_source
from eefstream.transforms.registry import build_transform_factories, validate_transforms

# The keys are the SCHEME of a name SCHEME:ADDRESS, in lower case. Any other name is a path.
SOURCES: Registry[SourceKind] = Registry(
    "source scheme",
    {
        "audio": "eefstream.sources.audio:AUDIO_SOURCE",
        "mqtt": "eefstream.sources.mqtt:MQTT_SOURCE",
        "mqtts": "eefstream.sources.mqtt:MQTT_SOURCE",
    },
)


def _get_source_kind(name: str) -> SourceKind:
    scheme, colon, _ = name.lower().partition(":")
    if "://" in name or (colon and scheme in SOURCES):
        return SOURCES.load_entry(scheme)
    return FILE_SOURCE


def is_live_source(name: str) -> bool:
    """Return whether the source called `name` produces samples even when it is not read."""
    return _get_source_kind(name).is_live


def has_live_source(settings: Settings) -> bool:
    """Return whether any of `settings.sources` is live."""
    return any(map(is_live_source, settings.sources))


def open_sources(
    settings: Settings,
    stop: asyncio.Event,
    inspecting: bool = False,
    updates: SettingsUpdates | None = None,
    scopes: dict[Source, SourceScope] | None = None,
) -> list[Source]:
    """Return a transformed source for each distinct name or file sequence in `settings.sources`.

    No source is read until it is iterated. The other parameters are as in `SourceContext`.
    """
    check_input(settings.sources, "no source is given: name a file, or run eefstream demo")
    validate_sample_layout(settings.input)
    validate_transforms(settings.input)
    names_by_kind: dict[SourceKind, list[str]] = {}
    for name in dict.fromkeys(settings.sources):
        names_by_kind.setdefault(_get_source_kind(name), []).append(name)
    context = SourceContext(settings, stop, inspecting, updates, scopes)
    sources = []
    for kind, names in names_by_kind.items():
        default_scope = SourceScope(names[0].partition(":")[0].lower(), kind.is_live, kind.is_live)
        for source in kind.open_sources(names, context):
            scope = scopes.pop(source, default_scope) if scopes else default_scope
            lookups: list[BandLookup] = []
            transformed = _apply_transforms(source, kind, context, lookups)
            sources.append(context.set_scope(transformed, scope._replace(band_lookups=lookups)))
    return sources


def apply_replay_transforms(source: Source, settings: Settings, stop: asyncio.Event) -> Source:
    """Return the recording `source` with the duration, transforms and pacing of `settings`.

    Pacing ends when `stop` is set.
    """
    return _apply_transforms(source, FILE_SOURCE, SourceContext(settings, stop), [])


def _apply_transforms(
    source: Source, kind: SourceKind, context: SourceContext, band_lookups: list[BandLookup]
) -> Source:
    settings, stop, updates = context.settings, context.stop, context.updates

    def resolve_stream(stream: str) -> Settings:
        return (updates.settings if updates else settings).resolve_stream(stream)

    def build_factories(stream: str) -> list[TransformFactory]:
        resolved = resolve_stream(stream)
        has_own_duration = resolved.input.duration != settings.input.duration
        limit_duration = has_own_duration or not kind.has_wall_clock_duration
        return [
            *build_transform_factories(resolved.input, limit_duration, resolved.model.rpm_channel),
            *build_envelope_factories(resolved, band_lookups),
        ]

    if updates or any(section.values.get("exclude") for section in settings.streams):
        source = drop_excluded_streams(source, resolve_stream)
    if updates or settings.streams or build_factories(""):
        source = transform_source(source, build_factories)
    return pace_source(source, stop) if settings.input.realtime and not kind.is_live else source


def validate_sample_layout(settings: InputSettings) -> None:
    """Raise `InputError` if the rate or the channel count of `settings` is out of range."""
    rate, channel_count = settings.rate, settings.channels
    check_input(
        rate is None or 0 < rate <= MAX_RATE,
        f"rate must be above 0 and at most {MAX_RATE:g} Hz, got {rate}",
    )
    check_input(
        channel_count is None or 0 < channel_count <= MAX_CHANNELS,
        f"channels must be 1 to {MAX_CHANNELS:,}, got {channel_count}",
    )
