"""The stage that turns an envelope into `defect` and `propeller` records."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from eefstream.arrays import Floats
from eefstream.records import Defect, Diagnosis, DiagnosisState, Propeller, TimedEvent
from eefstream.transforms.envelope import bearing, demon
from eefstream.transforms.envelope.segments import Segment, Segmenter
from eefstream.transforms.envelope.spectrum import BINS_PER_CYCLE, AveragedSpectrum, SpectralLine

_CONFIRMATION_COUNT = 3  # consecutive analyses in which a result differs from the reported one
_LOSS_COUNT = 8
_INITIAL_SEGMENT_COUNT = 12  # each is analysed, because the mean still changes quickly
# The minimum time between analyses, after the first few segments.
_DEFECT_INTERVAL_SECONDS, _PROPELLER_INTERVAL_SECONDS = 1.0, 5.0
_MAX_RELATIVE_CHANGE = 0.02
_MIN_ORDER_SPAN = 12  # so that the noise floor has enough bins


@dataclass
class _Finding:
    reported: Diagnosis | None = None
    latest: Diagnosis | None = None
    repeat_count: int = 0


def _is_same_result(first: Diagnosis | None, second: Diagnosis | None) -> bool:
    if isinstance(first, Propeller) and isinstance(second, Propeller):
        is_close = math.isclose(first.rpm, second.rpm, rel_tol=_MAX_RELATIVE_CHANGE)
        return is_close and second.blades in (None, first.blades)
    return (first is None) == (second is None)


def _convert_to_db(line: SpectralLine) -> float:
    return round(10 * math.log10(line.snr), 1)


class Diagnoser:
    """Finds the defects of `defect_orders` in each channel, or if that is empty, a propeller.

    The envelope at `rate` Hz has `band_count` groups of `channel_count` columns, and the first is
    that of `band`. Records have column indices for channels, and neither stream nor time yet.
    """

    def __init__(
        self,
        defect_orders: bearing.DefectOrders,
        band: tuple[float, float],
        rate: float,
        channel_count: int,
        band_count: int,
    ) -> None:
        self._orders, self._band, self._rate = defect_orders, band, rate
        span = demon.MAX_LINE_HZ / demon.REFERENCE_HZ
        if defect_orders:
            span = max(
                (bearing.HARMONIC_COUNT + 0.2) * max(defect_orders.values()), _MIN_ORDER_SPAN
            )
        column_count = band_count * channel_count
        self._spectra = [AveragedSpectrum(int(span * BINS_PER_CYCLE)) for _ in range(column_count)]
        self._segment_count = self._analysis_index = 0
        self._segmenter = Segmenter(column_count)
        self._findings: list[dict[str, _Finding]] = [{} for _ in range(channel_count)]

    def add_samples(self, envelope: Floats, rpm: Floats | float, index: int) -> list[TimedEvent]:
        """Return the records for `envelope` (n, columns) from `index` on, at the speeds `rpm`."""
        hz = np.abs(rpm) / 60 if self._orders else demon.REFERENCE_HZ
        speeds = np.broadcast_to(hz / self._rate, len(envelope))
        return self._add_segments(self._segmenter.add_samples(envelope, speeds, index))

    def end_run(self, end_index: int) -> list[TimedEvent]:
        """Return the records for a gap that begins at `end_index`."""
        return self._add_segments(self._segmenter.end_run(end_index))

    def end_stream(self, end_index: int) -> list[TimedEvent]:
        """Return a `final` record for each result that holds at `end_index`, after `end_run`."""
        records = []
        for findings in self._findings:
            for finding in findings.values():
                if finding.latest:
                    records.append(_build_event(finding.latest, "final", end_index))
                elif finding.reported:
                    records.append(_build_event(finding.reported, "lost", end_index))
        return records

    def _add_segments(self, segments: Iterable[Segment]) -> list[TimedEvent]:
        events = []
        interval_seconds = _DEFECT_INTERVAL_SECONDS if self._orders else _PROPELLER_INTERVAL_SECONDS
        for segment in segments:
            for spectrum, power in zip(self._spectra, segment.power, strict=True):
                if np.isfinite(power[0]):
                    spectrum.add_power(power)
            self._segment_count += 1
            is_due = segment.end_index >= self._analysis_index + interval_seconds * self._rate
            if not is_due and self._segment_count > _INITIAL_SEGMENT_COUNT:
                continue
            self._analysis_index = segment.end_index
            for channel, findings in enumerate(self._findings):
                if np.isfinite(segment.power[channel, 0]):
                    results = self._find_results(channel, segment.cycles_per_sample * self._rate)
                    events += _update_findings(findings, results, segment.end_index)
        return events

    def _find_results(self, channel: int, shaft_hz: float) -> dict[str, Diagnosis]:
        spectra = [each.analyse_mean() for each in self._spectra[channel :: len(self._findings)]]
        if self._orders:
            return {
                name: Defect(
                    t=0.0,
                    state="appeared",
                    defect=name,
                    hz=round(defect.order * shaft_hz, 3),
                    shaft_order=round(defect.order, 4),
                    rpm=round(60 * shaft_hz, 2),
                    depth=round(defect.line.depth, 4),
                    snr_db=_convert_to_db(defect.line),
                    harmonics=defect.harmonic_count,
                    sidebands=defect.sideband_count if name == "BPFI" else None,
                    envelope_hz=list(self._band),
                    stream="",
                    channel=channel,
                )
                for name, defect in bearing.find_defects(spectra[0].lines, self._orders).items()
            }
        if propeller := demon.find_propeller(spectra):
            record = Propeller(
                t=0.0,
                state="appeared",
                hz=round(propeller.shaft_hz, 4),
                rpm=round(60 * propeller.shaft_hz, 2),
                snr_db=_convert_to_db(propeller.line),
                harmonics=propeller.harmonic_count,
                envelope_hz=list(self._band),
                blades=propeller.blades,
                stream="",
                channel=channel,
            )
            return {"propeller": record}
        return {}


def _build_event(record: Diagnosis, state: DiagnosisState, index: int) -> TimedEvent:
    return TimedEvent(index, msgspec.structs.replace(record, state=state))


def _update_findings(
    findings: dict[str, _Finding], results: dict[str, Diagnosis], index: int
) -> list[TimedEvent]:
    """Debounce `results` against `findings`, and return the changes, known at `index`."""
    events = []
    for name in [*findings, *(name for name in results if name not in findings)]:
        finding, result = findings.setdefault(name, _Finding()), results.get(name)
        is_repeat = _is_same_result(finding.latest, result)
        finding.latest, finding.repeat_count = result, finding.repeat_count + 1 if is_repeat else 1
        if _is_same_result(finding.reported, result):
            finding.repeat_count = 0
        elif result and finding.repeat_count >= _CONFIRMATION_COUNT:
            state: DiagnosisState = "changed" if finding.reported else "appeared"
            events.append(_build_event(result, state, index))
            finding.reported = result
        elif finding.reported and finding.repeat_count >= _LOSS_COUNT:
            events.append(_build_event(finding.reported, "lost", index))
            finding.reported = None
    return events
