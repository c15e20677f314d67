#pragma once
#include "narrow_float.h"

EMU_NARROW_FLOAT(__half, half, 10, 'f')
typedef __half half;
