"""The default detector with operating states: each has its own background in the one kernel."""

from functools import cached_property

import msgspec
import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.base import TEST_RESULT
from eefstream.detectors.glrt.background import Background, SavedState, build_background
from eefstream.detectors.glrt.detector import GlrtDetector
from eefstream.detectors.glrt.segments import Segment, Segmenter
from eefstream.detectors.glrt.state import Mode
from eefstream.detectors.glrt.state_learner import MAX_STATES, StateLearner
from eefstream.detectors.glrt.state_selector import StateSelector
from eefstream.detectors.trigger import Phase, Transition, close_triggers
from eefstream.errors import InputError, check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.models.frames import ModelFrames
from eefstream.records import TimedEvent
from eefstream.states import ChannelState

_ACCEPTED_SECONDS = 20.0  # of samples that an accepted state is learned from
_ACCEPTED_MARGIN = 1.25  # over the fewest samples that can be learned


class MultiStateDetector(GlrtDetector):
    """Adds operating states to `GlrtDetector`. With one state or none, it only delegates.

    States change at the ends of segments, so results do not depend on how the input is split.
    """

    def allocate_state(self, channel_count: int) -> None:
        """Allocate the state of `channel_count` channels, and load the first operating state."""
        super().allocate_state(channel_count)
        self._accepted_states: list[str] = []  # each a SavedState as JSON, for checkpoints
        self._is_accept_pending = False
        self._warming_count = 0  # samples that an accepted state still has to learn from
        self._uses_segments = self._mode == Mode.LEARN or len(self._saved_states) > 1
        if self._mode == Mode.ADAPT:
            return
        self._segmenter = Segmenter(self.config, channel_count)
        self._selector = StateSelector(self.config.rate, self._segmenter.length)
        empty_frames = (
            self.config.model.allocate_frames(0, channel_count).scalars,
            np.empty((0, channel_count), TEST_RESULT),
        )
        self._learner = StateLearner(self._build_configs(Mode.LEARN), self._tables, empty_frames)
        self.state_names = (
            *GlrtDetector.state_names,
            *("_accepted_states", "_is_accept_pending", "_warming_count", "_uses_segments"),
            *("_segmenter", "_selector", "_learner"),
        )
        for state in self._saved_states[1:]:
            self._create_channels(state.channels)  # damage must not wait for a change of state
        rows = [self._segmenter.feature_count] * channel_count
        for profile in filter(None, (state.profile for state in self._saved_states)):
            check_input(
                list(map(len, profile.means)) == list(map(len, profile.tolerances)) == rows,
                "the background is damaged: the lengths of its lists differ",
            )

    @cached_property
    def _normal_states(self) -> list[SavedState]:
        """The saved states and the accepted ones. It is first read after any restoration."""
        accepted = [msgspec.json.decode(text, type=SavedState) for text in self._accepted_states]
        states = self._saved_states + accepted
        self._selector.set_profiles([state.profile for state in states])
        return states

    def detect_events(
        self, buffer: FrameBuffer, frames: ModelFrames, results: Array
    ) -> list[TimedEvent]:
        """Test the new samples of `buffer`, fill `results`, and return the new events."""
        start, row = buffer.append_index, 0
        if not self._uses_segments:
            return self._scan_samples(buffer, frames.scalars, results, start, buffer.end_index)
        events = self._start_warming(buffer, start) if self._is_accept_pending else []
        for end, completed in self._segmenter.split_block(buffer, start):
            rows = slice(row, max((end - buffer.next_end_index) // buffer.hop + 1, 0))
            self._configs = self._build_configs(Mode.LEARN if self._warming_count else self._mode)
            found = self._scan_samples(buffer, frames.scalars[rows], results[rows], start, end, row)
            events += self._selector.filter_events(found)
            self._mask_results(results[rows])
            if completed:
                quanta = self._states["quality"]["quantum"]
                segment = self._segmenter.measure_segment(*completed, quanta)
                events += self._process_segment(buffer, segment, end)
            start, row = end, rows.stop
        return events

    def close_events(self, buffer: FrameBuffer, end_index: int) -> list[TimedEvent]:
        """End the open events at sample `end_index`, and release the delayed ones."""
        if not self._uses_segments:
            return super().close_events(buffer, end_index)
        if self._is_accept_pending:
            return self._start_warming(buffer, end_index)
        events = self._selector.filter_events(super().close_events(buffer, end_index))
        if self._selector.is_settling:
            self._selector.discard_events()
        return events + self._selector.release_events(end_index)

    def accept_open_events(self) -> None:
        """Learn the next samples as a further normal state, if a saved background is held."""
        if self._mode != Mode.HOLD or np.all(self._states["trigger"]["phase"] == Phase.IDLE):
            return
        if not self._uses_segments:
            self._selector.open_ids = self._merger.open_ids
        self._is_accept_pending = self._uses_segments = True

    def export_background(self) -> Background:
        """Return what has been learned, with a background for each operating state."""
        states = self._export_distinct_states() if self._mode == Mode.LEARN else []
        if not states:
            return super().export_background()
        return build_background(self.config, states)

    def _export_distinct_states(self) -> list[SavedState]:
        """Return the learner's states, or none if all samples are best learned as one."""
        quanta = self._states["quality"]["quantum"]
        states = self._learner.export_states(self._min_learning_count, quanta)
        return states if len(states) > 1 else []

    def _mask_results(self, results: Array) -> None:
        """Keep the frames in `results` from showing an alarm that has not been raised."""
        if self._warming_count:
            results["statistic"] = 0.0
            results["state"][results["state"] != ChannelState.GAP] = ChannelState.WARMING
        elif self._mode == Mode.HOLD and not self._selector.is_alarm_on:
            results["statistic"] = np.minimum(results["statistic"], results["threshold"])

    def _process_segment(self, buffer: FrameBuffer, segment: Segment, end: int) -> list[TimedEvent]:
        if self._mode == Mode.LEARN:
            self._learner.add_segment(segment)
            return []
        if self._warming_count:
            self._learner.add_segment(segment)
            self._warming_count = max(self._warming_count - self._segmenter.length, 0)
            if not self._warming_count:
                self._finish_warming(end)
            return []
        events, states = [], self._normal_states
        if (state := self._selector.select_state(segment.features)) is not None:
            events = self._end_events(buffer, end, Transition.ENDED)
            self._load_channels(states[state].channels, end)
        return events + self._selector.release_due_events(end)

    def _end_events(self, buffer: FrameBuffer, index: int, ending: Transition) -> list[TimedEvent]:
        """End all events at `index`. Return the detections of the alarms that were raised."""
        log = close_triggers(self._states["trigger"], index)
        is_cut_short = log["transition"] == Transition.CUT_SHORT
        log["transition"][is_cut_short] = ending
        events = self._selector.filter_events(self._merger.process_transitions(buffer, log))
        for event_id in self._selector.discard_events():
            self.take_recovery_tests(event_id)
        return events

    def _start_warming(self, buffer: FrameBuffer, index: int) -> list[TimedEvent]:
        events = self._end_events(buffer, index, Transition.LASTED)
        self._load_channels(None, index)
        self._is_accept_pending = False
        min_count = _ACCEPTED_MARGIN * self._min_learning_count + self._segmenter.length
        self._warming_count = round(max(min_count, _ACCEPTED_SECONDS * self.config.rate))
        return events

    def _finish_warming(self, index: int) -> None:
        try:
            states = self._export_distinct_states() or [
                SavedState(
                    0.0,
                    self._learner.export_profile(),
                    self._export_channels(allows_all_constant=True),
                )
            ]
        except InputError:  # a channel has had too few samples so far
            self._warming_count = self._min_learning_count
            return
        self._learner.clear_states()
        encoded = [msgspec.json.encode(state).decode() for state in states]
        self._accepted_states = (self._accepted_states + encoded)[-MAX_STATES:]
        vars(self).pop("_normal_states", None)
        self._selector.restart_in_state(len(self._normal_states) - 1)
        self._load_channels(states[-1].channels, index)
