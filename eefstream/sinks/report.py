"""The HTML report, written at the first samples, periodically, and at the end of the run."""

import asyncio
import heapq
import time
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from eefstream.monitoring.stream import MonitoredStream
from eefstream.records import Detection
from eefstream.sinks.full_disk import FullDiskGuard
from eefstream.sinks.writer import StreamWriter, Target
from eefstream.streams import Output
from eefstream.ui.report.page import (
    MAX_CHARTS,
    MAX_DETECTIONS,
    MAX_STREAMS,
    create_report_history,
    render_report,
)

_REWRITE_INTERVAL_SECONDS = 60.0


class _RankedDetection(NamedTuple):
    score: float
    arrival_number: int  # unique, so that comparisons never reach the fields below
    detection: Detection
    history: MonitoredStream


class ReportWriter(StreamWriter[MonitoredStream]):
    """Retains a bounded history of the first streams, and the strongest detections of all."""

    requires_block = True
    ignores_frames = True

    def __init__(self, target: Target) -> None:
        self._file, self._guard = target.open_file(), FullDiskGuard(target)
        self._histories: list[MonitoredStream] = []
        self._detection_heap: list[_RankedDetection] = []
        self._chart_count = self._detection_count = 0
        self._stream_count = self._ended_stream_count = 0
        self._next_write_time = 0.0

    @staticmethod
    def load_kernels(output: Output) -> None:
        """Render and discard a report of `output`, so that no live sample waits for a kernel."""
        history = create_report_history(output.stream, 1)
        history.add_output(output)
        render_report([history], [], stream_count=1, detection_count=0, is_running=True)

    def start_stream(self, output: Output) -> MonitoredStream:
        """Return an empty history for the stream of `output`, charted up to `MAX_CHARTS`."""
        chart_count = 0
        if output.block and output.update is not None:  # batch workers send no samples or frames
            chart_count = min(output.block.samples.shape[1], MAX_CHARTS - self._chart_count)
        history = create_report_history(output.stream, chart_count)
        self._chart_count += chart_count
        self._stream_count += 1
        if self._stream_count <= MAX_STREAMS:
            self._histories.append(history)
        return history

    def write_output(self, state: MonitoredStream, output: Output) -> None:
        """Add `output` to the history `state`, and rank its detections."""
        state.add_output(output)
        for event in output.events:
            if isinstance(event, Detection):
                self._detection_count += 1
                entry = _RankedDetection(event.score, self._detection_count, event, state)
                heapq.heappush(self._detection_heap, entry)
                if len(self._detection_heap) > MAX_DETECTIONS:
                    heapq.heappop(self._detection_heap)

    def end_stream(self, state: MonitoredStream) -> None:
        """Count the stream that has `state` as ended."""
        self._ended_stream_count += 1

    async def flush_batch(self) -> None:
        """Rewrite the report if that is due."""
        if self._histories and time.monotonic() > self._next_write_time:
            await self._guard.run_write(partial(self._file.replace_content, self._render_page()))
            self._next_write_time = time.monotonic() + _REWRITE_INTERVAL_SECONDS

    async def finish_run(self) -> None:
        """Write the final report, unless no stream had samples."""
        if self._histories:
            await asyncio.to_thread(self._file.replace_content, self._render_page())

    def _render_page(self) -> bytes:
        entries = sorted(self._detection_heap, key=attrgetter("arrival_number"))
        page = render_report(
            self._histories,
            [(entry.detection, entry.history) for entry in entries],
            stream_count=self._stream_count,
            detection_count=self._detection_count,
            is_running=self._ended_stream_count < self._stream_count,
        )
        return page.encode()
