"""Detects the encoding of a payload, and decodes it."""

import io

import numpy as np

from eefstream.errors import InputError, check_input
from eefstream.formats.pcm import decode_samples, get_sample_format
from eefstream.formats.pipe import read_pipe
from eefstream.formats.timestamps import parse_timezone
from eefstream.formats.wav import MAGICS
from eefstream.framing.geometry import MAX_RATE
from eefstream.mqtt.binary_frame import FRAME_MAGIC, decode_frame
from eefstream.mqtt.json_payload import DocumentParser, decode_json
from eefstream.mqtt.message import MIN_RATE, SampleMessage
from eefstream.mqtt.text_payload import decode_line_protocol, parse_delimited_numbers
from eefstream.setting_groups import InputSettings

MAX_PAYLOAD_BYTES, MAX_MESSAGE_CHANNELS = 2**23, 256

_MISSING_VALUE_TOKENS = (b"", b"nan", b"none", b"null", b"unknown", b"unavailable")


class PayloadParser:
    """Parses payloads with the format, rate, channels, field and timezone of `settings`."""

    def __init__(self, settings: InputSettings) -> None:
        check_input(not settings.column, "--column does not apply to MQTT sources: use --field")
        self._settings = settings
        self._sample_format = get_sample_format(settings.format) if settings.format else None
        field_paths = tuple(path for paths in settings.field for path in paths.split(","))
        self._document_parser = DocumentParser(field_paths, parse_timezone(settings.timezone))

    def parse_payload(self, payload: bytes) -> list[SampleMessage]:
        """Return a message for each series in `payload`, or none if it marks a missing value.

        Raises `InputError` if `payload` is invalid.
        """
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise InputError(f"payload exceeds the limit of {MAX_PAYLOAD_BYTES >> 20} MB")
        messages = self._decode_payload(payload)
        for message in messages:
            if message.rate is None:
                message.rate = self._settings.rate
            _validate_message(message)
        return messages

    def _decode_payload(self, payload: bytes) -> list[SampleMessage]:
        if payload.startswith(FRAME_MAGIC):
            return [decode_frame(payload)]
        if payload.startswith(MAGICS):
            blocks = list(read_pipe(io.BytesIO(payload), "payload", self._settings))
            samples = np.concatenate([block.samples for block in blocks])
            return [SampleMessage(samples, "WAV", blocks[0].rate)]
        if self._sample_format:
            samples = decode_samples(payload, self._sample_format, self._settings.channels or 1)
            return [SampleMessage(samples, f"raw {self._sample_format.name}")]
        return self._decode_text(payload.rstrip(b"\0"))  # C firmware may send the terminator

    def _decode_text(self, payload: bytes) -> list[SampleMessage]:
        if len(payload) < 16 and payload.strip(b'" \r\n').lower() in _MISSING_VALUE_TOKENS:
            return []
        if (document := decode_json(payload)) is not None:
            return self._document_parser.parse_document(document)
        text = payload.decode(errors="replace").strip()
        if "=" in text:
            metrics = decode_line_protocol(text)
            return self._document_parser.parse_rows(metrics, "InfluxDB line protocol")
        return [parse_delimited_numbers(text, self._settings.channels, self._settings.decimal)]


def _validate_message(message: SampleMessage) -> None:
    # This runs for every message, so error text is formatted only on failure.
    row_count, channel_count = message.samples.shape
    check_input(row_count or message.is_last, "payload contains no samples")
    if not 0 < channel_count <= MAX_MESSAGE_CHANNELS:
        raise InputError(
            f"payload must have 1 to {MAX_MESSAGE_CHANNELS} channels, got {channel_count}: "
            "send one row for each sample time"
        )
    if not (message.rate is None or MIN_RATE < message.rate <= MAX_RATE):
        raise InputError(f"rate must be in ({MIN_RATE:g}, {MAX_RATE:g}] Hz, got {message.rate:g}")
