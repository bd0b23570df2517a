"""The values behind the metrics, in a form that a fleet's workers can send."""

import msgspec


class Level(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The mean of one channel and its RMS about that mean, both in `unit`."""

    mean: float
    rms: float
    unit: str


class StreamSnapshot(msgspec.Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """One stream at one instant. The dictionaries are keyed by source channel number."""

    name: str
    state: str
    age_seconds: float
    alarm_count: int = 0
    active_kinds: tuple[str, ...] = ()
    """The distinct kinds of the active alarms."""
    last_alarm: tuple[str, float] | None = None
    """The kind and the Unix time of the latest alarm of this run."""
    channel_names: dict[int, str] = {}
    scores: dict[int, float] = {}
    orders: dict[int, int] = {}
    levels: dict[int, Level] = {}


class TrackerSnapshot(msgspec.Struct, kw_only=True):
    """One pipeline at one instant. `name` is a fleet's source, and is empty for `track`."""

    name: str = ""
    is_up: bool = True
    streams: list[StreamSnapshot] = []
    sample_count: int = 0
    lost_sample_count: int = 0
    bad_message_count: int = 0
    lag_seconds: float = 0.0
    input_queue_bytes: int = 0
    queued_output_count: int = 0
    queued_counts: dict[str, int] = {}
    """By target, like `dropped_counts`."""
    dropped_counts: dict[str, int] = {}
