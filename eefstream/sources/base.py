"""The interface of a kind of source."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from eefstream.settings import Settings
from eefstream.sources.settings_updates import SettingsUpdates
from eefstream.streams import Source, SourceScope


class SourceContext(NamedTuple):
    """What all sources of a run share."""

    settings: Settings
    stop: asyncio.Event
    """Sources end when this is set."""
    inspecting: bool = False
    """True for `eefstream inspect`, which needs no sample rate and retries no first connection."""
    updates: SettingsUpdates | None = None
    """Announces reloaded settings, if the run can reload them."""
    scopes: dict[Source, SourceScope] | None = None
    """Receives the scope of each source, if the run can have a state directory."""

    def set_scope(self, source: Source, scope: SourceScope) -> Source:
        """Register `scope` as that of `source`, and return `source`."""
        if self.scopes is not None:
            self.scopes[source] = scope
        return source


class SourceKind(NamedTuple):
    """An entry of the source registry. The registry applies transforms and pacing."""

    open_sources: Callable[[list[str], SourceContext], Iterable[Source]]
    """Takes all of the run's source names of this kind, and returns their sources."""
    is_live: bool = False
    """Samples arrive whether or not they are read, so `--realtime` does not apply."""
    has_wall_clock_duration: bool = False
    """The source applies `--duration` itself, as elapsed time instead of a sample count."""
