"""Recognizes a sensor that samples in bursts, and separates its pauses from its loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from eefstream.records import Event, Gap, Summary
from eefstream.streams import STALL_SECONDS, Block

_MIN_BURST_LENGTH = 16  # samples; fewer are the readings of a slow sensor
_MAX_FIRST_BURST_SECONDS = 60.0
_MIN_FIRST_PAUSE_SECONDS, _MIN_FIRST_PAUSE_RATIO = 10.0, 8  # the ratio is to the burst's duration
_MAX_FIRST_PAUSE_SECONDS = 86400.0  # a longer one is a clock that was set
_MIN_PAUSE_RATIO = 0.5  # shorter pauses are loss, even if they repeat
_MAX_LENGTH_RATIO = 4  # to the usual burst; a longer run is a continuous stream
_PERIOD_TOLERANCE = 0.1  # relative
_MAX_UNREPORTED_JUMPS = 64


@dataclass
class _Jump:
    """A jump of the index to `end`, of which `lost_count` from `loss_start` on are loss."""

    start: int
    end: int
    loss_start: int = 0
    loss_end: int = 0
    lost_count: int = 0


@dataclass
class BurstSchedule:
    """The bursts of one stream, in the stream's own clock. It is a stored format.

    A burst is a run of samples between two pauses of over `STALL_SECONDS`. There is a schedule
    once a period repeats, or at once if a short first run precedes a much longer pause.
    """

    period_seconds: float = 0.0
    """From the start of one burst to that of the next, or 0 if there is no schedule."""
    burst_length: int = 0
    paused_count: int = 0
    """The number of indices that were skipped and are no loss."""
    can_be_first_burst: bool = True
    """No run so far has been too long for a burst whose period has not repeated."""
    last_period_seconds: float = 0.0
    run_start_time: float | None = None
    run_start_index: int = 0
    end_time: float = 0.0
    jumps: list[_Jump] = field(default_factory=list)
    """Those whose gap the tracker has yet to report."""

    def add_block(self, block: Block, end_index: int) -> None:
        """Follow `block`. `end_index` is the index after the stream's previous sample."""
        start_time = (block.epoch or 0.0) + block.index / block.rate
        pause_seconds = start_time - self.end_time
        self.end_time = start_time + len(block.samples) / block.rate
        if self.run_start_time is not None:
            # A much shorter interruption is loss within a burst.
            usual_pause_seconds = self.period_seconds - self.burst_length / block.rate
            if pause_seconds <= max(STALL_SECONDS, _PERIOD_TOLERANCE * usual_pause_seconds):
                self._extend_run(block)
                return
            period_seconds = start_time - self.run_start_time
            self._update_schedule(period_seconds, end_index - self.run_start_index, block.rate)
            if self.period_seconds and block.index > end_index:
                self._add_jump(_Jump(end_index, block.index), period_seconds, block.rate)
        self.run_start_time, self.run_start_index = start_time, block.index
        self._extend_run(block)

    def remove_pauses(self, events: Sequence[Event], rate: float) -> list[Event]:
        """Return `events` of a stream at `rate` Hz, with only loss in their gaps."""
        kept: list[Event] = []
        for event in events:
            kept += self._trim_gap(event, rate) if isinstance(event, Gap) else [event]
        return kept

    def correct_summary(self, summary: Summary) -> Summary:
        """Return `summary` without the pauses in its `lost_samples`."""
        return replace(summary, lost_samples=max(summary.lost_samples - self.paused_count, 0))

    def _extend_run(self, block: Block) -> None:
        run_length = block.end - self.run_start_index
        if run_length > _MAX_FIRST_BURST_SECONDS * block.rate:
            self.can_be_first_burst = False
        if run_length > _MAX_LENGTH_RATIO * self.burst_length:
            self.period_seconds = 0.0

    def _update_schedule(self, period_seconds: float, run_length: int, rate: float) -> None:
        previous_seconds, self.last_period_seconds = self.last_period_seconds, period_seconds
        run_seconds = run_length / rate
        pause_seconds = period_seconds - run_seconds
        is_first_burst = (
            self.can_be_first_burst
            and not self.period_seconds
            and pause_seconds >= max(_MIN_FIRST_PAUSE_SECONDS, _MIN_FIRST_PAUSE_RATIO * run_seconds)
            and pause_seconds <= _MAX_FIRST_PAUSE_SECONDS
        )
        is_repeated = (
            abs(period_seconds - previous_seconds) <= _PERIOD_TOLERANCE * period_seconds
            and pause_seconds >= _MIN_PAUSE_RATIO * run_seconds
        )
        if run_length >= _MIN_BURST_LENGTH and (is_first_burst or is_repeated):
            self.period_seconds, self.burst_length = period_seconds, run_length

    def _count_missed_bursts(self, period_seconds: float) -> int:
        return max(round(period_seconds / self.period_seconds) - 1, 0)

    def _add_jump(self, jump: _Jump, period_seconds: float, rate: float) -> None:
        if missed_count := self._count_missed_bursts(period_seconds):
            jump.lost_count = missed_count * self.burst_length
            if jump.lost_count >= jump.end - jump.start:
                return  # the sender's index does not advance in a pause
            period_length = round(period_seconds * rate / (missed_count + 1))
            jump.loss_start = max(jump.end - missed_count * period_length, jump.start)
            jump.loss_end = max(jump.end - period_length, jump.start) + self.burst_length
        self.paused_count += jump.end - jump.start - jump.lost_count
        self.jumps = [*self.jumps[-_MAX_UNREPORTED_JUMPS:], jump]

    def _trim_gap(self, gap: Gap, rate: float) -> list[Gap]:
        """Return the parts of `gap` that are loss. Missing values can adjoin a pause."""
        start, end, spans = round(gap.start * rate), round(gap.end * rate), []
        jumps = [jump for jump in self.jumps if start <= jump.start and jump.end <= end]
        if not jumps:
            return [gap]
        for jump in jumps:
            spans += [(start, jump.start), (jump.loss_start, jump.loss_end)]
            start = jump.end
        self.jumps = [jump for jump in self.jumps if jump.end >= jumps[0].end]
        spans.append((start, end))
        return [replace(gap, start=a / rate, end=b / rate) for a, b in spans if a < b]
