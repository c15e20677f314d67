"""The CPU back end: Numba kernels on explicit SIMD lanes, run in chunks by one parallel driver."""
