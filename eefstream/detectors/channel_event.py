"""One channel's event: its start, end, kind and measurements, from findings and samples."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from eefstream.arrays import Floats
from eefstream.detectors import onset_picker
from eefstream.detectors.findings import RELEASE_SCORE, Family, KindCode, Struct
from eefstream.detectors.recovery import LastingChange
from eefstream.detectors.trigger import Transition, is_change_of_value
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import Band
from eefstream.records import KINDS, Kind

_MIN_BACKGROUND = 16  # samples that the search for an edge needs
_MAX_OUTLIER_LENGTH = 3  # samples
_MIN_SOUND_WINDOW, _MIN_GAIN_DB = 512, 2.0
_MAX_EARLIER_WINDOWS = 8
_MIN_PULSE_ENERGY = 35.0  # in variances of the background
_VALUE_KINDS = ("mean_up", "mean_down", "flatline")


class EventScales(NamedTuple):
    """The settings that an event is measured with."""

    rate: float  # Hz
    window: int  # samples
    max_impulse_length: int  # samples
    band: Band  # cycles per sample
    history: int  # samples before a trigger that the buffer is sure to hold


@dataclass
class ChannelEvent:
    """`start` and `end` are sample indices, and `fields` are those of a record."""

    start: int
    fields: dict[str, Any] = field(default_factory=dict)
    end: int | None = None
    spread: float = 0.0  # of the first difference before the onset
    earlier: Floats = field(default_factory=lambda: np.empty(0))  # samples before the onset


def _get_kind(finding: Struct) -> Kind:
    return KINDS[KindCode(finding["kind"])]


def _get_scores(trigger: Struct) -> dict[Family, float]:
    return dict(zip(Family, trigger["peaks"]["score"].tolist(), strict=True))


def _choose_family(trigger: Struct, prefers_mean: bool) -> Family:
    """Return the family that describes the event best. Short time scales locate it better."""
    scores = _get_scores(trigger)
    spectral = [Family.WINDOW, Family.IMPULSE]
    values = [Family.MEAN, Family.SEASON]
    order = [*values, *spectral] if prefers_mean else [*spectral, Family.ACTIVITY]
    for family in (Family.BURST, Family.FLATLINE, *order, Family.TONE, Family.BANDS):
        if scores[family] > 1:
            return family
    return max(scores, key=scores.__getitem__)


class EventDescriber:
    """Measures the events of one stream, from the samples in `buffer`."""

    def __init__(self, scales: EventScales, buffer: FrameBuffer) -> None:
        self._scales, self._buffer = scales, buffer

    def describe_onset(self, trigger: Struct) -> ChannelEvent:
        """Return the event that `trigger` has just opened."""
        x = self._read_samples(trigger)
        event = self._locate_onset(trigger, x)
        if len(x) > 2:
            event.spread = float(np.diff(x[: self._scales.window]).std())
        event.earlier = self._read_earlier_samples(trigger, event.start)
        return event

    def describe_lasting_change(self, trigger: Struct, event: ChannelEvent) -> LastingChange:
        """Complete `event`, which `trigger` ends as lasting, and return its change."""
        first_fields = event.fields
        self.complete_event(trigger, event)
        return LastingChange(
            channel=int(trigger["channel"]),
            start=event.start,
            end=int(trigger["index"]),
            rate=self._scales.rate,
            window=self._scales.window,
            first_fields=first_fields,
            fields=event.fields,
            earlier=event.earlier,
            recent=self._read_samples(trigger),
        )

    def _read_earlier_samples(self, trigger: Struct, onset: int) -> Floats:
        window, now = self._scales.window, int(trigger["index"])
        end = onset - max(window // 4, (now - onset) // 2)  # a margin for the onset's error
        count = min(self._scales.history - (now - end), _MAX_EARLIER_WINDOWS * window)
        if count <= 0:
            return np.empty(0)
        return self._buffer.get_samples_before(end, count, int(trigger["channel"])).copy()

    def _locate_onset(self, trigger: Struct, x: Floats) -> ChannelEvent:
        family = _choose_family(trigger, prefers_mean=True)
        finding, now = trigger["peaks"][family], int(trigger["index"])
        kind = _get_kind(finding)
        is_located = family in (Family.BURST, Family.FLATLINE, Family.SEASON, Family.MODEL)
        if is_located or finding["length"] > 2 * self._scales.window:
            return ChannelEvent(int(finding["onset"]), self._get_fields(trigger, finding, kind))

        if family == Family.MEAN:
            event = self._describe_value_onset(trigger, x)
            if event:
                return event
            finding, kind = trigger["peaks"][_choose_family(trigger, False)], "level_up"
        elif family == Family.IMPULSE:
            kind = "level_up"
        start, end = self._find_spectral_onset(x, kind, finding)
        if end is not None and kind in ("level_up", "shape"):
            kind = "impulse"
        return ChannelEvent(now - len(x) + start, self._get_fields(trigger, finding, kind))

    def revise_onset(self, trigger: Struct, event: ChannelEvent) -> int:
        """Return the start of `event`, which the mean opened, now that more samples follow it."""
        family = _choose_family(trigger, is_change_of_value(trigger))
        if family not in (Family.WINDOW, Family.IMPULSE) or event.fields["kind"] == "impulse":
            return event.start
        x = self._read_samples(trigger)
        start, _ = self._find_spectral_onset(x, "level_up", trigger["peaks"][family])
        return int(trigger["index"]) - len(x) + start

    def find_end(self, trigger: Struct, event: ChannelEvent) -> int:
        """Return the sample index at which `event` ended, when `trigger` has just faded."""
        family = _choose_family(trigger, is_change_of_value(trigger))
        finding, window = trigger["peaks"][family], self._scales.window
        now, last = int(trigger["index"]), int(trigger["last_index"])
        if family == Family.BURST:
            return int(finding["onset"] + finding["length"])
        if family == Family.FLATLINE:
            return last
        x = self._read_samples(trigger)[::-1]
        background_length = min(window, now - last)
        x = x[: max(now - event.start, background_length) + _MIN_BACKGROUND]
        is_searchable = finding["length"] <= window and family != Family.SEASON
        if not is_searchable or not _MIN_BACKGROUND <= background_length <= len(x) - 8:
            return last - int(finding["length"]) // 2
        if family == Family.MEAN:
            return now - onset_picker.find_step_onset(
                x[: now - event.start], min(background_length, now - event.start - 1)
            )
        residual = onset_picker.compute_residual(x, background_length)
        kind = _get_kind(finding)
        if event.fields["kind"] == "impulse" and len(x) >= now - event.start:
            filtered = _filter_changed_band(residual, finding)
            return now - onset_picker.find_pulse(filtered, background_length)[0]
        return now - onset_picker.find_onset(
            residual, background_length, kind, finding["frequency"], self._scales.band
        )

    def find_overtaking_onset(self, trigger: Struct) -> int:
        """Return the sample index at which a much stronger event began."""
        flatline = trigger["findings"][Family.FLATLINE]
        if flatline["score"] > 1:
            return int(flatline["onset"])
        x = self._read_samples(trigger)
        start, _ = self._find_spectral_onset(x, "level_up", trigger["findings"][Family.WINDOW])
        return int(trigger["index"]) - len(x) + start

    def complete_event(self, trigger: Struct, event: ChannelEvent) -> None:
        """Set the final kind and measurements of `event`, whose `end` is known."""
        assert event.end is not None
        is_still_on = trigger["transition"] in (Transition.LASTED, Transition.CUT_SHORT)
        duration = event.end - event.start
        is_value = is_change_of_value(trigger) and duration > _MAX_OUTLIER_LENGTH
        family = _choose_family(trigger, is_value)
        finding = trigger["peaks"][family]
        kind, scores = _get_kind(finding), _get_scores(trigger)
        is_short = duration <= self._scales.max_impulse_length and not is_still_on
        if family == Family.MEAN and not is_value:
            kind = "impulse" if is_short else kind if event.fields["kind"] == kind else "level_up"
        elif family in (Family.WINDOW, Family.IMPULSE, Family.ACTIVITY):
            is_brief = kind == "tone" and duration < self._scales.window  # too brief to resolve
            if is_short and (
                kind in ("level_up", "shape") or is_brief or scores[Family.IMPULSE] > 1
            ):
                kind = "impulse"
            elif kind == "impulse" and not is_short:
                window_finding = trigger["peaks"][Family.WINDOW]
                has_kind = scores[Family.WINDOW] > RELEASE_SCORE
                kind = _get_kind(window_finding) if has_kind else kind
        elif family == Family.MODEL:
            event.start = int(finding["onset"])  # later samples locate the split better

        fields = self._get_fields(trigger, finding, kind)
        if (
            family == Family.MEAN
            and is_still_on
            and (gain_db := self._measure_gain(trigger, event))
        ):
            kind = "level_up" if gain_db > 0 else "level_down"
            fields = {"kind": kind, "score": fields["score"], "peak_hz": 0.0, "snr_db": gain_db}
        if kind == event.fields["kind"] == "impulse" or kind in _VALUE_KINDS:
            fields["value_before"] = event.fields.get("value_before", fields.get("value_before"))
        if kind == "impulse":
            fields["value_after"] = event.fields.get("value_after")
        elif family == Family.MEAN and is_still_on and kind in _VALUE_KINDS:
            recent = self._read_samples(trigger)[-self._scales.max_impulse_length :]
            fields["value_after"] = float(recent.mean()) if len(recent) else fields["value_after"]
        event.fields = fields

    def _measure_gain(self, trigger: Struct, event: ChannelEvent) -> float:
        """Return the change of a sound's level in dB, if that explains a change of its offset."""
        recent = self._read_samples(trigger)
        if self._scales.window < _MIN_SOUND_WINDOW or not event.spread or len(recent) < 2:
            return 0.0
        gain_db = 20 * math.log10(np.diff(recent).std() / event.spread + 1e-15)
        return round(gain_db, 2) if abs(gain_db) > _MIN_GAIN_DB else 0.0

    def _read_samples(self, trigger: Struct) -> Floats:
        window = self._scales.window
        count = onset_picker.SEARCH_WINDOWS * window
        x = self._buffer.get_samples_before(int(trigger["index"]), count, int(trigger["channel"]))
        return onset_picker.trim_padding(np.clip(x, -1e140, 1e140), window)

    def _describe_value_onset(self, trigger: Struct, x: Floats) -> ChannelEvent | None:
        """Return the step or outlier at the end of `x`, or None if an oscillation has begun."""
        finding, now = trigger["peaks"][Family.MEAN], int(trigger["index"])
        fields = self._get_fields(trigger, finding, _get_kind(finding))
        earliest = max(len(x) - max(2 * int(finding["length"]), 16), len(x) // 4)
        if earliest < 3:
            return ChannelEvent(int(finding["onset"]), fields)
        start = onset_picker.find_step_onset(x, earliest)
        deviations = x[start:] - finding["value_before"]
        peak = float(deviations[np.abs(deviations).argmax()])
        is_large = np.abs(deviations) > 0.4 * abs(peak)
        # A waveform's first swing resembles a ramp, so a fast signal must settle at its new value.
        swing = 1.0 if self._scales.max_impulse_length < self._scales.window else 0.25
        if finding["length"] <= 4 and is_large.sum() <= 2 and not is_large[-2:].any():
            fields |= {"kind": "impulse", "value_after": fields["value_before"] + peak}
        elif deviations.std() > max(swing * abs(deviations.mean()), 2 * x[:start].std()):
            return None
        else:
            fields["value_after"] = float(x[start:].mean())
        return ChannelEvent(now - len(x) + start, fields)

    def _find_spectral_onset(
        self, x: Floats, kind: Kind, finding: Struct
    ) -> tuple[int, int | None]:
        """Return the index in `x` of the onset, and that of the end if it was a short pulse."""
        window, band = self._scales.window, self._scales.band
        earliest = max(len(x) - 2 * window, len(x) // 4)
        if earliest < _MIN_BACKGROUND or len(x) < max(earliest, window) + _MIN_BACKGROUND:
            return max(len(x) - window, 0), None
        residual = onset_picker.compute_residual(x, earliest)
        if kind in ("level_up", "shape") and not band:
            filtered = _filter_changed_band(residual, finding)
            start, end = onset_picker.find_pulse(filtered, earliest)
            if _is_isolated_pulse(filtered, earliest, (start, end), finding):
                return start, end
        return onset_picker.find_onset(residual, earliest, kind, finding["frequency"], band), None

    def _get_fields(self, trigger: Struct, finding: Struct, kind: Kind) -> dict[str, Any]:
        """Return the fields of a record of `kind`, with the measurements of `finding`."""
        rate, frequency = self._scales.rate, float(finding["frequency"])
        fields: dict[str, Any] = {"kind": kind, "score": max(_get_scores(trigger).values())}
        if kind in _VALUE_KINDS:
            values = {name: float(finding[name]) for name in ("value_before", "value_after")}
            return fields | values | {"peak_hz": 0.0}
        if math.isnan(frequency):
            x = self._read_samples(trigger)[-self._scales.window :]
            frequency = onset_picker.find_strongest_frequency(x)
        fields["peak_hz"] = frequency * rate
        if finding["high"]:
            fields["snr_db"] = round(float(finding["snr_db"]), 2)
            fields["level_db"] = round(float(finding["level_db"]), 2)
            fields["low_hz"], fields["high_hz"] = (
                float(finding[e]) * rate for e in ("low", "high")
            )
        return fields


def _filter_changed_band(residual: Floats, finding: Struct) -> Floats:
    """Return `residual`, limited to an octave round the band of `finding` if that is a shape."""
    if _get_kind(finding) != "shape" or not finding["high"]:
        return residual
    return onset_picker.filter_band(residual, finding["low"] / 2, finding["high"] * 2)


def _is_isolated_pulse(
    residual: Floats, background_length: int, pulse: tuple[int, int], finding: Struct
) -> bool:
    """Return whether `pulse`, an interval of `residual`, is no noise peak and is clearly over."""
    start, end = pulse
    power, after = np.mean(residual[start:end] ** 2), residual[end:]
    if len(after) < max(2 * (end - start), 8) or power < 6 * np.mean(after**2):
        return False
    is_filtered = _get_kind(finding) == "shape" and finding["high"]
    bandwidth = min(4 * finding["high"] - finding["low"], 1.0) if is_filtered else 1.0
    energy = bandwidth * (end - start) * power
    return bool(energy > _MIN_PULSE_ENERGY * np.mean(residual[:background_length] ** 2))
