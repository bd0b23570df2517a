"""A case of the evaluation, and its row in the table."""

from collections.abc import Callable
from typing import NamedTuple

from eefstream import InputError

PEER_NAMES = ("STA/LTA, unfiltered", "STA/LTA, best band", "FOCuS", "ADWIN")


class PeerResults(NamedTuple):
    """The cells under `PEER_NAMES`. A peer that does not apply has an empty cell."""

    unfiltered: str = ""
    best_band: str = ""
    focus: str = ""
    adwin: str = ""


class Case(NamedTuple):
    """One row. `reference` holds published scores, or the result of a trivial rule."""

    name: str
    measure_tracker: Callable[[], str]
    measure_peers: Callable[[], PeerResults] = PeerResults
    target: str = ""
    reference: str = ""


def format_header(include_peers: bool) -> list[str]:
    return ["Case", "eefstream", "Target", *(PEER_NAMES if include_peers else ()), "Reference"]


def measure_row(case: Case, include_peers: bool) -> list[str]:
    try:
        result = case.measure_tracker()
    except InputError:
        result = "refused"
    peer_results = case.measure_peers() if include_peers else ()
    return [case.name, result, case.target, *peer_results, case.reference]


def format_share(count: int, total: int) -> str:
    return f"{count} of {total} ({100 * count / total:.0f} %)"
