import subprocess
import sys
from pathlib import Path

from eefstream.kernels.simd import LANES

# LLVM splits a vector that is wider than the CPU's registers, so either count runs on any host.
RUN_WITH_LANE_COUNT = """
import sys, pytest
from eefstream.kernels import numba_adapter
numba_adapter.get_lane_count = lambda: int(sys.argv[1])
from eefstream.kernels.simd import LANES
assert LANES == int(sys.argv[1])
sys.exit(pytest.main(["--noconftest", "-p", "no:cacheprovider", "-q", *sys.argv[2:]]))
"""


def test_vector_tests_pass_at_the_lane_count_that_the_host_does_not_use():
    other_lane_count = {4: 8, 8: 4}[LANES]
    paths = [Path(__file__).with_name(f"test_{name}.py") for name in ("simd", "fft", "linalg")]
    result = subprocess.run(
        [sys.executable, "-c", RUN_WITH_LANE_COUNT, str(other_lane_count), *paths],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
