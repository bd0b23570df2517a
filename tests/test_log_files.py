import pytest

from eefstream.errors import InputError
from eefstream.file_locks import FILE_LOCKS, acquire_lock
from eefstream.log_files import LineFormat, open_log_file, reopen_log_files

HEADER = b"a,b\n"


def open_table(path, input_paths=()):
    return open_log_file(str(path), LineFormat(HEADER), input_paths)


def append_row(path, row):
    with open_table(path) as file:
        file.append_lines(row, HEADER)


def test_an_incomplete_last_line_is_moved_to_another_file(tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes(HEADER + b"1,2\n3,")
    append_row(path, b"5,6\n")
    assert path.read_bytes() == HEADER + b"1,2\n5,6\n"
    assert (tmp_path / "log.csv.incomplete").read_bytes() == b"3,\n"


def test_a_table_with_other_columns_is_renamed_unchanged(tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes(b"a,b,c\n1,2,3\n")
    append_row(path, b"5,6\n")
    assert path.read_bytes() == HEADER + b"5,6\n"
    assert [other.read_bytes() for other in tmp_path.glob("log.*.csv")] == [b"a,b,c\n1,2,3\n"]


@pytest.mark.parametrize("rotation", ["rename", "truncate"])
def test_a_rotated_file_starts_with_the_header(tmp_path, rotation):
    path = tmp_path / "log.csv"
    with open_table(path) as file:
        file.append_lines(b"1,2\n", HEADER)
        if rotation == "rename":
            path.rename(tmp_path / "log.1")
            reopen_log_files()
        else:
            path.write_bytes(b"")
        file.append_lines(b"3,4\n", HEADER)
    assert path.read_bytes() == HEADER + b"3,4\n"


def test_writing_continues_in_the_previous_file_if_reopening_fails(tmp_path):
    path = tmp_path / "log.csv"
    with open_table(path) as file:
        path.rename(tmp_path / "log.1")
        path.mkdir()
        reopen_log_files()
        file.append_lines(b"1,2\n", HEADER)
    assert (tmp_path / "log.1").read_bytes() == HEADER + b"1,2\n"


def test_an_input_is_refused(tmp_path):
    path = tmp_path / "input.csv"
    path.write_bytes(b"1\n")
    with pytest.raises(InputError, match="is an input"), open_table(path, [path]):
        pass
    assert path.read_bytes() == b"1\n"


def assert_locked(path):
    with path.open() as file, pytest.raises(BlockingIOError):
        acquire_lock(file.fileno(), path)


@pytest.mark.parametrize("line_format", [LineFormat(b"other\n"), LineFormat(HEADER), None])
def test_a_second_run_is_refused_before_it_changes_the_file(tmp_path, line_format):
    path = tmp_path / "log.csv"
    with open_table(path) as file:
        file.append_lines(b"1,", HEADER)
        with pytest.raises(BlockingIOError), open_log_file(str(path), line_format, []):
            pass
    assert [other.read_bytes() for other in tmp_path.iterdir()] == [HEADER + b"1,"]


@pytest.mark.parametrize("is_renamed", [False, True])
def test_the_path_is_locked_after_reopening(tmp_path, caplog, is_renamed):
    path = tmp_path / "log.csv"
    with open_table(path):
        if is_renamed:
            path.rename(tmp_path / "log.1")
        reopen_log_files()
        assert_locked(path)
    assert not caplog.records


def test_a_restart_keeps_the_lock_and_releases_removed_targets(tmp_path):
    kept_path, removed_path = tmp_path / "kept.csv", tmp_path / "removed.csv"
    FILE_LOCKS.start_retaining_locks()
    try:
        append_row(kept_path, b"1,2\n")
        append_row(removed_path, b"1,2\n")
        assert_locked(kept_path)
        append_row(kept_path, b"3,4\n")
    finally:
        FILE_LOCKS.release_retained_locks()
    append_row(removed_path, b"3,4\n")
    assert kept_path.read_bytes() == removed_path.read_bytes() == HEADER + b"1,2\n3,4\n"
