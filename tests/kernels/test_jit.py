"""The disk cache, tested on a small package that each test runs in new processes."""

import json
import os
import subprocess
import sys

import pytest

SOURCES = {
    "__init__.py": "",
    "constants.py": "GAIN = 2\n",
    "config.py": """
from typing import NamedTuple
from sample.constants import GAIN

class Config(NamedTuple):
    offset: int
    unused: int
""",
    "kernels.py": """
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import LANES
from sample.config import (
    GAIN,
    Config,
)

@compile_kernel
def compute_value():
    return GAIN * Config(10, 20).offset, LANES

@compile_kernel
def return_zero():
    return 0
""",
    "__main__.py": """
import json, os, sys
from eefstream.kernels import numba_adapter
if sys.argv[1:]:
    numba_adapter.get_lane_count = lambda: int(sys.argv[1])
from eefstream.kernels.jit import notify_on_compile
from sample.kernels import compute_value, return_zero

with notify_on_compile(lambda: print("compiling", file=sys.stderr)):
    print(json.dumps([*compute_value(), return_zero()]))
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    directory = tmp_path / "sample"
    directory.mkdir()
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return directory


def run_package(package, *arguments, **environment):
    """Return the kernel's value, its lane count and the lines of stderr."""
    result = subprocess.run(
        [sys.executable, "-B", "-m", "sample", *arguments],
        cwd=package.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    value, lane_count, _ = json.loads(result.stdout)
    return value, lane_count, result.stderr.splitlines()


def test_each_lane_count_has_its_own_cache_entry(package):
    assert run_package(package, "8") == (20, 8, ["compiling"])
    assert run_package(package, "4") == (20, 4, ["compiling"])
    assert run_package(package, "8") == (20, 8, [])


def test_lane_count_follows_the_numba_target(package, monkeypatch):
    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)
    assert run_package(package, NUMBA_CPU_NAME="generic") == (20, 4, ["compiling"])


def test_edited_constant_or_class_recompiles_and_replaces_the_cache_files(package):
    assert run_package(package)[0] == 20
    (package / "constants.py").write_text("GAIN = 3\n")
    assert run_package(package)[0] == 30
    swapped_fields = SOURCES["config.py"].replace(
        "offset: int\n    unused", "unused: int\n    offset"
    )
    (package / "config.py").write_text(swapped_fields)
    assert run_package(package)[0] == 60
    suffixes = sorted(path.suffix for path in (package / "__pycache__").iterdir())
    assert suffixes == [".nbc", ".nbc", ".nbi", ".nbi"]


@pytest.mark.skipif(os.name == "nt", reason="HOME does not set the cache directory on Windows")
def test_without_a_writable_directory_kernels_run_and_one_line_names_the_remedy(package):
    # A file in place of each directory stops root too, which permissions do not.
    regular_file = package / "__pycache__"
    regular_file.touch()
    environment = {"HOME": str(regular_file), "XDG_CACHE_HOME": str(regular_file)}
    value, _, (message,) = run_package(package, **environment)
    assert value == 20
    assert "NUMBA_CACHE_DIR" in message

    cache_directory = package.parent / "cache"
    environment["NUMBA_CACHE_DIR"] = str(cache_directory)
    assert run_package(package, **environment)[2] == ["compiling"]
    assert len(list(cache_directory.rglob("*.nbi"))) == 2
