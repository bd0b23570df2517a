from contextlib import closing

import msgspec

from eefstream.state.database import begin_transaction, connect_database


def store_records(directory, name, timed_records, origin="mqtt://127.0.0.1:1883"):
    """Insert `timed_records`, pairs of a Unix time and a record, and return the stream's id."""
    with closing(connect_database(directory, create=True)) as db, begin_transaction(db):
        statement = "INSERT INTO streams (origin, name, updated_at) VALUES (?, ?, 0)"
        stream_id = db.execute(statement, (origin, name)).lastrowid
        for unix_time, record in timed_records:
            table = "trends" if record.type == "trend" else "events"
            row = (stream_id, unix_time, record.type, msgspec.json.encode(record).decode())
            db.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", row)
    return stream_id


def count_checkpoints(directory):
    with closing(connect_database(directory)) as database:
        return database.execute("SELECT count(*) FROM checkpoints").fetchone()[0]
