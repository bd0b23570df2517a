import logging
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from eefstream.cli.main import run_cli
from eefstream.records import Clear, Trend
from eefstream.state.database import connect_database
from eefstream.state.queries import StateReader
from tests.support.commands import parse_records
from tests.support.records import TEMPERATURE_FIELDS, create_alarm, create_detection
from tests.support.services import wait_until
from tests.support.state import store_records

EPOCH = 1_772_323_200  # 2026-03-01 00:00 UTC


def store_stream(directory, name, *records):
    return store_records(directory, name, [(EPOCH + r.timestamp, r) for r in records])


def create_event(stream, alarm_id, start, kind="mean_up", **detection_fields):
    fields = TEMPERATURE_FIELDS | {"stream": stream, "id": alarm_id, "start": start}
    detection = create_detection(kind, end=start + 12, **fields | detection_fields)
    return create_alarm(kind, t=start + 1, **fields), detection


@pytest.fixture(autouse=True)
def plant(state_directory):
    trends = [
        Trend(t + 60, t, 60, 59, 61, 0.5, 2, 3, 4, 0.4, "<i>", "K", stream="plant/1", channel=0)
        for t in range(0, 7200, 60)
    ]
    store_stream(
        state_directory,
        "plant/1",
        *trends,
        *create_event("plant/1", 1, 100),
        *create_event("plant/1", 2, 1800, lasting=True),
        Clear(2, 3600, "recovered", stream="plant/1"),
    )
    store_stream(state_directory, "plant/2", *create_event("plant/2", 1, 5000, lasting=True))


@pytest.fixture
def run_lines(capfd, monkeypatch):
    logger = logging.getLogger("eefstream")
    for name in ("handlers", "propagate"):  # `run_cli` replaces these
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run_arguments(*arguments, expected_status=0):
        assert run_cli(list(map(str, arguments))) == expected_status
        output = capfd.readouterr()
        return [" ".join(line.split()) for line in (output.out + output.err).splitlines()]

    return run_arguments


def test_each_event_is_one_row_and_active_alarms_come_first(run_lines):
    _, active, transient, recovered = run_lines("history")
    assert active.startswith("2026-03-01 01:23:20 ACTIVE")
    assert transient.startswith("2026-03-01 00:01:40 ended 12 s plant/1 1 temperature")
    assert recovered.startswith("2026-03-01 00:30:00 recovered 30 min")
    assert recovered.endswith("mean up 60 to 95")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["plant/1"], ["ended", "recovered"]),
        (["plant/+", "--since", "2026-03-01 00:45 UTC"], ["ACTIVE", "recovered"]),
        (["--until", "2026-03-01T01:10+01:00"], ["ended"]),
        (["--since", "1s"], ["ACTIVE"]),
    ],
)
def test_a_period_selects_the_alarms_that_were_on_in_it(run_lines, arguments, expected):
    assert [line.split()[2] for line in run_lines("history", *arguments)[1:]] == expected


def test_an_id_that_is_reused_after_a_lost_checkpoint_is_another_event(run_lines, state_directory):
    records = *create_event("b", 1, 10, lasting=True), *create_event("b", 1, 900)
    store_stream(state_directory, "b", *records)
    assert [line.split()[2] for line in run_lines("history", "b")[1:]] == ["cut", "ended"]


def test_json_has_the_records_and_marks_active_alarms(run_lines):
    lines = "\n".join(run_lines("history", "--json"))
    assert [alarm["active"] for alarm in parse_records(lines, "alarm")] == [False, False, True]
    assert [clear["id"] for clear in parse_records(lines, "clear")] == [2]


def test_the_report_charts_the_period_and_shades_its_alarms(run_lines, tmp_path):
    path = tmp_path / "report.html"
    run_lines("history", "--since", "2026-03-01T00:20", "--until", "2026-03-01T01:40", "--to", path)
    page = path.read_text("utf-8")
    assert page.index("<h2>plant/2<") < page.index("Alarm since") < page.index("<h2>plant/1<")
    assert "<h3>&lt;i&gt;, in K</h3>" in page
    assert page.count('<rect class="event" x="198.0"') == page.count('width="384.0"') == 5
    assert "exists" in run_lines("history", "--to", path, expected_status=2)[0]


def test_stream_names_stay_text(run_lines, state_directory, tmp_path):
    name, path = "<b>\x1b[2J", tmp_path / "report.html"
    store_stream(state_directory, name, *create_event(name, 1, 10, lasting=True))
    lines = run_lines("history") + run_lines("accept", name) + run_lines("history", "--to", path)
    page = path.read_text("utf-8")
    assert "\x1b" not in "".join(lines) + page
    assert "<h2>&lt;b&gt;" in page


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["history", "plnt/2"], "did you mean 'plant/2'?"),
        (["accept", "plnt/2"], "did you mean 'plant/2'?"),
        (["history", "--since", "noon"], "--since must be a duration"),
        (["history", "--since", "1h", "--until", "2h"], "must be earlier"),
        (["history", "--to", "events.csv"], "must end in .html"),
    ],
)
def test_bad_arguments_get_one_line(run_lines, arguments, expected):
    (line,) = run_lines(*arguments, expected_status=2)
    assert expected in line


def test_a_damaged_database_gets_one_line(run_lines, tmp_path):
    (tmp_path / "state.db").write_bytes(b"x" * 4096)
    (line,) = run_lines("history", "--state", tmp_path, expected_status=2)
    assert "not a database" in line


def test_accept_without_a_tracker_queues_a_request_only_for_an_alarm(run_lines, state_directory):
    assert run_lines("accept", "plant/#") == [
        "plant/1: no alarm to accept",
        "plant/2: no tracker runs: its next start accepts 1 alarm",
        "alarm 1 since 2026-03-01 01:23:20 UTC: temperature mean up 60 to 95",
    ]
    with closing(connect_database(state_directory)) as database:
        assert database.execute("SELECT stream_id FROM accept_requests").fetchall() == [(2,)]


def test_accept_reports_the_reply_of_a_running_tracker(run_lines, state_directory, monkeypatch):
    monkeypatch.setattr(StateReader, "is_tracked", lambda *_: True)
    with closing(connect_database(state_directory)) as database:
        statement = "UPDATE accept_requests SET cleared_count = 1"
        thread = threading.Thread(
            target=wait_until, args=[lambda: database.execute(statement).rowcount]
        )
        thread.start()
        lines = run_lines("accept", "plant/2")
        thread.join()
    assert lines[0] == "plant/2: accepted 1 alarm"


def test_accept_withdraws_its_request_after_a_timeout(run_lines, state_directory, monkeypatch):
    monkeypatch.setattr(StateReader, "is_tracked", lambda *_: True)
    monkeypatch.setattr("eefstream.cli.accept._REPLY_TIMEOUT_SECONDS", 0)
    assert "did not reply" in run_lines("accept", "plant/2", expected_status=1)[0]
    with closing(connect_database(state_directory)) as database:
        assert not database.execute("SELECT * FROM accept_requests").fetchall()


def test_neither_command_imports_numba(state_directory, tmp_path):
    script = (
        "import sys; from eefstream.cli.main import run_cli\n"
        "state = ['--state', sys.argv[1]]\n"
        "assert not run_cli(['history', '--to', sys.argv[2], *state])\n"
        "assert not run_cli(['accept', 'plant/2', *state])\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, state_directory, tmp_path / "a.html"], check=True)
