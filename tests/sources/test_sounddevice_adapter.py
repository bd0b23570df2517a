"""Contract test of the private sounddevice API that the adapter uses."""

import subprocess
import sys

RESCAN_SCRIPT = """
from eefstream.sources.sounddevice_adapter import import_sounddevice, refresh_device_list

def print_is_listed():
    devices = import_sounddevice().query_devices()
    print(any(device["name"] == "eefmic" for device in devices), flush=True)

print_is_listed()
input()
print_is_listed()
refresh_device_list()
print_is_listed()
"""


def test_a_device_connected_after_start_up_is_listed_only_after_a_rescan(microphone):
    microphone.stop_server()
    with subprocess.Popen(
        [sys.executable, "-c", RESCAN_SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=microphone.env,
        text=True,
    ) as process:
        assert process.stdout.readline() == "False\n"
        microphone.start_server()
        assert process.communicate("\n", timeout=60)[0].split() == ["False", "True"]
