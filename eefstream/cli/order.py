"""`eefstream order`: the table of every criterion for one record, and the selected order."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import eefstream
from eefstream.arrays import Array, Floats
from eefstream.cli.arguments import ORDER_MODELS, format_flag
from eefstream.errors import InputError, check_input
from eefstream.formats.registry import read_file_blocks
from eefstream.records import FORMAT_VERSION
from eefstream.setting_groups import InputSettings, ModelSettings
from eefstream.settings import Settings
from eefstream.streams import Block
from eefstream.text import escape_control_characters
from eefstream.transforms.chain import transform_items
from eefstream.transforms.registry import build_transform_factories

_MAX_SAMPLES = 2**24
_MAX_MATRIX_CELLS = 2**26  # samples x columns of a linear model
_DEFAULT_POLYNOMIAL_COLUMNS = 10
_LINEAR_FLAGS = ("noise_variance", "prior")
_MAX_LISTED_CHANNELS = 12  # in an error message

Fields = dict[str, Any]
Fit = tuple[Any, Fields]  # a selection result, and the output fields that describe it


class _Series(NamedTuple):
    """The finite samples of one channel."""

    samples: Floats
    indices: Array
    rate: float  # in Hz; 1 if the file specifies none

    @property
    def times(self) -> Floats:
        return self.indices / self.rate


def _read_series(path: Path, settings: InputSettings) -> _Series:
    blocks: list[Block] = []
    sample_count = 0
    items = (
        replace(item, rate=item.rate or 1.0) if isinstance(item, Block) else item
        for item in read_file_blocks(path, path.name, settings, needs_rate=False)
    )
    for block in transform_items(items, build_transform_factories(settings)):
        if not isinstance(block, Block):
            continue
        channel_count = block.samples.shape[1]
        choices = ", ".join(block.names[:_MAX_LISTED_CHANNELS]) or f"0 to {channel_count - 1}"
        check_input(
            channel_count == 1, f"{path} has several channels: choose a --column from {choices}"
        )
        check_input(not blocks or block.stream == blocks[0].stream, f"{path} holds several records")
        blocks.append(block)
        sample_count += len(block.samples)
        check_input(
            sample_count <= _MAX_SAMPLES,
            f"{path} has over {_MAX_SAMPLES:,} samples: use --duration",
        )
    check_input(blocks, f"no samples of {path} are selected: increase --duration")
    samples = np.concatenate([block.samples[:, 0] for block in blocks], dtype=np.float64)
    indices = np.concatenate([np.arange(block.index, block.end) for block in blocks])
    is_finite = np.isfinite(samples)
    return _Series(samples[is_finite], indices[is_finite], blocks[0].rate)


def _resolve_model(arguments: argparse.Namespace, settings: Settings) -> str:
    """Return the model family, after checking that every given option applies to it."""
    default_model = "sinusoids" if "frequencies" in arguments else "ar"
    model: str = settings.get_explicit_values().get("model", default_model)
    check_input(
        model in ORDER_MODELS,
        f"model must be one of {', '.join(ORDER_MODELS)} for eefstream order, got {model!r}: "
        "override it with --model",
    )
    unsupported = {"ar": ("frequencies", *_LINEAR_FLAGS), "polynomial": ("frequencies",)}
    for name in unsupported.get(model, ()):
        check_input(name not in arguments, f"--model {model} takes no {format_flag(name)}")
    check_input(
        model != "polynomial" or settings.model.demean,
        "--model polynomial takes no --no-demean: the mean is its first coefficient",
    )
    return model


def _parse_frequencies(text: str, max_order: int | None) -> list[float]:
    """Return the first `max_order` frequencies in `text`, since order i uses the first i."""
    check_input(
        max_order is None or max_order >= 1, f"max_order must be at least 1, got {max_order}"
    )
    try:
        return [float(part) for part in text.split(",")][:max_order]
    except ValueError:
        raise InputError(
            f"sinusoids need --frequencies in Hz, such as 50,100,150, got {text!r}"
        ) from None


def _check_matrix_size(series: _Series, column_count: int) -> None:
    check_input(
        len(series.samples) * column_count <= _MAX_MATRIX_CELLS,
        f"{len(series.samples):,} samples x {column_count} parameters exceeds the limit of "
        f"{_MAX_MATRIX_CELLS:,}: use --duration",
    )


def _fit_autoregression(series: _Series, settings: ModelSettings, _flags: Fields) -> Fit:
    gap_times = series.times[:-1][np.diff(series.indices) > 1]
    if len(gap_times):
        raise InputError(f"samples are missing after {gap_times[0]:g} s: an AR fit allows no gaps")
    fit = eefstream.select_order(
        series.samples, settings.max_order, settings.rule, settings.demean, settings.pfa
    )
    conditions = {name: True for name in ("at_ceiling", "exact") if getattr(fit, name)}
    return fit, {"peaks_hz": fit.resonances(series.rate).tolist()} | conditions


def _get_linear_options(series: _Series, settings: ModelSettings, flags: Fields) -> Fields:
    options = {name: flags.get(name) for name in _LINEAR_FLAGS}
    return options | {"t": series.times, "rule": settings.rule, "pfa": settings.pfa}


def _fit_polynomial(series: _Series, settings: ModelSettings, flags: Fields) -> Fit:
    _check_matrix_size(series, settings.max_order or _DEFAULT_POLYNOMIAL_COLUMNS)
    max_degree = None if settings.max_order is None else settings.max_order - 1
    options = _get_linear_options(series, settings, flags)
    fit = eefstream.select_polynomial(series.samples, max_degree=max_degree, **options)
    return fit, {"degree": fit.degree}


def _fit_sinusoids(series: _Series, settings: ModelSettings, flags: Fields) -> Fit:
    frequencies = _parse_frequencies(flags.get("frequencies", ""), settings.max_order)
    _check_matrix_size(series, 2 * len(frequencies))
    max_hz, nyquist_hz = max(frequencies), series.rate / 2
    check_input(
        max_hz < nyquist_hz,
        f"frequencies must be below half the rate, {nyquist_hz:g} Hz, got {max_hz:g}",
    )
    options = _get_linear_options(series, settings, flags)
    fit = eefstream.select_sinusoids(series.samples, frequencies, demean=settings.demean, **options)
    return fit, {
        "frequencies": frequencies[: fit.order],
        "amplitudes": fit.amplitudes.tolist(),
        "phases": fit.phases.tolist(),
    }


_FIT_FUNCTIONS = {
    "ar": _fit_autoregression,
    "polynomial": _fit_polynomial,
    "sinusoids": _fit_sinusoids,
}


def _fit_model(arguments: argparse.Namespace, settings: Settings) -> Fit:
    model = _resolve_model(arguments, settings)
    series = _read_series(Path(settings.sources[0]), settings.input)
    fit, fields = _FIT_FUNCTIONS[model](series, settings.model, vars(arguments))
    return fit, {
        "model": model,
        "rule": settings.model.rule,
        "samples": len(series.samples),
        "rate": series.rate,
        **fields,
        "order": fit.order,
        "coefficients": fit.coefficients.tolist(),
    }


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"{item:.6g}" for item in value) or "none"
    return escape_control_characters(str(value))


def run_order(arguments: argparse.Namespace, settings: Settings) -> int:
    """Print the criteria, selected order and coefficients for the file in `settings.sources`.

    `arguments` holds the flags that only this command has.
    """
    fit, fields = _fit_model(arguments, settings)
    if arguments.json:
        header = {"type": "selection", "stream": Path(settings.sources[0]).name}
        criteria = {name: column.tolist() for name, column in fit.criteria().items()}
        print(json.dumps(header | fields | {"criteria": criteria, "v": FORMAT_VERSION}))
    else:
        print(fit, end="\n\n")
        for name, value in fields.items():
            print(f"{name.replace('_', ' '):<13}{_format_value(value)}")
    return 0
