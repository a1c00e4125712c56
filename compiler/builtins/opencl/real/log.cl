// Logarithms, and the inverse hyperbolic functions that are made of them.

#include "exponential.h"

// The natural logarithm of the parts, plus a small correction, to about 1 ulp.
HELPER real log_of_parts(Exponential x, real correction) {
    Pair s = atanh_argument(x.fraction);
    real z = s.high * s.high;
    // (2 atanh(s) - 2s) / s^3 for |s| < 0.1717. The whole series is good to 2^-30 or 2^-59.
    real p = BY_PRECISION(HORNER_3(z, 0x1.55557ap-1f, 0x1.995ec8p-2f, 0x1.31e2f6p-2f),
                          HORNER_7(z, 0x1.5555555555593p-1, 0x1.999999997f9f8p-2,
                                   0x1.249249422a5d7p-2, 0x1.c71c51d7ab408p-3, 0x1.746649b9c67a2p-3,
                                   0x1.39a0943f5e778p-3, 0x1.2f118f1d79752p-3));
    real low = fma(2, s.low, fma(x.power, LN_2.low, correction));
    real tail = fma(z, fma(s.high, p, 2 * s.low), low);
    return fma(x.power, LN_2.high, fma(2, s.high, tail));
}

#if SINGLE

// LLVM builds these on the hardware's log2, and scales denormal arguments when they are wanted.
BUILTIN float log2(float x) { return __builtin_log2f(x); }
BUILTIN float log(float x) { return __ochre_unsafe_math ? log2(x) * M_LN2_F : __builtin_logf(x); }
BUILTIN float log10(float x) {
    return __ochre_unsafe_math ? log2(x) * 0x1.344136p-2f : __builtin_log10f(x);
}

#else

BUILTIN double log(double x) {
    return is_positive_finite(x) ? log_of_parts(log_parts(x), -0.0) : log_of_special(x);
}

// ln(x) * scale. The extra precision of a pair makes exact powers of the base come out exact.
HELPER double scaled_log(double x, Pair scale) {
    return is_positive_finite(x) ? rounded(multiply(log_as_pair(log_parts(x)), scale))
                                 : log_of_special(x);
}

BUILTIN double log2(double x) { return scaled_log(x, LOG2_E); }
BUILTIN double log10(double x) {
    return scaled_log(x, PAIR(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57));
}

#endif

BUILTIN real log1p(real x) {
    Pair sum = exact_sum(1, x);
    Exponential parts = log_parts(sum.high);
    // Near zero, x itself is the fraction. Elsewhere the rounding error of 1 + x is added back,
    // times the derivative of the logarithm.
    bool near_zero = parts.power == 0;
    if (near_zero) parts.fraction = x;
    real result = log_of_parts(parts, near_zero ? 0 : sum.low * hardware_reciprocal(sum.high));
    return fabs(x) < EPSILON / 4          ? x
           : is_positive_finite(sum.high) ? result
                                          : log_of_special(sum.high);
}

ALL_FORMS_1(log)
ALL_FORMS_1(log2)
ALL_FORMS_1(log10)
ALL_FORMS_1(log1p)

// In float, libclc's inverse hyperbolic functions are as short as any.
#if !SINGLE

// From here on both functions are ln(2x), and 1 + x is x. The squares below would overflow later.
#define LARGE 0x1p60

BUILTIN double asinh(double x) {
    double a = fabs(x);
    // a + sqrt(a^2 + 1) - 1, in a form that cancels nothing.
    double excess = a + divide(a * a, 1 + __builtin_sqrt(fma(a, a, 1)));
    return copysign(log1p(a > LARGE ? a : excess) + (a > LARGE ? M_LN2 : 0), x);
}

BUILTIN double acosh(double x) {
    double t = x - 1, excess = t + __builtin_sqrt(fma(t, t, 2 * t));
    return x < 1 ? NAN : log1p(x > LARGE ? x : excess) + (x > LARGE ? M_LN2 : 0);
}

ALL_FORMS_1(asinh)
ALL_FORMS_1(acosh)

#endif
