// Exponentials and the hyperbolic functions.

#include "exponential.h"

#if SINGLE

// LLVM builds these three on the hardware's exp2, and scales for denormal results when they are
// wanted.
BUILTIN float exp2(float x) { return __builtin_exp2f(x); }
BUILTIN float exp(float x) { return __ochre_unsafe_math ? exp2(x * M_LOG2E_F) : __builtin_expf(x); }
BUILTIN float exp10(float x) {
    return __ochre_unsafe_math ? exp2(x * 0x1.a934fp1f) : __builtin_exp10f(x);
}

// e^x / 2 for x >= 0. It stays finite for slightly larger x than e^x does, as sinh and cosh must.
HELPER float half_of_exp(float x) {
    Exponential e = exp_parts(PAIR(x > EXP_LIMIT ? EXP_LIMIT : x, -0.0f));
    return ldexp(1 + e.fraction, e.power - 1);
}

BUILTIN float cosh(float x) {
    float rising = half_of_exp(fabs(x));
    return fma(0.25f, hardware_reciprocal(rising), rising);
}

BUILTIN float sinh(float x) {
    float a = fabs(x), z = x * x, rising = half_of_exp(a);
    // For |x| <= 1, to 2^-31.
    float small =
        fma(a * z, HORNER_4(z, 0x1.555556p-3f, 0x1.1110e2p-7f, 0x1.a02156p-13f, 0x1.75a6dp-19f), a);
    return copysign(a < 1 ? small : fma(-0.25f, hardware_reciprocal(rising), rising), x);
}

BUILTIN float tanh(float x) {
    float a = fabs(x), z = x * x;
    // For |x| <= 0.625, to 2^-27.
    float p = HORNER_5(z, -0x1.555534p-2f, 0x1.11075ep-3f, -0x1.b842c4p-5f, 0x1.524c4cp-6f,
                       -0x1.767a62p-8f);
    float large = fma(-2, hardware_reciprocal(hardware_exp2(a * (2 * M_LOG2E_F)) + 1), 1);
    return copysign(a < 0.625f ? fma(a * z, p, a) : large, x);
}

ALL_FORMS_1(cosh)
ALL_FORMS_1(sinh)
ALL_FORMS_1(tanh)

#else

BUILTIN double exp(double x) { return exp_of_pair(PAIR(x, -0.0)); }

BUILTIN double exp2(double x) {
    x = clamp_to(EXP_LIMIT, x);
    double shifted = x + ROUNDER, f = x - (shifted - ROUNDER);
    return ldexp(1 + expm1_near_zero(fma(f, 0x1.62e42fefa39efp-1, f * 0x1.abc9e3b39803fp-56)),
                 integer_in(shifted));
}

BUILTIN double exp10(double x) {
    return exp_of_pair(multiply(PAIR(0x1.26bb1bbb55516p1, -0x1.f48ad494ea3e9p-53), x));
}

#endif

BUILTIN real expm1(real x) {
    Exponential e = exp_parts(PAIR(clamp_to(EXP_LIMIT, x), -0.0f));
    // The scale is halved, so that it overflows only when the result must. Even then it is kept
    // finite, because with a negative fraction the sum would be infinity minus infinity.
    real scale = fmin(ldexp(1, e.power - 1), BY_PRECISION(FLT_MAX, DBL_MAX));
    return e.power == 0 ? copysign(e.fraction, x) : 2 * fma(e.fraction, scale, scale - 0.5f);
}

ALL_FORMS_1(exp)
ALL_FORMS_1(exp2)
ALL_FORMS_1(exp10)
ALL_FORMS_1(expm1)
