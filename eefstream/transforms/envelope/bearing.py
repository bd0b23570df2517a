"""The defect orders of a rolling bearing, and the defects that an envelope's lines show."""

import math
from typing import NamedTuple

from eefstream.errors import InputError, check_input
from eefstream.transforms.envelope.spectrum import SpectralLine, find_strongest_line

DefectOrders = dict[str, float]
"""Multiples of the shaft's speed, by BPFO, BPFI, BSF or FTF."""

HARMONIC_COUNT = 4
_DEFECT_KEYS = {"bpfo", "bpfi", "bsf", "ftf"}
_GEOMETRY_KEYS = {"balls", "ball", "pitch"}
_MIN_ORDER, _MAX_ORDER = 0.1, 100.0
_SLIP = 0.02  # the relative error of a defect frequency
_TOLERANCE = 0.012  # the error of a line's frequency, in shaft orders
_SPEED_ERROR = 0.005
_MIN_EVIDENCE, _MIN_EVIDENCE_WITH_HARMONIC = 25.0, 12.0
_MIN_DEPTH = 0.1  # a healthy bearing has faint lines at its defect frequencies
_MIN_RELATIVE_DEPTH = 0.25  # of the deepest line that is no shaft harmonic
_MIN_SECOND_DEFECT_DEPTH = 0.5  # of the first, whose impacts also cause weaker mixed products


class DefectEstimate(NamedTuple):
    """A defect that the lines show."""

    order: float  # measured, in multiples of the shaft's speed
    line: SpectralLine
    harmonic_count: int
    sideband_count: int


def parse_bearing(text: str) -> DefectOrders:
    """Return the defect orders for `text`, which lists either them or the geometry as KEY=VALUE."""
    usage = (
        "bearing must be defect orders such as bpfo=3.585,bpfi=5.415,bsf=2.357,ftf=0.398, "
        f"or a geometry such as balls=9,ball=7.94,pitch=39.04,angle=0, got {text!r}"
    )
    try:
        pairs = [term.split("=") for term in text.lower().split(",")]
        values = {key.strip(): float(value) for key, value in pairs}
    except ValueError:
        raise InputError(usage) from None
    check_input(len(values) == len(pairs), usage)
    if values.keys() - {"angle"} == _GEOMETRY_KEYS:
        values = _compute_orders(**values)
    check_input(values.keys() <= _DEFECT_KEYS, usage)
    for key, order in values.items():
        check_input(
            _MIN_ORDER <= order <= _MAX_ORDER,
            f"bearing: {key} must be {_MIN_ORDER:g} to {_MAX_ORDER:g} times the shaft's speed, "
            f"got {order:g}",
        )
    return {key.upper(): order for key, order in values.items()}


def _compute_orders(balls: float, ball: float, pitch: float, angle: float = 0) -> dict[str, float]:
    """`ball` and `pitch` are diameters, and `angle` is in degrees. The outer race is fixed."""
    check_input(
        balls >= 3 and balls.is_integer(),
        f"bearing: balls must be an integer of at least 3, got {balls:g}",
    )
    check_input(0 < ball < pitch, f"bearing: expected 0 < ball < pitch, got {ball:g} and {pitch:g}")
    check_input(0 <= angle <= 90, f"bearing: angle must be 0 to 90 degrees, got {angle:g}")
    ratio = ball / pitch * math.cos(math.radians(angle))
    return {
        "bpfo": balls / 2 * (1 - ratio),
        "bpfi": balls / 2 * (1 + ratio),
        "bsf": pitch / (2 * ball) * (1 - ratio**2),
        "ftf": (1 - ratio) / 2,
    }


def _is_shaft_harmonic(line: SpectralLine, defect_order: float = math.inf) -> bool:
    """Return whether an integer order explains `line`, and does so better than `defect_order`."""
    error = abs(line.frequency - max(round(line.frequency), 1))
    return error < min(_SPEED_ERROR * line.frequency, abs(line.frequency - defect_order))


def _count_lines(lines: list[SpectralLine], orders: list[float]) -> int:
    tolerances = (2 * _TOLERANCE + 0.001 * order for order in orders)
    return sum(
        find_strongest_line(lines, order, tolerance) is not None
        for order, tolerance in zip(orders, tolerances, strict=True)
    )


def _match_defect(lines: list[SpectralLine], name: str, order: float) -> DefectEstimate | None:
    estimates = []
    # A ball's defect strikes both races in each of its revolutions.
    for multiple in (1, 2) if name == "BSF" else (1,):
        expected = multiple * order
        candidates = [line for line in lines if not _is_shaft_harmonic(line, expected)]
        line = find_strongest_line(candidates, expected, max(_SLIP * expected, _TOLERANCE))
        if line is None:
            continue
        harmonics = [k * line.frequency for k in range(1, HARMONIC_COUNT + 1)]
        sidebands = [line.frequency + k for k in (-2, -1, 1, 2)] if name == "BPFI" else []
        count = _count_lines(lines, harmonics)
        if line.evidence >= (_MIN_EVIDENCE_WITH_HARMONIC if count > 1 else _MIN_EVIDENCE):
            measured = line.frequency / multiple
            estimates.append(DefectEstimate(measured, line, count, _count_lines(lines, sidebands)))
    return max(estimates, key=lambda estimate: estimate.line.depth, default=None)


def _is_explained(line: SpectralLine, name: str, defect: DefectEstimate) -> bool:
    """Return whether `line` is a harmonic of the defect `name`, or a sideband of one."""
    for k in range(1, HARMONIC_COUNT + 1):
        offset = line.frequency - k * defect.line.frequency
        sideband = round(offset) if name == "BPFI" else 0
        if abs(offset - sideband) < (k + 1) * _TOLERANCE:
            return True
    return False


def find_defects(lines: list[SpectralLine], orders: DefectOrders) -> dict[str, DefectEstimate]:
    """Return the defects of `orders` that `lines`, in shaft orders, show. The deepest is first."""
    max_depth = max((line.depth for line in lines), default=0.0)
    asynchronous = [line.depth for line in lines if not _is_shaft_harmonic(line)]
    min_depth = max(min(_MIN_DEPTH, max_depth), _MIN_RELATIVE_DEPTH * max(asynchronous, default=0))
    matches = [(name, _match_defect(lines, name, order)) for name, order in orders.items()]
    candidates = {name: match for name, match in matches if match}
    defects: dict[str, DefectEstimate] = {}
    for name, match in sorted(candidates.items(), key=lambda item: -item[1].line.depth):
        is_explained = any(_is_explained(match.line, *defect) for defect in defects.items())
        if match.line.depth >= min_depth and not is_explained:
            defects[name] = match
            min_depth = max(min_depth, _MIN_SECOND_DEFECT_DEPTH * match.line.depth)
    return defects
