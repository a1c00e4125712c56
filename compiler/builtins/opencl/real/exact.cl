// Fused multiplication, and taking numbers apart.

#include "real.h"

#define FMA(T) INLINE_BUILTIN T fma(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }
FOR_WIDTHS(real, FMA)

INLINE_BUILTIN real frexp(real x, private int *power) {
    *power = BY_PRECISION(__builtin_amdgcn_frexp_expf, __builtin_amdgcn_frexp_exp)(x);
    return BY_PRECISION(__builtin_amdgcn_frexp_mantf, __builtin_amdgcn_frexp_mant)(x);
}
STORING_FORMS(STORING_1, real, frexp, int)

BUILTIN int ilogb(real x) {
    int power;
    frexp(x, &power);
    return x == 0 ? FP_ILOGB0 : __builtin_isnan(x) ? FP_ILOGBNAN : __builtin_isinf(x) ? INT_MAX : power - 1;
}
VECTORS_1(int, ilogb, real)

BUILTIN real logb(real x) { return x == 0 ? -INFINITY : __builtin_isfinite(x) ? (real)ilogb(x) : x * x; }
ALL_FORMS_1(logb)

#if SINGLE
FOR_WIDTHS(half, FMA)

BUILTIN half frexp(half x, private int *power) { return frexp((float)x, power); }
STORING_FORMS(STORING_1, half, frexp, int)

BUILTIN int ilogb(half x) { return ilogb((float)x); }
VECTORS_1(int, ilogb, half)
#endif
