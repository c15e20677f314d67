"""The CUDA back end: CUDA C++ in .cu and .cuh files, compiled and launched through CuPy."""
