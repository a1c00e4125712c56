// The native_ and half_ functions. A native_ function is the bare instruction. A half_ function is
// the same wherever the instruction is accurate enough for it.

#include "library.h"

#define UNARY(name, result)                               \
    INLINE_BUILTIN float name(float x) { return result; } \
    VECTORS_1(float, name, float)
#define BINARY(name, result)                                       \
    INLINE_BUILTIN float name(float x, float y) { return result; } \
    VECTORS_2(float, name, float, float)
#define BOTH(name, result) UNARY(native_##name, result) UNARY(half_##name, result)

BOTH(recip, __builtin_amdgcn_rcpf(x))
BOTH(sqrt, __builtin_amdgcn_sqrtf(x))
BOTH(rsqrt, __builtin_amdgcn_rsqf(x))
BOTH(exp2, __builtin_amdgcn_exp2f(x))
BOTH(exp, __builtin_amdgcn_exp2f(x *M_LOG2E_F))
BOTH(exp10, __builtin_amdgcn_exp2f(x * 0x1.a934fp1f))
BOTH(log2, __builtin_amdgcn_logf(x))
BOTH(log, __builtin_amdgcn_logf(x) * M_LN2_F)
BOTH(log10, __builtin_amdgcn_logf(x) * 0x1.344136p-2f)

UNARY(native_sin, __builtin_sinf(x))
UNARY(native_cos, __builtin_cosf(x))
UNARY(native_tan, native_sin(x) * native_recip(native_cos(x)))
BINARY(native_divide, x *native_recip(y))
BINARY(native_powr, native_exp2(y *native_log2(x)))

UNARY(half_sin, sin(x))
UNARY(half_cos, cos(x))
UNARY(half_tan, tan(x))
BINARY(half_divide, x / y)
BINARY(half_powr, native_powr(x, y))
