import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from eefstream.output_files import OutputFile, open_output_file


def test_write_to_a_full_non_blocking_pipe_waits():
    lines = b"0123456789\n" * 200_000
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    with open(read_descriptor, "rb") as pipe, ThreadPoolExecutor() as executor:
        received = executor.submit(pipe.read)
        try:
            OutputFile(write_descriptor).append_lines(lines)
        finally:
            os.close(write_descriptor)
        assert received.result() == lines


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_an_open_file_is_locked_through_every_link(tmp_path, create_link):
    path, link = tmp_path / "a", tmp_path / "link"
    with open_output_file(str(path), False, []):
        create_link(path, link)
        with pytest.raises(BlockingIOError), open_output_file(str(link), True, []):
            pass
        assert path.exists()


def test_overwriting_keeps_the_symlink_the_mode_and_the_lock(tmp_path):
    path, link = tmp_path / "a", tmp_path / "link"
    path.write_text("earlier")
    path.chmod(0o600)
    link.symlink_to(path)
    with open_output_file(str(link), True, []) as file:
        assert path.read_text() == "earlier"
        file.append_lines(b"1\n", b"header\n")
        with path.open() as reader:
            assert reader.read() == "header\n1\n"
            file.append_lines(b"2\n", b"header\n")
            assert reader.read() == "2\n"
        with pytest.raises(BlockingIOError), open_output_file(str(path), True, []):
            pass
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_file_that_cannot_be_renamed_over_is_overwritten_in_place(tmp_path, monkeypatch):
    def raise_busy_error(*_):
        raise OSError(errno.EBUSY, "a mount point")

    monkeypatch.setattr(Path, "replace", raise_busy_error)
    (path := tmp_path / "a").write_text("earlier")
    with open_output_file(str(path), True, []) as file:
        file.append_lines(b"1\n")
    assert [other.read_text() for other in tmp_path.iterdir()] == ["1\n"]
