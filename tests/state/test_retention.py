from contextlib import closing

from eefstream.records import Clear, Gap, Trend
from eefstream.state import retention
from eefstream.state.database import connect_database
from eefstream.state.queries import StateReader
from tests.support.state import store_records


def test_the_oldest_rows_are_deleted_and_alarm_records_last(state_directory, monkeypatch):
    for name in ("MAX_TREND_COUNT", "MAX_EVENT_COUNT", "MAX_ALARM_RECORD_COUNT"):
        monkeypatch.setattr(retention, name, 2)
    records = [
        *(Clear(n, 0.0, "accepted", stream="a") for n in range(3)),
        *(Gap(0.0, 1.0, stream="a") for _ in range(4)),
        *(Trend(1.0, 0.0, 0.0, 0.0, 0.0, 0.0, stream="a") for _ in range(3)),
    ]
    ids = [store_records(state_directory, "a", enumerate(records))]
    with closing(connect_database(state_directory)) as connection:
        retention.delete_expired_rows(connection, state_directory)
    with StateReader(state_directory) as reader:
        assert [stored.time for stored in reader.read_events(ids)] == [1, 2, 5, 6]
        assert [stored.time for stored in reader.read_trends(ids)] == [8, 9]
