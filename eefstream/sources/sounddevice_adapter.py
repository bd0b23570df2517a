"""Imports sounddevice. The only module that uses its private API."""

from typing import Any

from eefstream.errors import InputError


def import_sounddevice() -> Any:
    """Return the sounddevice module, or raise `InputError` if PortAudio is not installed."""
    try:
        import sounddevice
    except OSError:
        commands = "apt install libportaudio2, dnf install portaudio or brew install portaudio"
        raise InputError(f"audio devices require PortAudio: {commands}") from None
    return sounddevice


def refresh_device_list() -> None:
    """Restart PortAudio, which enumerates devices only at start-up. No stream may be open."""
    sounddevice = import_sounddevice()
    sounddevice._terminate()
    sounddevice._initialize()
