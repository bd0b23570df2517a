"""The records that eefstream emits. Their JSON is a stored format: add fields, never change one.

Times are seconds from the stream's first sample. Channels count from 0.
"""

from typing import Literal, NamedTuple, get_args

import msgspec

FORMAT_VERSION = 1

Kind = Literal[
    "level_up",
    "level_down",
    "shape",
    "tone",
    "mean_up",
    "mean_down",
    "impulse",
    "flatline",
    "limit",
    "absent",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
ClearReason = Literal["recovered", "accepted", "superseded"]
DiagnosisState = Literal["appeared", "changed", "lost", "final"]


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What every record has. `time` is ISO 8601 in UTC, where the source has a clock."""

    stream: str
    channel: int | None = None
    time: str | None = None
    v: int = msgspec.field(default_factory=lambda: FORMAT_VERSION)  # a factory's is never omitted

    @property
    def type(self) -> str:
        """The record's `type` in JSON."""
        return str(self.__struct_config__.tag)

    @property
    def timestamp(self) -> float:
        """The time in seconds that `time` stands for: `t`, or else `start`, or else 0."""
        return getattr(self, "t", None) or getattr(self, "start", 0.0)


class Frame(Record, frozen=True, tag="frame"):
    """One window of one channel. `t` is the window's end."""

    t: float
    order: int
    state: str
    statistic: float
    threshold: float
    peaks_hz: list[float]
    at_ceiling: bool = False
    exact: bool = False
    amplitudes: list[float] | None = None
    rpm: float | None = None
    fundamentals_hz: list[float] | None = None
    shaft_orders: list[float] | None = None
    phases_deg: list[float] | None = None


class OrderChange(Record, frozen=True, tag="order_change"):
    """A new model order has held since `t`."""

    t: float
    previous: int | None
    order: int
    at_ceiling: bool = False
    exact: bool = False


class Alarm(Record, frozen=True, tag="alarm"):
    """The threshold was crossed at `t`, by something that began at `start`.

    A spectral event has `snr_db`, its power over that of the background, and `level_db`, its
    power in dB re 1 squared unit, both from `low_hz` to `high_hz`. A change of value has
    `value_before` and `value_after`, and `peak_hz` is 0.
    """

    id: int
    t: float
    start: float
    kind: Kind
    score: float
    peak_hz: float
    channel_names: list[str] | None = None
    snr_db: float | None = None
    level_db: float | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    value_before: float | None = None
    value_after: float | None = None
    unit: str | None = None


class Detection(Record, frozen=True, tag="detection"):
    """The event of the alarm with this `id` is over. `score` is its peak, in thresholds.

    The measurements are those of `Alarm`, for the strongest channel at the event's peak.
    """

    id: int
    start: float
    end: float
    kind: Kind
    score: float
    peak_hz: float
    channels: list[int]
    cut_short: bool = False
    lasting: bool = False
    channel_names: list[str] | None = None
    snr_db: float | None = None
    level_db: float | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    value_before: float | None = None
    value_after: float | None = None
    unit: str | None = None
    file: str | None = None
    """The recording in which the event starts, `file_offset` seconds after its first sample."""
    file_offset: float | None = None
    clip: str | None = None


class Clear(Record, frozen=True, tag="clear"):
    """The lasting alarm with this `id` is over at `t`."""

    id: int
    t: float
    reason: ClearReason


class Trend(Record, frozen=True, tag="trend"):
    """One channel from `start` to `t`: a minute or a burst. `rms` is about the mean.

    `score` is the highest statistic / threshold. Ratios of a constant signal are left out.
    """

    t: float
    start: float
    mean: float
    minimum: float
    maximum: float
    rms: float
    crest_factor: float | None = None
    kurtosis: float | None = None
    order: int | None = None
    score: float | None = None
    channel_name: str | None = None
    unit: str | None = None


class Line(Record, frozen=True, tag="line"):
    """A line that began at `start` has appeared, or was last seen at `end`. Known at `t`."""

    id: int
    t: float
    state: Literal["appeared", "lost"]
    start: float
    hz: float
    amplitude: float
    end: float | None = None
    width_hz: float = 0.0
    """The range over which its frequency has wandered so far."""
    cut_short: bool = False
    """Whether it is `lost` only because the input ended."""


class Family(Record, frozen=True, tag="family"):
    """Lines at the `harmonic_numbers` of `hz` have appeared, or were last seen at `end`."""

    id: int
    t: float
    state: Literal["appeared", "lost"]
    start: float
    hz: float
    harmonic_numbers: list[int]
    end: float | None = None
    cut_short: bool = False


class Gap(Record, frozen=True, tag="gap"):
    """Samples were lost or not finite: in one channel if it is named, or else in all."""

    start: float
    end: float


class Status(Record, frozen=True, tag="status"):
    """A channel, or the whole stream, is in a new state."""

    t: float
    state: str


class State(Record, frozen=True, tag="state"):
    """How a stream is at `t`, for those who join the bus late. Lists are over the channels."""

    t: float
    state: str
    alarm: bool
    rate: float
    orders: list[int | None]
    scores: list[float]
    channels: list[int] | None = None
    """The channel numbers of the lists, if they are not 0, 1, 2 and so on."""
    alarms: list[Alarm] | None = None
    """The alarms that are on, oldest first."""


class Summary(Record, frozen=True, tag="summary"):
    """The last record of a stream. Sample counts are of one channel."""

    rate: float
    samples: int
    frames: int
    detections: int
    lost_samples: int
    bad_messages: int
    tested_share: float | None = None
    """The share of the received samples that the detector tested; None if it did not run."""
    envelope_hz: list[float] | None = None
    """The band whose envelope was tracked."""


class Defect(Record, frozen=True, tag="defect"):
    """The envelope of the band `envelope_hz` shows a bearing's `defect`: BPFO, BPFI, BSF or FTF.

    `hz` and `shaft_order` are measured. `depth` is its line's amplitude over the envelope's mean.
    """

    t: float
    state: DiagnosisState
    defect: str
    hz: float
    shaft_order: float
    rpm: float
    depth: float
    snr_db: float
    harmonics: int
    envelope_hz: list[float]
    sidebands: int | None = None


class Propeller(Record, frozen=True, tag="propeller"):
    """The envelope of the band `envelope_hz` shows a shaft that turns at `hz`, or `rpm`."""

    t: float
    state: DiagnosisState
    hz: float
    rpm: float
    snr_db: float
    harmonics: int
    envelope_hz: list[float]
    blades: int | None = None


Diagnosis = Defect | Propeller
Event = (
    OrderChange
    | Alarm
    | Detection
    | Clear
    | Trend
    | Line
    | Gap
    | Status
    | Summary
    | Diagnosis
    | Family
)
AnyRecord = Event | Frame | State


class TimedEvent(NamedTuple):
    """An event, with the sample index at which it became known. That index orders the output."""

    known_index: float
    event: Event
