import tracemalloc

import numpy as np
import pytest

from eefstream import Tracker
from eefstream.app.memory_limit import (
    estimate_tracker_bytes,
    read_cgroup_limits,
    reserve_tracker_memory,
)
from eefstream.errors import InputError


@pytest.mark.parametrize(
    "options",
    [{"rate": 1}, {"rate": 384_000}, {"rate": 8000, "hop": 8}, {"rate": 8000, "window": 16384}],
)
def test_the_estimate_is_one_to_two_times_the_allocated_memory(options):
    samples = np.zeros((1, 16))
    Tracker(**options).push(samples)  # loads the kernels
    tracker = Tracker(**options)
    tracemalloc.start()
    tracker.push(samples)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes <= estimate_tracker_bytes(tracker, 16) <= 2 * allocated_bytes


def test_the_memory_of_a_deleted_tracker_is_available_again():
    first, second = Tracker(8000), Tracker(8000)
    limit_mb = 1.5e-6 * estimate_tracker_bytes(first, 4096)
    reserve_tracker_memory(first, 4096, limit_mb)
    first.push(np.zeros(9000))
    with pytest.raises(InputError, match="--max-memory"):
        reserve_tracker_memory(second, 4096, limit_mb)
    del first
    reserve_tracker_memory(second, 4096, limit_mb)


def test_the_limits_of_both_cgroup_versions_and_of_ancestors_are_read(tmp_path):
    contents = {
        "cgroup": "4:memory:/job\n0::/slice/unit\n",
        "memory/job/memory.limit_in_bytes": "1000\n",
        "slice/memory.max": "2000\n",
        "slice/unit/memory.max": "max\n",
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert read_cgroup_limits(tmp_path / "cgroup", tmp_path) == [1000, 2000]
