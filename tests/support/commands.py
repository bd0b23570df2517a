"""The command line, run as users run it."""

import json
import subprocess
import sys
import threading

from tests.support.services import wait_until

EEFSTREAM = [sys.executable, "-m", "eefstream"]


def run_command(*arguments, **options):
    command = [*EEFSTREAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=180, **options)


def parse_records(lines, kind=None):
    records = [json.loads(line, parse_constant=_reject_constant) for line in lines.splitlines()]
    return [record for record in records if kind in (None, record["type"])]


def read_records(path, kind):
    content = path.read_bytes() if path.exists() else b""
    return parse_records(content[: content.rfind(b"\n") + 1], kind)


def _reject_constant(constant):
    raise AssertionError(f"{constant} in a record")


def run_for_records(*arguments, kind=None, **options):
    result = run_command(*arguments, **options)
    assert result.returncode == 0, result.stderr.decode()
    return parse_records(result.stdout, kind)


def run_expecting_error(*arguments, **options):
    result = run_command(*arguments, **options)
    lines = result.stderr.decode().splitlines()
    assert result.returncode != 0
    assert len(lines) == 1, lines
    return lines[0]


def strip_source_fields(records):
    """Return `records` without the fields that depend on the source."""
    source_fields = "stream", "time", "file", "file_offset"
    return [{k: v for k, v in r.items() if k not in source_fields} for r in records]


class BackgroundCommand:
    """A subprocess of the command. `records` holds what it has written to stdout."""

    def __init__(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        self.process = subprocess.Popen([*EEFSTREAM, *map(str, arguments)], **pipes | options)
        self.records = []
        self._reader = threading.Thread(target=self._read_records, daemon=True)
        self._reader.start()

    def _read_records(self):
        for line in self.process.stdout or ():
            self.records += parse_records(line)

    def get_records(self, kind, **fields):
        return [r for r in list(self.records) if r["type"] == kind and fields.items() <= r.items()]

    def wait_for(self, kind, count=1, **fields):
        def has_records():
            is_alive = self._reader.is_alive()
            found = len(self.get_records(kind, **fields)) >= count
            assert found or is_alive, self.process.stderr.read().decode()
            return found

        wait_until(has_records)
        return self.get_records(kind, **fields)[count - 1]

    def wait_for_exit(self, signal_number=None):
        """Send `signal_number` if it is given, and return the exit status."""
        if signal_number:
            self.process.send_signal(signal_number)
        status = self.process.wait(60)
        self._reader.join()
        self.log = self.process.stderr.read().decode()
        return status
