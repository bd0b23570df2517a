"""Finds a PortAudio input device, and keeps it open."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from eefstream.arrays import Array
from eefstream.errors import InputError, check_input
from eefstream.setting_groups import InputSettings
from eefstream.sources.sounddevice_adapter import import_sounddevice, refresh_device_list
from eefstream.streams import STALL_SECONDS

_BLOCKS_PER_SECOND = 100
_LATENCY_SECONDS, _POLL_SECONDS, _RETRY_SECONDS = 0.1, 0.1, 0.5
_REOPEN_TIMEOUT_SECONDS = 2 * STALL_SECONDS

_portaudio_lock = threading.Lock()  # PortAudio is not thread-safe
_open_streams: set[Any] = set()


def list_input_devices() -> list[dict[str, Any]]:
    """Return PortAudio's description of each input device, with a boolean `default` added."""
    sounddevice = import_sounddevice()
    default_index = sounddevice.default.device[0]
    return [
        device | {"default": device["index"] == default_index}
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def find_input_device(query: str) -> dict[str, Any]:
    """Return the device for `query`: an index, a name, part of a name, or "" for the default."""
    devices = list_input_devices()
    check_input(devices, "no audio input device was found")
    if not query:
        return next((device for device in devices if device["default"]), devices[0])
    for device in devices:
        if query in (device["name"], str(device["index"])):
            return device
    matches = [device for device in devices if query.lower() in device["name"].lower()]
    check_input(matches, f"no audio input matches {query!r}: see eefstream devices")
    names = ", ".join(device["name"] for device in matches)
    check_input(len(matches) == 1, f"{query!r} matches {names}: give the full name or the index")
    return matches[0]


def _list_same_model(device: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the inputs that differ from `device` at most in their ALSA card number."""

    def get_model(entry: dict[str, Any]) -> tuple[str, int | None]:
        return re.sub(r"\(hw:\d+", "", entry["name"]), entry.get("hostapi")

    return [entry for entry in list_input_devices() if get_model(entry) == get_model(device)]


class DeviceIdentity:
    """Finds `device` again after a reconnection, which can change its index and card number."""

    def __init__(self, device: dict[str, Any]) -> None:
        self._device = device
        self._model_names = sorted(entry["name"] for entry in _list_same_model(device))
        self.is_ambiguous = self._model_names.count(device["name"]) > 1

    def find_index(self) -> int:
        """Return the current index, or raise `InputError` if another device could be mistaken."""
        name, candidates = self._device["name"], _list_same_model(self._device)
        if len(self._model_names) > 1:
            # Card numbers are reused, so one identifies a device only if all of them are present.
            is_complete = Counter(self._model_names) <= Counter(e["name"] for e in candidates)
            candidates = [entry for entry in candidates if is_complete and entry["name"] == name]
        check_input(len(candidates) == 1, f"{name} is not connected")
        return candidates[0]["index"]


class AudioDevice:
    """The input device that matches `query`, with the `rate` and `channels` of `settings`."""

    def __init__(self, query: str, settings: InputSettings) -> None:
        self._sounddevice = import_sounddevice()
        with _portaudio_lock:
            device = find_input_device(query)
            self._identity = DeviceIdentity(device)
        self._name, self._index = device["name"], device["index"]
        self.rate: float = settings.rate or device["default_samplerate"]
        self._channel_count = settings.channels or 1
        max_channels = device["max_input_channels"]
        check_input(
            self._channel_count <= max_channels,
            f"channels must be at most {max_channels} for {self._name}, got {self._channel_count}",
        )
        self.closed, self._stream_finished = threading.Event(), threading.Event()
        self._last_callback_time = time.monotonic()

    def capture_samples(
        self, on_samples: Callable[[Array, float, bool], None], on_error: Callable[[str], None]
    ) -> None:
        """Record until `closed` is set, and reopen the device whenever it stops.

        `on_samples` receives the samples, their monotonic arrival time and the overflow flag.
        `on_error` receives a message if the device cannot be opened or identified. Call this on a
        dedicated thread, because opening and closing a device can block indefinitely.
        """

        def forward_samples(samples: Array, _row_count: int, _times: Any, flags: Any) -> None:
            self._last_callback_time = time.monotonic()
            on_samples(samples.copy(), self._last_callback_time, bool(flags.input_overflow))

        was_opened = False
        while not self.closed.is_set():
            try:
                stream = self._open_stream(forward_samples, is_reopening=was_opened)
            except (self._sounddevice.PortAudioError, InputError) as error:
                if not was_opened:
                    on_error(f"cannot record {self._name} at {self.rate:g} Hz: {error.args[0]}")
                    return
            else:
                was_opened = True
                self._wait_until_stopped()
                stream.close(ignore_errors=True)
                _open_streams.discard(stream)
                if self._identity.is_ambiguous and not self.closed.is_set():
                    on_error(f"{self._name} stopped, and is not reopened: its name is not unique")
                    return
            self.closed.wait(_RETRY_SECONDS)

    def _wait_until_stopped(self) -> None:
        self._last_callback_time = time.monotonic()
        while not (self._stream_finished.wait(_POLL_SECONDS) or self.closed.is_set()):
            if time.monotonic() - self._last_callback_time > _REOPEN_TIMEOUT_SECONDS:
                return

    def _open_stream(self, callback: Callable[..., None], is_reopening: bool) -> Any:
        with _portaudio_lock:
            if is_reopening and not _open_streams:
                refresh_device_list()
            if is_reopening:  # another device's thread can also have refreshed the list
                self._index = self._identity.find_index()
            self._stream_finished.clear()
            stream = self._sounddevice.InputStream(
                samplerate=self.rate,
                blocksize=round(self.rate / _BLOCKS_PER_SECOND),
                device=self._index,
                channels=self._channel_count,
                dtype="float32",
                latency=_LATENCY_SECONDS,
                callback=callback,
                finished_callback=self._stream_finished.set,
            )
            stream.start()
            _open_streams.add(stream)
        return stream
