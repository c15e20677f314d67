// The column kernels for float16 values, which alone pay for compiling CUDA's header.
#include "float16.cuh"
#include "columns.cu"
