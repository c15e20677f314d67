#pragma once
#include "cuda_fp16.h"

EMU_NARROW_FLOAT(__nv_bfloat16, bfloat16, 7, 'E')
typedef __nv_bfloat16 nv_bfloat16;
