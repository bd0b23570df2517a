import json
import re
import time

import numpy as np
import pytest

from eefstream import Tracker
from eefstream.errors import InputError
from eefstream.metrics.endpoint import MetricsEndpoint, parse_metrics_address
from eefstream.metrics.families import MAX_SERIES
from eefstream.metrics.snapshots import Level, StreamSnapshot, TrackerSnapshot
from eefstream.metrics.stream_recorder import SCORE_PERIOD_SECONDS, StreamRecorder
from eefstream.records import Trend
from eefstream.streams import Block, Output
from tests.support.prometheus import (
    CONFIG_DIRECTORY,
    RULES_PATH,
    fetch_text,
    fetch_values,
    run_promtool,
)
from tests.support.services import find_free_port
from tests.support.signals import generate_bursts


def create_stream(name, **values):
    defaults = {"scores": {0: 0.5}, "orders": {0: 2}, "levels": {0: Level(0.0, 1.0, "g")}}
    return StreamSnapshot(name=name, **{"state": "ok", "age_seconds": 0.1} | defaults | values)


@pytest.fixture
def serve_streams():
    endpoint, port = MetricsEndpoint(), find_free_port()

    def set_streams(*streams):
        counts = {"queued_counts": {"https://a": 1}, "dropped_counts": {"https://a": 0}}
        endpoint.set_provider(lambda: [TrackerSnapshot(streams=list(streams), **counts)])
        return port

    with endpoint.serve_at(port):
        yield set_streams


@pytest.fixture
def exposition(serve_streams):
    stream = create_stream("a", active_kinds=("tone",), last_alarm=("tone", 1e9))
    return fetch_text(serve_streams(stream))


def test_promtool_accepts_the_metrics_and_the_rules(exposition):
    assert 'eefstream_stream_alarm_kind{kind="tone",stream="a"} 1' in exposition
    run_promtool("check", "metrics", text=exposition)
    run_promtool("check", "rules", RULES_PATH)


def test_promtool_accepts_the_queries_of_the_dashboard(tmp_path):
    panels = json.loads((CONFIG_DIRECTORY / "grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query:{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    run_promtool("check", "rules", tmp_path / "rules.yml")


def test_the_examples_use_only_existing_metrics_and_the_docs_list_all(exposition):
    served = set(re.findall(r"^eefstream_\w+", exposition, re.MULTILINE))
    for path in CONFIG_DIRECTORY.iterdir():
        assert set() < set(re.findall(r"eefstream_\w+", path.read_text())) <= served
    page = (CONFIG_DIRECTORY.parents[1] / "docs" / "metrics.md").read_text("utf-8")
    assert [name for name in served if f"`{name.removeprefix('eefstream_')}`" not in page] == []


def test_any_stream_name_is_one_label_value(serve_streams):
    names = ['a"} 1\nb{c="', "back\\slash", "温度/1"]
    port = serve_streams(*map(create_stream, [*names, "latin\udce9.wav"]))
    assert list(fetch_values(port, "stream_alarm")) == [*names, "latin\\udce9.wav"]
    run_promtool("check", "metrics", text=fetch_text(port))


def test_past_the_series_limit_alarms_are_served_and_omissions_are_counted(serve_streams):
    streams = [create_stream(f"s{index}") for index in range(6000)]
    streams += [create_stream("z", active_kinds=("limit",)), create_stream("y", state="stalled")]
    text = fetch_text(serve_streams(*streams))
    served_count = len(re.findall(r"^eefstream_(stream|channel)_", text, re.MULTILINE))
    assert MAX_SERIES - 4 < served_count <= MAX_SERIES
    assert 'eefstream_stream_alarm{stream="z"} 1' in text
    assert 'eefstream_stream_state{state="stalled",stream="y"} 1' in text
    assert f"eefstream_omitted_series {8 * len(streams) + 1 - served_count}.0" in text
    omitted_count = len(streams) - text.count("eefstream_stream_alarm{")
    assert f"eefstream_omitted_streams {omitted_count}.0" in text


@pytest.mark.parametrize(
    ("value", "expected"),
    [(9100, ("127.0.0.1", 9100)), ("0.0.0.0:80", ("0.0.0.0", 80)), ("[::1]:80", ("::1", 80))],
)
def test_the_host_is_loopback_unless_it_is_given(value, expected):
    assert parse_metrics_address(value) == expected


@pytest.mark.parametrize("value", ["", "host", ":9100", 0, 65536, "http://a:1"])
def test_an_invalid_address_is_rejected(value):
    with pytest.raises(InputError, match=r"must be \[HOST:\]PORT"):
        parse_metrics_address(value)


def test_a_peak_score_lasts_one_to_two_periods_and_a_trend_sets_the_level():
    samples = generate_bursts(9, [5]).reshape(9, 8000, 1)
    tracker, recorder, scores = Tracker(8000), StreamRecorder("a"), []
    for second, chunk in enumerate(samples):
        update, now = tracker.push(chunk), time.monotonic() + second * SCORE_PERIOD_SECONDS * 1.1
        recorder.add_output(Output("a", [], Block("a", 8000 * second, 8000, chunk), update), now)
        scores.append(recorder.create_snapshot(now).scores[0])
    assert scores[4] < 1 < scores[5] == scores[6]
    assert scores[8] < 1
    assert recorder.create_snapshot(now).levels[0].rms == pytest.approx(np.std(samples[0]))
    recorder.add_output(Output("a", [Trend(60, 0, 3, 1, 5, 2, stream="a", unit="g")]), now)
    snapshot = recorder.create_snapshot(now + 7)
    assert (snapshot.levels, snapshot.age_seconds) == ({0: Level(3, 2, "g")}, pytest.approx(7))
