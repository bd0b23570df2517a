"""Joins the stored alarm, detection and clear of each event."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from eefstream.records import Alarm, Clear, Detection
from eefstream.state.queries import StateReader, StoredRecord


@dataclass
class Episode:
    """One event of the stream `stream_id`, from its onset to its end. Times are Unix times."""

    stream_id: int
    start: float
    opening: Alarm | Detection
    """The alarm, or the detection if retention has deleted the alarm."""
    detection: Detection | None = None
    end: float = math.inf
    outcome: str = "active"
    """Or "ended", "cut short", or the reason of its `clear`."""

    @property
    def is_active(self) -> bool:
        """Whether the alarm is on."""
        return self.outcome == "active"

    @property
    def event(self) -> Alarm | Detection:
        """The record with the most complete measurements."""
        return self.detection or self.opening


def read_episodes(reader: StateReader, stream_ids: Collection[int]) -> list[Episode]:
    """Return every stored event of `stream_ids` in `reader`, in order of onset."""
    groups: dict[tuple[int, int], list[StoredRecord]] = defaultdict(list)
    for stored in reader.read_events(stream_ids, types=("alarm", "detection", "clear")):
        assert isinstance(stored.record, Alarm | Detection | Clear)
        groups[stored.stream_id, stored.record.id].append(stored)
    episodes = [episode for group in groups.values() for episode in _join_records(group)]
    return sorted(episodes, key=lambda episode: episode.start)


def _join_records(group: list[StoredRecord]) -> list[Episode]:
    """Return the events of `group`, which has one id. Ids repeat if a checkpoint was lost."""
    episodes = [
        Episode(stream_id, time - (record.t - record.start), record)
        for stream_id, time, record in group
        if isinstance(record, Alarm)
    ]
    for stream_id, time, record in group:
        if isinstance(record, Detection):
            episodes = episodes or [Episode(stream_id, time, record)]
            episode = min(episodes, key=lambda episode: abs(episode.start - time))
            episode.detection = record
            if not record.lasting:
                episode.end = time + record.end - record.start
                episode.outcome = "cut short" if record.cut_short else "ended"
    for _, time, record in group:
        if isinstance(record, Clear) and episodes:
            episode = next((e for e in reversed(episodes) if e.start <= time), episodes[0])
            episode.end, episode.outcome = time, record.reason
    for episode, successor in pairwise(episodes):
        if episode.is_active:
            episode.end, episode.outcome = successor.start, "cut short"
    return episodes
