"""Numba compilation, SIMD vectors, the FFT, small linear algebra and the thread pool."""
