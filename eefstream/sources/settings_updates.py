"""Passes reloaded settings to running sources."""

from collections.abc import Callable

from eefstream.settings import Settings

StreamPredicate = Callable[[str], bool]  # takes a stream's name


class SettingsUpdates:
    """Holds the latest `settings` of a run, for streams that start from now on."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.listeners: list[Callable[[Settings, StreamPredicate], None]] = []

    def publish_settings(self, settings: Settings, is_changed: StreamPredicate) -> None:
        """Replace the settings. Each listener restarts its streams for which `is_changed` holds."""
        self.settings = settings
        for listener in self.listeners:
            listener(settings, is_changed)
