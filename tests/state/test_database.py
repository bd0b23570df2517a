import sqlite3

from eefstream.state import database
from eefstream.state.queries import StateReader


def test_the_database_is_readable_without_space_for_its_wal_index(tmp_path, monkeypatch):
    def raise_io_error(_):
        raise sqlite3.OperationalError("disk I/O error")

    connection = database.connect_database(tmp_path, create=True)
    connection.execute("INSERT INTO streams (origin, name, updated_at) VALUES ('o', 'pump', 0)")
    connection.close()
    monkeypatch.setattr(database, "connect_database", raise_io_error)
    with StateReader(tmp_path) as reader:
        assert [stream.name for stream in reader.list_streams()] == ["pump"]
