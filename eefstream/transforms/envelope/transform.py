"""Replaces a stream by the envelope of one band, and attaches that envelope's diagnosis."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from eefstream.arrays import Floats
from eefstream.errors import check_input
from eefstream.records import TimedEvent
from eefstream.streams import Block
from eefstream.transforms.base import Transform
from eefstream.transforms.envelope.band_selection import Band, choose_band, get_default_band
from eefstream.transforms.envelope.config import EnvelopeConfig
from eefstream.transforms.envelope.demodulator import Demodulator, build_filters
from eefstream.transforms.envelope.diagnosis import Diagnoser
from eefstream.transforms.envelope.speed import PulseCounter
from eefstream.transforms.select_channels import find_channel_indices

log = logging.getLogger(__name__)

_ENVELOPE_RATE = 2000.0  # at least, for a band of half this width or more
_SAMPLES_PER_DEFECT_CYCLE = 6
_MIN_WIDTH_IN_DEFECT_HZ = 3
_MIN_RELATIVE_WIDTH = 1e-4  # of the rate, which bounds the filter's length
_MAX_FACTOR = 2**14
_BEARING_SELECTION_SECONDS, _SELECTION_SECONDS = 3.0, 10.0
_MAX_SELECTION_VALUES = 2**22  # summed over the channels


def choose_factor(rate: float, band: Band, max_defect_hz: float) -> int:
    """Return the decimation factor for `band` at `rate` Hz: 1 or 3 times a power of 2."""
    min_rate = max(_ENVELOPE_RATE, _SAMPLES_PER_DEFECT_CYCLE * max_defect_hz)
    limit = min(max(rate / min(min_rate, 2 * (band[1] - band[0])), 1), _MAX_FACTOR)
    power = 1 << int(math.log2(limit))
    return 3 * power // 2 if 1.5 * power <= limit else power


def _find_speed_columns(block: Block, config: EnvelopeConfig) -> list[int]:
    if config.rpm_channel is None:
        return []
    check_input(block.samples.shape[1] > 1, "samples need a channel besides that of the speed")
    return find_channel_indices(block, [str(config.rpm_channel)])[:1]


class _BandEnvelope:
    """The envelope of `band` in the stream that begins with `block`."""

    def __init__(self, config: EnvelopeConfig, band: Band, block: Block) -> None:
        rate, (low, high) = block.rate, band
        check_input(
            high <= rate / 2, f"envelope {low:g}-{high:g} Hz exceeds half the rate, {rate / 2:g} Hz"
        )
        check_input(
            high - low >= _MIN_RELATIVE_WIDTH * rate,
            f"envelope must be at least {_MIN_RELATIVE_WIDTH * rate:g} Hz wide at {rate:g} Hz, "
            f"got {low:g}-{high:g}",
        )
        check_input(
            high - low > config.max_defect_hz,
            f"envelope must be wider than the highest defect frequency, "
            f"{config.max_defect_hz:g} Hz, got {low:g}-{high:g}",
        )
        self._config, self._band = config, band
        self._factor = factor = choose_factor(rate, band, config.max_defect_hz)
        bands = [band]
        # Machinery can modulate a low band most, but the blade rate is in the cavitation noise.
        if not (config.band or config.defect_orders) and band != get_default_band(rate):
            bands.append(get_default_band(rate))
        self._filters = [build_filters(low / rate, high / rate, factor) for low, high in bands]
        self._speed_columns = _find_speed_columns(block, config)
        self._columns = [c for c in range(block.samples.shape[1]) if c not in self._speed_columns]
        self._diagnoser = Diagnoser(
            config.defect_orders, band, rate / factor, len(self._columns), len(bands)
        )
        self._block, self._end_index, self._output_index = block, block.index, -1
        self._start_run(block.index)

    def _start_run(self, index: int) -> None:
        self._demodulators = [Demodulator(f, index, len(self._columns)) for f in self._filters]
        pulses, rate = self._config.pulses, self._block.rate
        self._pulse_counter = PulseCounter(pulses, rate, self._factor, index) if pulses else None
        # Each band and the speed are delayed differently, so their outputs wait for each other.
        widths = [len(self._columns)] * len(self._filters) + [len(self._speed_columns)]
        self._queues = [np.empty((0, width)) for width in widths]
        self._queue_index = -(-index // self._factor)
        self._min_index = self._output_index + 1  # a gap shorter than the factor remains a gap

    def process_block(self, block: Block) -> Iterator[Block]:
        """Yield the output blocks that `block` completes."""
        if block.index < self._end_index:
            block = block.slice_samples(self._end_index - block.index, len(block.samples))
        if not len(block.samples):
            return
        if block.index > self._end_index:
            yield from self.end_run(is_stream_end=False)
            self._start_run(block.index)
        self._block, self._end_index = block, block.end
        yield from self._split_block(*self._demodulate_block(block, is_final=False))

    def end_run(self, is_stream_end: bool) -> Iterator[Block]:
        """Yield the rest of the current run of consecutive samples."""
        empty = self._block.slice_samples(len(self._block.samples), 0)
        block, events = self._demodulate_block(empty, is_final=True)
        events += self._diagnoser.end_run(block.end)
        if is_stream_end:
            events += self._diagnoser.end_stream(block.end)
        return self._split_block(block, events)

    def _demodulate_block(self, block: Block, is_final: bool) -> tuple[Block, list[TimedEvent]]:
        signals = block.samples[:, self._columns] if self._speed_columns else block.samples
        outputs = [d.demodulate_samples(signals, is_final) for d in self._demodulators]
        speeds = block.samples[:, self._speed_columns]
        if self._pulse_counter:
            outputs.append(self._pulse_counter.convert_samples(speeds, is_final))
        else:
            outputs.append(speeds[-block.index % self._factor :: self._factor])
        queues = [np.concatenate(pair) for pair in zip(self._queues, outputs, strict=True)]
        count = min(map(len, queues))
        skipped_count = min(max(self._min_index - self._queue_index, 0), count)
        *envelopes, speeds = (queue[skipped_count:count] for queue in queues)
        index = self._queue_index + skipped_count
        self._queues = [queue[count:].copy() for queue in queues]
        self._output_index = self._queue_index = self._queue_index + count
        rpm = self._config.rpm or 0.0
        rpms = speeds[:, 0] * self._config.rpm_scale if self._speed_columns else rpm
        events = (
            self._diagnoser.add_samples(np.hstack(envelopes), rpms, index) if len(speeds) else []
        )
        return self._build_block(index, envelopes[0], speeds), events

    def _build_block(self, index: int, envelope: Floats, speeds: Floats) -> Block:
        source, factor = self._block, self._factor
        for column in self._speed_columns:
            envelope = np.insert(envelope, column, speeds[:, 0], axis=1)
        block = replace(
            source,
            index=index,
            rate=source.rate / factor,
            samples=envelope,
            length=source.length and -(-source.length // factor),
            first_index=-(-source.first_index // factor),
            burst_length=source.burst_length // factor,
            envelope_band=self._band,
        )
        if self._speed_columns and not self._config.keeps_speed_channel:
            return block.drop_channel(self._speed_columns[0])
        return block

    def _split_block(self, block: Block, events: list[TimedEvent]) -> Iterator[Block]:
        """Yield `block` in parts, each of which ends where some of `events` became known."""
        start = 0
        for known_index, group in groupby(events, itemgetter(0)):
            stop = int(known_index) - block.index
            records = tuple(event for _, event in group)
            yield replace(block.slice_samples(start, stop - start), records=records)
            start = stop
        if start < len(block.samples):
            yield block.slice_samples(start, len(block.samples))


class Envelope(Transform):
    """The envelope that `config` describes.

    For `auto`, `find_saved_band` returns the band that a stream had before, by its name, or None.
    Without one, the first seconds are withheld until they have determined the band.
    """

    def __init__(
        self,
        config: EnvelopeConfig,
        find_saved_band: Callable[[str], Band | None] = lambda _: None,
    ) -> None:
        self._config, self._find_saved_band = config, find_saved_band
        self._envelope: _BandEnvelope | None = None
        self._withheld: list[Block] = []

    def process_block(self, block: Block) -> list[Block]:
        """Return the envelope blocks that `block` completes."""
        if self._envelope:
            return list(self._envelope.process_block(block))
        self._withheld.append(block)
        if len(self._withheld) == 1:
            if self._config.band:
                return self._start_envelope(self._config.band)
            band = self._find_saved_band(block.stream)
            if band and band[1] <= block.rate / 2:
                log.info("%s: envelope %g-%g Hz, as saved", block.stream, *band)
                return self._start_envelope(band)
            _BandEnvelope(self._config, get_default_band(block.rate), block)  # validates it now
        return self._choose_band() if block.end >= self._get_selection_end() else []

    def flush_blocks(self) -> list[Block]:
        """Return the rest of the envelope, with the final records."""
        blocks = self._choose_band() if self._withheld and not self._envelope else []
        return [*blocks, *self._envelope.end_run(is_stream_end=True)] if self._envelope else []

    def _get_selection_end(self) -> int:
        first = self._withheld[0]
        seconds = _BEARING_SELECTION_SECONDS if self._config.rpm else _SELECTION_SECONDS
        max_count = _MAX_SELECTION_VALUES // first.samples.shape[1]
        return first.index + min(round(seconds * first.rate), max_count)

    def _choose_band(self) -> list[Block]:
        first, end = self._withheld[0], self._get_selection_end()
        samples = np.concatenate(
            [block.samples[: max(end - block.index, 0)] for block in self._withheld], dtype=float
        )
        samples = np.delete(samples, _find_speed_columns(first, self._config), axis=1)
        min_width_hz = _MIN_WIDTH_IN_DEFECT_HZ * self._config.max_defect_hz
        band = choose_band(samples, first.rate, min_width_hz)
        log.info("%s: envelope %g-%g Hz", first.stream, *band)
        return self._start_envelope(band)

    def _start_envelope(self, band: Band) -> list[Block]:
        blocks, self._withheld = self._withheld, []
        self._envelope = envelope = _BandEnvelope(self._config, band, blocks[0])
        return [output for block in blocks for output in envelope.process_block(block)]
