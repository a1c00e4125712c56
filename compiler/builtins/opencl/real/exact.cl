// fma, clamp, and the functions that take a number apart: frexp, ilogb, logb and fract.

#include "real.h"

#define FMA(T) \
    INLINE_BUILTIN T fma(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }
FOR_WIDTHS(real, FMA)

INLINE_BUILTIN real frexp(real x, private int *power) {
    *power = BY_PRECISION(__builtin_amdgcn_frexp_expf, __builtin_amdgcn_frexp_exp)(x);
    return BY_PRECISION(__builtin_amdgcn_frexp_mantf, __builtin_amdgcn_frexp_mant)(x);
}
STORING_FORMS(STORING_1, real, frexp, int)

BUILTIN int ilogb(real x) {
    int power;
    frexp(x, &power);
    return x == 0               ? FP_ILOGB0
           : __builtin_isnan(x) ? FP_ILOGBNAN
           : __builtin_isinf(x) ? INT_MAX
                                : power - 1;
}
VECTORS_1(int, ilogb, real)

BUILTIN real logb(real x) {
    int power;
    frexp(x, &power);
    return x == 0 ? -INFINITY : __builtin_isfinite(x) ? (real)(power - 1) : x * x;
}
ALL_FORMS_1(logb)

// Zeros and infinities keep their sign. The result stays below one even when the subtraction rounds
// up to it.
#define FRACT(T, below_one)                                                               \
    BUILTIN T fract(T x, private T *whole) {                                              \
        *whole = __builtin_elementwise_floor(x);                                          \
        T fraction = x - *whole;                                                          \
        if (x == 0 || __builtin_isinf(x)) return __builtin_elementwise_copysign((T)0, x); \
        return fraction == 1 ? below_one : fraction;                                      \
    }                                                                                     \
    STORING_FORMS(STORING_1, T, fract, T)
FRACT(real, BY_PRECISION(0x1.fffffep-1f, 0x1.fffffffffffffp-1))

#if SINGLE
// The median of three is one instruction. For a NaN it gives the lower bound, as fmax would.
INLINE_BUILTIN float clamp(float x, float low, float high) {
    return __builtin_amdgcn_fmed3f(x, low, high);
}
VECTORS_3(float, clamp, float, float, float)
#define CLAMP_TO_SCALARS(T) \
    BUILTIN T clamp(T x, float low, float high) { return clamp(x, (T)low, (T)high); }
FOR_VECTORS(CLAMP_TO_SCALARS, float)

FRACT(half, 0x1.ffcp-1h)
FOR_WIDTHS(half, FMA)

BUILTIN half frexp(half x, private int *power) { return frexp((float)x, power); }
STORING_FORMS(STORING_1, half, frexp, int)

BUILTIN int ilogb(half x) { return ilogb((float)x); }
VECTORS_1(int, ilogb, half)
#endif
