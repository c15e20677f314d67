// Casts of float16, apart from the rest because CUDA's header is slow to compile.
#pragma once
#include <cuda_fp16.h>
#include "elementwise.cuh"

namespace op {
template <> DEVICE float cast<float>(f16 x) { return __half2float(__ushort_as_half(x.bits)); }
template <> DEVICE f16 cast<f16>(float x) { return {__half_as_ushort(__float2half(x))}; }
}  // namespace op
