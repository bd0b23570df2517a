"""Builds trackers and pipelines from settings. Numba is imported only when a tracker is needed."""

import asyncio
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import eefstream
from eefstream.app.backgrounds import select_background
from eefstream.app.memory_limit import reserve_tracker_memory
from eefstream.errors import InputError
from eefstream.formats.background_file import BackgroundFile, read_background_file
from eefstream.formats.options import log_warning_once
from eefstream.pipeline import ErrorHandler, Pipeline, log_error
from eefstream.presence.first_burst import fit_window
from eefstream.settings import GROUP_BY_FIELD, Settings
from eefstream.sinks.registry import list_sink_warm_ups
from eefstream.streams import Block, Output
from eefstream.transforms.envelope.config import is_speed_for_bearing_only
from eefstream.transforms.select_channels import find_channel_indices

log = logging.getLogger(__name__)

_KEYWORD_BY_FIELD = {"false_alarms": "false_alarms_per_hour"}
_WARM_UP_WINDOW_COUNT = 24  # enough for the detector to leave its warming state
_WARM_UP_RPM = 600
_SPEED_KEYWORDS = ("rpm", "rpm_channel", "rpm_scale")


def get_tracker_options(settings: Settings) -> dict[str, Any]:
    """Return the `Tracker` keywords that the user set in `settings`, except `background`.

    `rpm_channel` and the keys of `limits` are placeholders, because only a stream's first block
    resolves the names of channels.
    """
    options = {
        _KEYWORD_BY_FIELD.get(name, name): value
        for name, value in settings.get_explicit_values().items()
        if GROUP_BY_FIELD.get(name) in ("model", "detection") and name != "background"
    }
    if settings.model.rpm_channel is not None:
        options["rpm_channel"] = 1
    if settings.input.envelope and options.pop("pulses", None):  # it converts them to rpm
        options.pop("rpm_scale", None)
    if is_speed_for_bearing_only(settings):
        options = {name: value for name, value in options.items() if name not in _SPEED_KEYWORDS}
    if limits := settings.detection.limits:
        options["limits"] = {index: text.rpartition("=")[2] for index, text in enumerate(limits)}
    if settings.output.frames:
        options["coefficients"] = True  # frame records list the resonances
    return options | {"trends": True}


def load_tracker_options(
    settings: Settings,
    load_background: Callable[[str], BackgroundFile] = read_background_file,
    block: Block | None = None,
) -> dict[str, Any]:
    """Return `get_tracker_options(settings)`, with the background from `load_background(path)`.

    `block`, a stream's first, selects its background. Without it, only a file's single one is set.
    """
    options = get_tracker_options(settings)
    if path := settings.detection.background:
        content = load_background(path)
        if block:
            options["background"] = select_background(content, path, block)
        elif not isinstance(content, dict):
            options["background"] = content
    return options


def _resolve_limits(limits: list[str], block: Block, is_only_stream: bool) -> dict[int | None, str]:
    """Return each `[NAME=]LOW:HIGH` of `limits` by column of `block`, or by None without a NAME.

    A NAME that `block` lacks is an error only if `is_only_stream`: it may be another stream's.
    """
    by_column: dict[int | None, str] = {}
    for text in limits:
        name, _, bounds = text.rpartition("=")
        try:
            by_column[find_channel_indices(block, [name])[0] if name else None] = bounds
        except InputError as error:
            if is_only_stream:
                raise InputError(f"limits {text}: {error}") from None
            log_warning_once(f"limits {text}: not applied to streams without the channel {name!r}")
    return by_column


def _get_block_options(settings: Settings, block: Block, is_only_stream: bool) -> dict[str, Any]:
    """Return the `Tracker` keywords that depend on `block`, the first of its stream."""
    rpm_channel, detection = settings.model.rpm_channel, settings.detection
    if is_speed_for_bearing_only(settings):  # the envelope has removed that channel
        rpm_channel = None
    uses_glrt = detection.detect and detection.detector == "glrt" and detection.null != "white"
    options: dict[str, Any] = {"first_index": block.first_index, "name": block.stream}
    if block.scale != 1 and uses_glrt:
        options["sample_scale"] = abs(block.scale)
    if rpm_channel is not None:
        options["rpm_channel"] = find_channel_indices(block, [str(rpm_channel)])[0]
    if detection.limits:
        tracked = block if rpm_channel is None else block.drop_channel(options["rpm_channel"])
        options["limits"] = _resolve_limits(detection.limits, tracked, is_only_stream) or None
    return options


def create_pipeline(
    settings: Settings,
    stop: asyncio.Event,
    report_error: ErrorHandler = log_error,
    on_tracker: "Callable[[eefstream.Tracker], None] | None" = None,
    is_batch_task: bool = False,
    **extra_options: Any,
) -> Pipeline:
    """Return the pipeline for `settings`. `stop` and `report_error` are as in `Pipeline`.

    `extra_options` are further `Tracker` keywords. `on_tracker` is called with each new tracker,
    and may raise `InputError` to reject its stream. `is_batch_task` means that the run has further
    sources than those of `settings`.
    """
    load_background = cache(read_background_file)
    for resolved in (settings, *settings.list_section_settings()):
        load_tracker_options(resolved, load_background)  # no live stream waits for a file
    has_one_source = len(settings.sources) <= 1 and not is_batch_task

    def create_tracker(block: Block) -> "eefstream.Tracker":
        resolved = settings.resolve_stream(block.stream)
        options = load_tracker_options(resolved, load_background, block) | extra_options
        if block.burst_length and not options.keys() & {"window", "hop", "max_order"}:
            options["window"] = fit_window(block.burst_length)
        is_only_stream = has_one_source and not block.has_sibling_streams
        options |= _get_block_options(resolved, block, is_only_stream)
        tracker = eefstream.Tracker(block.rate, **options)
        if block.live:
            reserve_tracker_memory(tracker, block.samples.shape[1], settings.input.max_memory)
        if on_tracker:
            on_tracker(tracker)
        return tracker

    pipeline = Pipeline(create_tracker, stop, report_error)
    pipeline.resolve_expect = lambda name: settings.resolve_stream(name).input.get_expect_seconds()
    return pipeline


def _warm_up_tracker(options: dict[str, Any]) -> np.ndarray:
    """Track a synthetic event with the `Tracker` keywords `options`, and return its noise."""
    from eefstream.models.registry import get_warm_up_options

    tracker = eefstream.Tracker(**get_warm_up_options(options))
    noise = np.random.default_rng(0).standard_normal((_WARM_UP_WINDOW_COUNT * tracker.window, 1))
    noise[-tracker.window] = np.nan  # loads the gap filler
    samples = noise
    if tracker.rpm_channel is not None:
        speed = _WARM_UP_RPM / options.get("rpm_scale", 1.0)
        samples = np.insert(noise, tracker.rpm_channel, speed, axis=1)
    # Sources deliver float32 or float64, and each has its own compiled kernels.
    for chunk in (samples.astype(np.float32), 100 * samples[: 2 * tracker.window]):
        tracker.push(chunk).update_peak_scores(np.zeros(1))
    return noise


def _list_distinct_options(settings: Settings) -> list[dict[str, Any]]:
    """Return the `Tracker` keywords of the top level and of each section, without duplicates."""
    distinct: list[dict[str, Any]] = []
    for resolved in (settings, *settings.list_section_settings()):
        options = get_tracker_options(resolved) | {"limits": None}
        if options not in distinct:
            distinct.append(options)
    return distinct


def load_kernels(settings: Settings, warm_up_view: Callable[[Output], None] | None = None) -> None:
    """Load the kernels of `settings` and its sections, so that no sample waits for the compiler.

    `warm_up_view` is called with a synthetic output, to load the kernels of a view.
    """
    from eefstream.kernels.jit import notify_on_compile
    from eefstream.models.ar.resonances import find_resonances
    from eefstream.transforms.envelope.demodulator import load_envelope_kernel
    from eefstream.transforms.regrid.regridder import load_regrid_kernel

    with notify_on_compile(lambda: log.info("compiling for this machine, once only")):
        for options in _list_distinct_options(settings):
            noise = _warm_up_tracker(options)
        find_resonances(np.ones((1, 3)), 1.0)
        load_regrid_kernel()
        if any(each.input.envelope for each in (settings, *settings.list_section_settings())):
            load_envelope_kernel()
        if warm_ups := [*list_sink_warm_ups(settings.output.to), *filter(None, [warm_up_view])]:
            for dtype in (np.float32, np.float64):
                block = Block("", 0, 100, noise.astype(dtype))
                output = Output("", [], block, eefstream.Tracker(block.rate).push(block.samples))
                for warm_up in warm_ups:
                    warm_up(output)
