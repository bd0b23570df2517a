"""From the keywords of `Tracker` to a validated model and detector."""

import math
from difflib import get_close_matches
from typing import Any, NamedTuple

from eefstream.detectors.base import Detector, DetectorConfig
from eefstream.detectors.registry import DETECTORS
from eefstream.errors import InputError, check_input
from eefstream.framing.geometry import check_rate, is_time_text, resolve_hop
from eefstream.kernels.thread_pool import CORE_COUNT
from eefstream.models.base import Model, ModelConfig
from eefstream.models.registry import MODELS
from eefstream.quantities import parse_band, parse_duration, parse_time_text, to_integer
from eefstream.tracking.alarms.limits import parse_limits

DEFAULT_THREADS = min(CORE_COUNT, 8)

_EXAMPLE_WINDOW = 2**18  # the longest that every model accepts


class TrackerConfig(NamedTuple):
    """The keywords of `Tracker` that do not belong to one model or detector."""

    rate: float
    window: int | str | None = None
    hop: int | str | None = None
    max_order: int | None = None
    detect: bool = True
    false_alarms_per_hour: float | None = None
    band: tuple[float, float] | str | None = None
    coefficients: bool = False
    name: str = "stream"
    threads: int = DEFAULT_THREADS
    model: str = "ar"
    detector: str = "glrt"
    null: str = "background"
    limits: Any = None
    auto_accept: float | str | None = None
    trends: bool = False


class Stages(NamedTuple):
    """The stages of a tracker that the user selects by name."""

    model: Model
    detector: Detector | None


def _check_unused_option(name: str, value: Any, config: TrackerConfig) -> None:
    """Refuse the keyword `name`, which no stage of `config` takes, unless `value` is default."""
    valid_names = list(TrackerConfig._fields)
    for kind, registry in (("model", MODELS), ("detector", DETECTORS)):
        for entry in registry:
            defaults = registry.load_entry(entry).option_defaults
            if name in defaults:
                actual, remedy = repr(getattr(config, kind)), f"--{kind} {entry}"
                if kind == "detector" and not config.detect:
                    actual, remedy = "off", "--detect"
                check_input(
                    value == defaults[name],
                    f"{name} applies to {kind} {entry!r}, but the {kind} is {actual}: use {remedy}",
                )
                return
            valid_names += defaults
    nearest = get_close_matches(name, valid_names, n=1, cutoff=0)[0]
    raise InputError(f"Tracker has no keyword {name!r}: did you mean {nearest!r}?")


def create_stages(config: TrackerConfig, options: dict[str, Any]) -> Stages:
    """Validate `config` and the stages' own keywords `options`, and create the stages.

    A keyword of another model or detector is refused, unless it has its default value.
    """
    check_rate(config.rate)
    false_alarms = config.false_alarms_per_hour
    if false_alarms is None:
        false_alarms = min(1.0, config.rate)  # below 1 Hz, one per 3,600 samples
    check_input(
        0 < false_alarms < math.inf, f"false_alarms_per_hour must be above 0, got {false_alarms}"
    )
    check_input(
        to_integer(config.threads, "threads") >= 1,
        f"threads must be at least 1, got {config.threads}",
    )
    check_input(
        config.null in ("background", "white"),
        f"null must be 'background' or 'white', got {config.null!r}",
    )
    parse_limits(config.limits)
    if config.auto_accept is not None:
        parse_duration(config.auto_accept, "auto_accept")
    if config.null == "white":
        check_input(
            config.detect and config.detector in ("glrt", "white"),
            "null='white' selects the detector, so it conflicts with detector and detect=False",
        )
        config = config._replace(detector="white")
    model_type, detector_type = (
        MODELS.load_entry(config.model),
        DETECTORS.load_entry(config.detector),
    )
    model_options = {name: options[name] for name in model_type.option_defaults if name in options}
    detector_names = detector_type.option_defaults if config.detect else {}
    detector_options = {name: options[name] for name in detector_names if name in options}
    for name, value in options.items():
        if name not in model_options and name not in detector_options:
            _check_unused_option(name, value, config)

    rate, band = float(config.rate), parse_band(config.band)
    max_order = None if config.max_order is None else to_integer(config.max_order, "max_order")
    model_config = ModelConfig(
        config.name, rate, config.window, config.hop, max_order, band, config.coefficients
    )
    model, detector = model_type(model_config, **model_options), None
    if config.detect:
        detector_config = DetectorConfig(
            stream=config.name,
            rate=rate,
            window=model.detector_window,
            band=band,
            false_alarms_per_hour=false_alarms,
            model=model,
        )
        detector = detector_type(detector_config, **detector_options)
    check_input(
        band is None or model.uses_band or (detector and detector.uses_band),
        "band needs the default detector, or the model ar or tones",
    )
    return Stages(model, detector)


def validate_tracker_options(options: dict[str, Any], rate: float | None) -> None:
    """Raise `InputError` if `Tracker(rate, **options)` would.

    If `rate` is None, only the checks that do not depend on the rate are made.
    """
    if rate is None:
        options, rate = _remove_rate_dependence(options)
    common = {name: options[name] for name in TrackerConfig._fields if name in options}
    own = {name: value for name, value in options.items() if name not in common}
    create_stages(TrackerConfig(rate, **common), own)


def _remove_rate_dependence(options: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """Return keywords and a rate that are valid if `options` is valid at any rate."""
    options = dict(options)
    window, hop = options.get("window"), options.get("hop")
    for name, length in (("window", window), ("hop", hop)):
        if is_time_text(length):
            check_input(
                parse_time_text(str(length), name) > 0, f"{name} must be above 0, got {length}"
            )
            options[name] = None
    if options.get("window") is None:
        resolve_hop(1.0, options.get("hop"), _EXAMPLE_WINDOW)
        options |= {"window": _EXAMPLE_WINDOW, "hop": None}
    if (options.get("false_alarms_per_hour") or 0) > 1:  # its limit follows the rate
        options["false_alarms_per_hour"] = 1
    if background := options.get("background"):
        return options, background.rate
    model_type = MODELS.load_entry(options.get("model", "ar"))
    rate = model_type.choose_example_rate(options, int(options["window"]))
    if parse_band(options.get("band")):
        options["band"] = (0, rate / 2)
    return options, rate
