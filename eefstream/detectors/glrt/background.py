"""A saved background. Its JSON is a stored format, whose meaning is fixed by its version."""

import math
from typing import Annotated

import msgspec
import numpy as np

from eefstream.detectors.base import DetectorConfig
from eefstream.detectors.glrt.adaptive_threshold import BIN_COUNT, SCORE_OFFSET, add_to_histogram
from eefstream.errors import InputError, check_input

FORMAT = "eefstream-background"
_SINGLE_VERSION, _MULTIPLE_VERSION = 2, 3  # the latter has several states or streams

_NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_Histogram = Annotated[list[_NonNegative], msgspec.Meta(max_length=BIN_COUNT)]
"""The block peaks of a score, without the empty bins at the top."""


class SavedScale(msgspec.Struct, frozen=True, array_like=True):
    """One time scale of a feature. The fields are those of `scale_pyramid.SCALE`."""

    reference: float
    variance: _NonNegative
    semivariance: _NonNegative
    variance_count: _NonNegative
    extremes: tuple[tuple[_NonNegative, _NonNegative], tuple[_NonNegative, _NonNegative]]


class SavedTest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The scales of some features, shortest first, and the histograms that they share."""

    features: list[list[SavedScale]]
    histograms: list[_Histogram]


class SavedTones(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each bin of the long transform: its mean ln(power), and the variance about that."""

    frame_count: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    reference: list[float]
    variance: list[_NonNegative]
    histograms: list[_Histogram]


class SavedImpulses(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The whitening filter of the first difference, and the variance of its output."""

    filter: list[float]
    variance: _NonNegative
    histogram: _Histogram


class SavedChannel(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What was learned of one channel. A test that is absent learns from the live stream."""

    steps: Annotated[float, msgspec.Meta(gt=0, le=1e15)]
    """The number of windows, a quarter window apart, that the dispersions rest on."""
    spectrum: list[_NonNegative]
    """The mean Hann periodogram of the first difference, by bin."""
    bin_weights: list[_NonNegative]
    band_weights: list[list[_NonNegative]]
    """The inverse dispersion of each band, for rises, falls and long rises."""
    power_variance: _NonNegative
    histograms: list[_Histogram]
    quantum: _NonNegative = 0.0
    usual_repeats: _NonNegative = 0.0
    scales: dict[str, SavedTest] = {}
    impulses: SavedImpulses | None = None
    tones: SavedTones | None = None


class SavedProfile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What identifies an operating state: each channel's features, as in `segments`."""

    means: list[list[float]]
    tolerances: list[list[Annotated[float, msgspec.Meta(gt=0)]]]


class SavedState(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One operating state, which had `share` of the samples that were learned."""

    share: _NonNegative
    profile: SavedProfile | None
    channels: list[SavedChannel]


class Background(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The healthy states to hold a stream against, with no warm-up and no adaptation."""

    format: str
    version: int
    rate: Annotated[float, msgspec.Meta(gt=0)]
    window: Annotated[int, msgspec.Meta(ge=32, le=8192)]
    band: tuple[float, float] | None
    channels: list[SavedChannel] = []
    """Those of the only state. With several, `states` has them."""
    states: list[SavedState] = []
    scale: float | None = None
    """The factor by which the source's samples were multiplied, if that is known."""
    units: tuple[str, ...] = ()
    """The distinct physical units of the channels, where they are known."""
    envelope_band: tuple[float, float] | None = None
    """The band in Hz whose envelope was learned, if it was not the signal itself."""

    def list_states(self) -> list[SavedState]:
        """Return the operating states, the most frequent first."""
        return self.states or [SavedState(1.0, None, self.channels)]

    def to_json(self) -> bytes:
        """Return the content of a background file."""
        return msgspec.json.encode(self) + b"\n"

    @classmethod
    def from_json(
        cls, content: bytes, name: str = "the background", stream: str | None = None
    ) -> "Background":
        """Parse `content`, a background file of any version. Errors call it `name`.

        `stream` selects from a file that has a background for each stream.
        """
        parsed = parse_background_file(content, name)
        if isinstance(parsed, Background):
            return parsed
        check_input(
            stream in parsed,
            f"{name} has a background for each stream: stream must be one such as "
            f"{next(iter(parsed))!r}, got {stream!r}",
        )
        return parsed[str(stream)]

    def __repr__(self) -> str:
        channel_count = len(self.list_states()[0].channels)
        return f"Background(rate={self.rate:g}, window={self.window}, channels={channel_count})"


def build_background(config: DetectorConfig, states: list[SavedState]) -> Background:
    """Return the background with `states` of a detector with `config`."""
    is_single = len(states) == 1
    return Background(
        format=FORMAT,
        version=_SINGLE_VERSION if is_single else _MULTIPLE_VERSION,
        rate=config.rate,
        window=config.window,
        band=config.band,
        channels=states[0].channels if is_single else [],
        states=[] if is_single else states,
    )


class _Header(msgspec.Struct):
    format: str
    version: int


class _StreamsFile(_Header):
    streams: dict[str, Background] = {}


def encode_stream_backgrounds(backgrounds: dict[str, Background]) -> bytes:
    """Return the content of a file with `backgrounds`, which are by stream name."""
    return msgspec.json.encode(_StreamsFile(FORMAT, _MULTIPLE_VERSION, backgrounds)) + b"\n"


def parse_background_file(content: bytes, name: str) -> Background | dict[str, Background]:
    """Return the background in `content`, or one for each stream. Errors call the file `name`."""
    try:
        text = content.decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header == _Header(FORMAT, _MULTIPLE_VERSION):
            streams = msgspec.json.decode(text, type=_StreamsFile).streams
            return streams or msgspec.json.decode(text, type=Background)
        if header == _Header(FORMAT, _SINGLE_VERSION):
            return msgspec.json.decode(text, type=Background)
        if header == _Header(FORMAT, 1):
            return _migrate_version_1(msgspec.json.decode(text, type=_BackgroundV1))
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not a file from eefstream learn: {error}") from None
    if header.format != FORMAT:
        raise InputError(f"{name} is not a file from eefstream learn")
    raise InputError(f"{name} has format version {header.version}: upgrade eefstream to read it")


class _ChannelV1(msgspec.Struct, forbid_unknown_fields=True):
    steps: Annotated[float, msgspec.Meta(gt=0, le=1e15)]
    spectrum: list[_NonNegative]
    bin_tempers: list[_NonNegative]
    band_tempers: list[list[_NonNegative]]
    power_spread: _NonNegative
    histograms: list[_Histogram]


class _BackgroundV1(msgspec.Struct):
    rate: Annotated[float, msgspec.Meta(gt=0)]
    window: Annotated[int, msgspec.Meta(ge=32, le=8192)]
    band: tuple[float, float] | None
    channels: list[_ChannelV1]


def _rebin_version_1(counts: list[float]) -> list[float]:
    """Convert a histogram whose bins are 0.025 wide in ln(1 + score / 10)."""
    histogram = np.zeros(BIN_COUNT)
    for position, count in enumerate(counts):
        add_to_histogram(histogram, SCORE_OFFSET * math.expm1(0.025 * position), count)
    return np.trim_zeros(histogram, "b").tolist()


def _migrate_version_1(old: _BackgroundV1) -> Background:
    """Version 1 holds the window test alone."""
    channels = [
        SavedChannel(
            steps=channel.steps,
            spectrum=channel.spectrum,
            bin_weights=channel.bin_tempers,
            band_weights=channel.band_tempers,
            power_variance=channel.power_spread,
            histograms=[_rebin_version_1(counts) for counts in channel.histograms],
        )
        for channel in old.channels
    ]
    return Background(
        format=FORMAT,
        version=_SINGLE_VERSION,
        rate=old.rate,
        window=old.window,
        band=old.band,
        channels=channels,
    )
