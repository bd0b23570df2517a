"""Converts between a channel's state and its saved background."""

import math
from collections.abc import Iterator

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.findings import Struct
from eefstream.detectors.glrt.adaptive_threshold import fit_threshold
from eefstream.detectors.glrt.background import (
    SavedChannel,
    SavedImpulses,
    SavedScale,
    SavedTest,
    SavedTones,
)
from eefstream.detectors.glrt.scale_pyramid import update_spread
from eefstream.detectors.glrt.state import WARM_UP_STEPS, get_vector_views
from eefstream.detectors.glrt.tone_test import MIN_TONE_FRAMES
from eefstream.errors import InputError

_MIN_GAIN = 1e-130  # below it, the spectrum overflows
_WANDER_RATIO = 0.3  # of the variance at the longest time scale to that of single values
_MIN_SAVED_COUNT = 24  # deviations: a spread that rests on fewer is too uncertain to hold
_MAX_SAVED_REPEATS = 1e15


def _round_value(value: float) -> float:
    return float(f"{value:.5g}")


def _export_histograms(thresholds: Array) -> list[list[float]]:
    return [
        np.trim_zeros(row.astype(float).round(3), "b").tolist() for row in thresholds["histogram"]
    ]


def _import_histograms(thresholds: Array, configs: Array, histograms: list[list[float]]) -> None:
    configs = np.resize(configs, len(thresholds))
    for threshold, config, counts in zip(thresholds, configs, histograms, strict=True):
        threshold["histogram"][: len(counts)], threshold["block_count"] = counts, sum(counts)
        fit_threshold(_view_record(threshold), _view_record(config))


def _view_record(value: Struct) -> Struct:
    """Return `value` with its fields as attributes, which lets Python run a kernel's helper."""
    return value.view((np.record, value.dtype))


def _list_scale_tests(state: Struct, config: Struct) -> Iterator[tuple[str, Array, Array]]:
    """Yield the name, the pyramids and the thresholds of each test that is saved."""
    bands = state["bands"]
    yield "level", bands["pyramids"][:1], bands["level_thresholds"]
    yield "shape", bands["pyramids"][1 : config["feature_count"]], bands["shape_thresholds"]
    for name in ("mean", "activity"):
        yield name, np.asarray(state[name]["pyramid"]).reshape(1), state[name]["thresholds"]


def _export_scales(pyramid: Struct) -> list[SavedScale]:
    return [
        SavedScale(
            reference=float(scale["reference"]),
            variance=_round_value(scale["variance"]),
            semivariance=_round_value(scale["semivariance"]),
            variance_count=float(scale["variance_count"]),
            extremes=scale["extremes"].tolist(),
        )
        for scale in pyramid["scales"]
        if scale["variance_count"] >= _MIN_SAVED_COUNT
    ]


def _import_scales(pyramid: Struct, saved_scales: list[SavedScale], may_wander: bool) -> None:
    """Load `saved_scales`. Their references are fixed, unless the value wandered in training."""
    if not saved_scales:
        return
    wanders = saved_scales[-1].variance > _WANDER_RATIO * saved_scales[0].variance
    pyramid["is_held"] = is_held = not (may_wander and wanders and len(saved_scales) > 1)
    pyramid["depth"] = len(saved_scales)
    for level, saved in enumerate(saved_scales):
        scale = pyramid["scales"][level]
        for name in SavedScale.__struct_fields__:
            scale[name] = getattr(saved, name)
        scale["reference_count"] = 1e6 if is_held else 0
        scale["deviations"] = math.nan
        update_spread(_view_record(pyramid), level)


def export_channel(state: Struct, vectors: Array, config: Struct) -> SavedChannel:
    """Return the background of the channel with CHANNEL_STATE `state` and float32 `vectors`."""
    views, window, quality = get_vector_views(vectors, config), state["window"], state["quality"]
    power_scale = 1 / window["gain"] ** 2
    impulses = tones = None
    if state["impulse"]["step_count"] >= WARM_UP_STEPS:
        impulses = SavedImpulses(
            state["impulse"]["filter"].tolist(),
            float(state["impulse"]["variance"] * power_scale),
            _export_histograms(np.asarray(state["impulse"]["threshold"]).reshape(1))[0],
        )
    if state["tone"]["frame_count"] >= 2 * MIN_TONE_FRAMES:
        tones = SavedTones(
            int(state["tone"]["frame_count"]),
            views["reference"].astype(float).round(2).tolist(),
            views["variance"].astype(float).round(2).tolist(),
            _export_histograms(state["tone"]["thresholds"]),
        )
    return SavedChannel(
        steps=max(float(window["calibration_count"]), 1.0),
        spectrum=[_round_value(power * power_scale) for power in views["background"].tolist()],
        bin_weights=views["bin_weights"].astype(float).round(4).tolist(),
        band_weights=window["band_weights"][:, : config["bank"]["band_count"]].round(4).tolist(),
        power_variance=float(window["power_variance"]),
        histograms=_export_histograms(window["thresholds"]),
        quantum=float(quality["quantum"]),
        usual_repeats=min(float(quality["usual_repeats"]), _MAX_SAVED_REPEATS),
        scales={
            name: SavedTest(list(map(_export_scales, pyramids)), _export_histograms(thresholds))
            for name, pyramids, thresholds in _list_scale_tests(state, config)
        },
        impulses=impulses,
        tones=tones,
    )


def find_learned_channels(states: Array, min_count: int) -> Array:
    """Return whether each CHANNEL_STATE in `states` has `min_count` samples of signal."""
    spectra = states["window"]
    has_spectrum = (spectra["background_count"] > 0) & (spectra["gain"] > _MIN_GAIN)
    return np.asarray(has_spectrum & (states["quality"]["active_count"] >= min_count))


def export_constant_channel(
    state: Struct, config: Struct, value: float, quantum: float
) -> SavedChannel:
    """Return a background of the constant `value`, with a code step of `quantum`."""
    scale = SavedScale(float(value), 0.0, 0.0, _MIN_SAVED_COUNT, ((0.0, 0.0), (0.0, 0.0)))
    bin_count, window = int(config["window"]) // 2, state["window"]
    return SavedChannel(
        steps=WARM_UP_STEPS,
        spectrum=[0.0] * bin_count,
        bin_weights=[1.0] * bin_count,
        band_weights=window["band_weights"][:, : config["bank"]["band_count"]].tolist(),
        power_variance=0.0,
        histograms=[[] for _ in window["thresholds"]],
        quantum=float(quantum),
        usual_repeats=_MAX_SAVED_REPEATS,
        scales={"mean": SavedTest([[scale]], [[] for _ in state["mean"]["thresholds"]])},
    )


def import_channel(saved: SavedChannel, state: Struct, vectors: Array, config: Struct) -> None:
    """Load `saved` into the new CHANNEL_STATE `state` and its float32 `vectors`."""
    try:
        _import_window_test(saved, state, vectors, config)
        _import_other_tests(saved, state, vectors, config)
    except (ValueError, IndexError):
        raise InputError("the background is damaged: the lengths of its lists differ") from None
    quality = state["quality"]
    quality["quantum"], quality["usual_repeats"] = saved.quantum, saved.usual_repeats
    state["trigger"]["is_armed"] = True


def _import_window_test(saved: SavedChannel, state: Struct, vectors: Array, config: Struct) -> None:
    views, window = get_vector_views(vectors, config), state["window"]
    mean_power = float(np.mean(saved.spectrum)) / config["window"] if saved.spectrum else 0.0
    window["gain"] = gain = 1 / (math.sqrt(mean_power) or saved.quantum or 1.0)
    views["background"][:] = np.array(saved.spectrum) * gain * gain
    views["bin_weights"][:] = saved.bin_weights
    window["band_weights"][:, : config["bank"]["band_count"]] = saved.band_weights
    window["step_count"], window["power_variance"] = WARM_UP_STEPS, saved.power_variance
    window["calibration_count"], window["background_count"] = saved.steps, max(saved.steps, 16)
    _import_histograms(window["thresholds"], config["window_thresholds"], saved.histograms)


def _import_other_tests(saved: SavedChannel, state: Struct, vectors: Array, config: Struct) -> None:
    for name, pyramids, thresholds in _list_scale_tests(state, config):
        if test := saved.scales.get(name):
            _import_histograms(thresholds, config[name]["thresholds"], test.histograms)
            for pyramid, scales in zip(pyramids, test.features, strict=True):
                _import_scales(pyramid, scales, may_wander=name == "mean")
    if saved.impulses:
        impulse = state["impulse"]
        impulse["filter"], impulse["step_count"] = saved.impulses.filter, WARM_UP_STEPS
        impulse["variance"] = saved.impulses.variance * state["window"]["gain"] ** 2
        thresholds = np.asarray(impulse["threshold"]).reshape(1)
        _import_histograms(thresholds, config["impulse_threshold"], [saved.impulses.histogram])
    if saved.tones:
        views, tone = get_vector_views(vectors, config), state["tone"]
        views["reference"][:], views["variance"][:] = saved.tones.reference, saved.tones.variance
        tone["frame_count"], tone["is_held"] = saved.tones.frame_count, True
        _import_histograms(tone["thresholds"], config["tone_threshold"], saved.tones.histograms)
