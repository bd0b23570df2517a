"""Declares each setting and its flag, in one struct per concern."""

from typing import Annotated

import msgspec

from eefstream.quantities import parse_duration

_TARGET_HELP = (
    "FILE.jsonl, FILE.csv, FILE.tsv, FILE.html, raven:FILE, audacity:FILE, clips:DIR, "
    "mqtt://HOST/PREFIX, http[s]://URL, notify:APPRISE_URL, or - for stdout; repeatable"
)


def _define_flag(section: str, metavar: str | None, description: str) -> msgspec.Meta:
    """Return a field's `--help` entry. A command selects its flags by `section`."""
    return msgspec.Meta(description=description, extra={"metavar": metavar, "section": section})


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The model family and its frame geometry. Each field is the `Tracker` keyword of its name."""

    model: Annotated[
        str,
        _define_flag(
            "tracking", "NAME", "registered model, such as ar (default), tones or harmonics"
        ),
    ] = "ar"
    window: Annotated[
        int | str | None,
        _define_flag("tracking", "N", "frame length: samples, or a time such as 250ms"),
    ] = None
    hop: Annotated[
        int | str | None,
        _define_flag("tracking", "N", "frame step: samples or a time (default: window / 4)"),
    ] = None
    max_order: Annotated[int | None, _define_flag("tracking", "P", "maximum model order")] = None
    rule: Annotated[
        str, _define_flag("tracking", "NAME", "selection rule: eef (default), mdl, bic or aic")
    ] = "eef"
    pfa: Annotated[
        float,
        _define_flag("tracking", "P", "probability of order > 0 in white noise (default: 0.01)"),
    ] = 0.01
    forget: Annotated[
        float | None,
        _define_flag("tracking", "FACTOR", "RLS forgetting factor per sample, such as 0.999"),
    ] = None
    demean: Annotated[
        bool, _define_flag("tracking", None, "subtract each window's mean (default)")
    ] = True

    rpm: Annotated[
        float | str | None,
        _define_flag("shaft", "RPM|LOW-HIGH", "shaft speed, or its search range"),
    ] = None
    rpm_channel: Annotated[
        int | str | None,
        _define_flag("shaft", "NAME", "channel with the speed or tachometer pulses"),
    ] = None
    rpm_scale: Annotated[
        float, _define_flag("shaft", "N", "rpm per unit of --rpm-channel (default: 1)")
    ] = 1.0
    pulses: Annotated[
        float | None, _define_flag("shaft", "N", "tachometer pulses per revolution")
    ] = None
    main_order: Annotated[
        int | None, _define_flag("shaft", "N", "strongest shaft order, for the speed search")
    ] = None
    half_orders: Annotated[
        bool, _define_flag("shaft", None, "fit orders 0.5, 1, 1.5 and so on")
    ] = False
    orders: Annotated[
        str | list[float] | None,
        _define_flag("shaft", "N,N", "shaft orders to fit, such as 1,2,5.415 (default: 1 to 16)"),
    ] = None


class DetectionSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The change detector."""

    detector: Annotated[
        str, _define_flag("detection", "NAME", "registered detector (default: glrt)")
    ] = "glrt"
    detect: Annotated[bool, _define_flag("detection", None, "run the detector (default)")] = True
    false_alarms: Annotated[
        float | None,
        _define_flag(
            "detection",
            "N",
            "false alarms per hour (default: 1, or one per 3,600 samples if fewer)",
        ),
    ] = None
    band: Annotated[
        str | None, _define_flag("detection", "LOW-HIGH", "frequency band to analyse, in Hz")
    ] = None
    background: Annotated[
        str | None, _define_flag("detection", "FILE", "fixed background saved by eefstream learn")
    ] = None
    null: Annotated[
        str, _define_flag("detection", "NAME", "null hypothesis: background (default) or white")
    ] = "background"
    limits: Annotated[
        list[str],
        _define_flag("detection", "[NAME=]LOW:HIGH", "alarm on values outside; repeatable"),
    ] = []
    auto_accept: Annotated[
        float | str | None,
        _define_flag("detection", "TIME", "accept a lasting change after this time"),
    ] = None


class InputSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How sources are read and transformed."""

    rate: Annotated[
        float | None, _define_flag("input", "HZ", "sample rate, if the source specifies none")
    ] = None
    format: Annotated[
        str | None, _define_flag("input", "NAME", "raw sample format: s16le, s24le, f32le, u8, ...")
    ] = None
    channels: Annotated[
        int | None,
        _define_flag("input", "N", "channel count of raw samples or a device (default: 1)"),
    ] = None
    field: Annotated[
        list[str], _define_flag("input", "PATH", "JSON field of MQTT payloads, such as imu.z")
    ] = []
    column: Annotated[
        list[str], _define_flag("input", "NAME", "channel to read, by name or 0-based index")
    ] = []
    duration: Annotated[
        float | str | None,
        _define_flag("input", "TIME", "duration limit: seconds, or a time such as 5min"),
    ] = None
    realtime: Annotated[bool, _define_flag("input", None, "replay files at their sample rate")] = (
        False
    )
    transform: Annotated[
        list[str], _define_flag("input", "NAME[:ARGUMENT]", "transform to apply; repeatable")
    ] = []
    missing: Annotated[
        list[str], _define_flag("input", "VALUE", "value that marks a missing sample; repeatable")
    ] = []
    timezone: Annotated[
        str | None, _define_flag("input", "ZONE", "zone of times that state none (default: UTC)")
    ] = None
    start_time: Annotated[
        str | None, _define_flag("input", "ISO", "time of the first sample of a recording")
    ] = None

    scale: Annotated[float | None, _define_flag("input", "N", "physical units per sample unit")] = (
        None
    )
    unit: Annotated[
        str | None, _define_flag("input", "NAME", "unit of the scaled samples, such as g or Pa")
    ] = None
    sensitivity: Annotated[
        float | None,
        _define_flag("input", "DB", "sensitivity in dB re full scale per µPa, such as -170"),
    ] = None

    envelope: Annotated[
        str | None,
        _define_flag("envelope", "LOW-HIGH|auto", "track the envelope of this band, in Hz"),
    ] = None
    bearing: Annotated[
        str | None,
        _define_flag(
            "envelope",
            "KEY=N,...",
            "defect orders (bpfo, bpfi, bsf, ftf) or geometry (balls, ball, pitch, angle)",
        ),
    ] = None

    time_column: Annotated[
        str | None, _define_flag("tables", "NAME", "timestamp column (default: detected)")
    ] = None
    time_unit: Annotated[
        str | None, _define_flag("tables", "UNIT", "timestamp unit: ns, us, ms, s, min, h or d")
    ] = None
    separator: Annotated[
        str | None, _define_flag("tables", "CHAR", "delimiter: a character, tab, space or none")
    ] = None
    decimal: Annotated[str | None, _define_flag("tables", "CHAR", "decimal separator: . or ,")] = (
        None
    )
    dates: Annotated[
        str | None, _define_flag("tables", "ORDER", "date field order: dmy, mdy or ymd")
    ] = None

    expect: Annotated[
        float | str | None,
        _define_flag("input", "TIME", "silence after which a live stream is absent"),
    ] = None
    max_memory: Annotated[
        float | None,
        _define_flag("input", "MB", "memory limit of all live streams (default: at most 4000)"),
    ] = None
    max_streams: Annotated[
        int, _define_flag("MQTT input", "N", "maximum topics per filter (default: 2000)")
    ] = 2000
    idle: Annotated[
        float | str, _define_flag("MQTT input", "TIME", "idle timeout of a topic (default: 10min)")
    ] = 600.0
    on_change: Annotated[
        bool, _define_flag("MQTT input", None, "hold each reading until the next one")
    ] = False
    exclude_topic: Annotated[
        list[str], _define_flag("MQTT input", "FILTER", "ignore the topics of this filter")
    ] = []
    exclude: Annotated[bool, _define_flag("config", None, "ignore a section's streams")] = False

    def get_expect_seconds(self) -> float | None:
        """Return `expect` in seconds, or None if it is not set."""
        return None if self.expect is None else parse_duration(self.expect, "expect")

    def get_duration_seconds(self) -> float | None:
        """Return `duration` in seconds, or None if it is not set."""
        return None if self.duration is None else parse_duration(self.duration, "duration")


class OutputSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The targets and what is written to them."""

    to: Annotated[list[str], _define_flag("output", "TARGET", _TARGET_HELP)] = []
    frames: Annotated[bool, _define_flag("output", None, "write a record per frame")] = False
    overwrite: Annotated[bool, _define_flag("output", None, "replace existing output")] = False
    clip_seconds: Annotated[
        float, _define_flag("output", "S", "clip margin before and after an event (default: 2)")
    ] = 2.0
    clip_budget: Annotated[
        float, _define_flag("output", "MB", "size limit of the clip directory (default: 1000)")
    ] = 1000.0
    metrics: Annotated[
        int | str | None,
        _define_flag("monitoring", "[HOST:]PORT", "serve Prometheus metrics (host: 127.0.0.1)"),
    ] = None
    home_assistant: Annotated[
        bool, _define_flag("monitoring", None, "announce each stream by MQTT discovery")
    ] = False


class BrokerSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A `[brokers."URL"]` table of a config: the credentials and TLS files of one broker."""

    username: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


class MqttSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Broker credentials and TLS files."""

    username: Annotated[
        str | None, _define_flag("MQTT", "NAME", "user name (default: $EEFSTREAM_MQTT_USERNAME)")
    ] = None
    password_file: Annotated[
        str | None,
        _define_flag("MQTT", "FILE", "password file (default: use $EEFSTREAM_MQTT_PASSWORD)"),
    ] = None
    ca_file: Annotated[str | None, _define_flag("MQTT", "FILE", "trusted CA certificate")] = None
    cert_file: Annotated[str | None, _define_flag("MQTT", "FILE", "client certificate")] = None
    key_file: Annotated[str | None, _define_flag("MQTT", "FILE", "client private key")] = None
    client_id: Annotated[
        str | None,
        _define_flag("MQTT", "ID", "client id (default: from the machine, sources and targets)"),
    ] = None
    brokers: Annotated[
        dict[str, BrokerSettings], _define_flag("config", None, "each broker's own credentials")
    ] = {}


class ClusterSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Dask workers and the state directory."""

    workers: Annotated[
        int | None, _define_flag("cluster", "N", "local worker count (default: one per core)")
    ] = None
    scheduler: Annotated[
        str | None, _define_flag("cluster", "ADDRESS", "Dask scheduler address")
    ] = None
    state: Annotated[
        str | None, _define_flag("state", "DIR", "state directory, from which a restart resumes")
    ] = None
    no_state: Annotated[bool, _define_flag("state", None, "use no state directory")] = False
