from eefstream.monitoring.history import RetentionConfig, StreamHistory
from eefstream.records import Alarm, Detection, Gap, Status


def test_the_event_log_is_bounded_and_the_counters_are_complete():
    history = StreamHistory(RetentionConfig(event_count=3))
    for t in range(10):
        history.add_event(Gap(t, t + 0.5, stream="a"))
        history.add_event(Status(t, "clipped" if t % 2 else "ok", stream="a", channel=0))
    assert len(history.events) == 3
    assert (history.gap_count, history.lost_seconds, history.clipping_count) == (10, 5.0, 5)


def test_a_detection_replaces_its_alarm():
    history = StreamHistory(RetentionConfig())
    detection = Detection(1, 1.0, 2.0, "tone", 3.0, 10.0, [0], stream="a")
    history.add_event(Alarm(1, 1.1, 1.0, "tone", 2.0, 10.0, stream="a", channel=0))
    history.add_event(detection)
    assert list(history.events) == [detection]
