"""Contract tests: a failure here means that Numba has changed an undocumented interface."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from eefstream.kernels import numba_adapter


def add_one(value):
    return value + 1


def test_no_runtime_option_disables_heap_allocation():
    def allocate_array():
        return np.empty(3).size

    assert numba.njit(allocate_array)() == 3
    with pytest.raises(Exception, match=r"NRT|Only accept returning of array passed"):
        numba.njit(**numba_adapter.NO_RUNTIME_OPTIONS)(allocate_array)()


@pytest.mark.skipif(
    numba.config.CPU_FEATURES is not None or not numba.config.ENABLE_AVX,
    reason="Numba's target is not the host",
)
def test_lane_count_matches_the_host_features():
    expected = 8 if binding.get_host_cpu_features().get("avx512f") else 4
    assert numba_adapter.get_lane_count() == expected


def test_cache_files_carry_the_key_and_only_stale_ones_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel = numba.njit(lambda: 1)
    directory = numba_adapter.enable_disk_cache(kernel, 4, "0123abcd")
    kernel()
    assert directory.parent == tmp_path
    assert len(list(directory.glob("test_numba_adapter.*_4lanes_0123abcd-*.nb[ic]"))) == 2

    numba_adapter.delete_stale_cache_files(directory, "test_numba_adapter", "0123abcd")
    numba_adapter.delete_stale_cache_files(directory, "test_numba", "ffffffff")
    assert len(list(directory.iterdir())) == 2
    numba_adapter.delete_stale_cache_files(directory, "test_numba_adapter", "ffffffff")
    assert not list(directory.iterdir())


def test_listener_is_called_only_on_compilation_within_its_context():
    kernel, calls = numba.njit(add_one), []
    with numba_adapter.install_compile_listener(lambda: calls.append(None)):
        kernel(1)
        assert calls
        calls.clear()
        kernel(2)
    kernel(1.5)
    assert not calls


def test_allocation_is_emitted_in_the_entry_block():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "kernel")
    entry_block, loop_block = function.append_basic_block(), function.append_basic_block()
    allocation = numba_adapter.emit_entry_allocation(ir.IRBuilder(loop_block), ir.DoubleType(), 3)
    assert allocation in entry_block.instructions


def test_cached_kernels_run_without_the_compiler():
    script = (
        "import sys, numpy, eefstream;"
        "eefstream.Tracker(100).push(numpy.random.default_rng(0).standard_normal(5000));"
        "print('numba.np.arraymath' in sys.modules)"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)]
    assert outputs[1].strip() == b"False"
