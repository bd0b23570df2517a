"""`eefstream devices`."""

import argparse

from eefstream.errors import check_input
from eefstream.settings import Settings
from eefstream.sources.audio import AUDIO_PREFIX
from eefstream.sources.audio_device import list_input_devices
from eefstream.text import escape_control_characters


def run_devices(_arguments: argparse.Namespace, _settings: Settings) -> int:
    """Print a line per audio input device, and return the exit status."""
    devices = list_input_devices()
    check_input(devices, "there is no audio input on this machine")
    for device in devices:
        details = (
            f"up to {device['max_input_channels']} channels, {device['default_samplerate']:g} Hz"
        )
        if device["default"]:
            details += ", the default"
        name = escape_control_characters(device["name"])
        print(f"{AUDIO_PREFIX}{device['index']:<3} {name}  ({details})")
    return 0
