// The cores of the exponential and the logarithm, which powers and other functions share.
#pragma once

#include "arithmetic.h"

// The high part is short enough for its product with any exponent to be exact.
#define LN_2                                          \
    BY_PRECISION(PAIR(0x1.62e4p-1f, 0x1.7f7d1cp-20f), \
                 PAIR(0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43))

// Beyond this, e^x is zero or infinity with room to spare.
#define EXP_LIMIT BY_PRECISION(150.0f, 1100.0)

// e^r - 1 for |r| <= ln(2) / 2, to 2^-25.7 or 2^-59.
HELPER real expm1_near_zero(real r) {
    real p =
        BY_PRECISION(HORNER_5(r, 0x1.fffffep-2f, 0x1.5554aap-3f, 0x1.55567ep-5f, 0x1.122cfep-7f,
                              0x1.6beb72p-10f),
                     HORNER_11(r, 0x1p-1, 0x1.5555555555559p-3, 0x1.555555555553cp-5,
                               0x1.111111110f4b9p-7, 0x1.6c16c16c1fb29p-10, 0x1.a01a01b0c73fbp-13,
                               0x1.a01a01798ba3cp-16, 0x1.71ddf5dd41e7fp-19, 0x1.27e538ad698dep-22,
                               0x1.af63692e9797dp-26, 0x1.1ee81681f01cfp-29));
    return fma(r * r, p, r);
}

// The number (1 + fraction) * 2^power.
typedef struct {
    real fraction;
    int power;
} Exponential;

// e^x, for |x| up to EXP_LIMIT or for NaN.
HELPER Exponential exp_parts(Pair x) {
    real shifted = fma(x.high, LOG2_E.high, ROUNDER), n = shifted - ROUNDER;
    real r = fma(n, -LN_2.high, x.high) + fma(n, -LN_2.low, x.low);
    return (Exponential){expm1_near_zero(r), integer_in(shifted)};
}

// Clamps x to [-limit, limit], and leaves a NaN as it is.
HELPER real clamp_to(real limit, real x) { return fabs(x) > limit ? copysign(limit, x) : x; }

// e^x for any x. When the high part is huge, the low part is ignored, since it may be a NaN.
HELPER real exp_of_pair(Pair x) {
    Exponential e =
        exp_parts(PAIR(clamp_to(EXP_LIMIT, x.high), fabs(x.high) > EXP_LIMIT ? 0 : x.low));
    return ldexp(1 + e.fraction, e.power);
}

// x = (1 + fraction) * 2^power, where 1 + fraction lies within a factor of sqrt(2) of 1.
HELPER Exponential log_parts(real x) {
    real m = mantissa(x);
    bool low = m < (real)M_SQRT1_2;
    return (Exponential){fma(m, low ? 2 : 1, -1), exponent(x) - low};
}

// Gives s = f / (2 + f), so that ln(1 + f) = 2 atanh(s) = 2s + 2s^3/3 + ...
HELPER Pair atanh_argument(real f) {
    real inverse = reciprocal(2 + f), s = f * inverse;
    return PAIR(s, fma(-s, f, fma(-2, s, f)) * inverse);
}

// The natural logarithm of the parts, to about 10 more bits than `real` has.
HELPER Pair log_as_pair(Exponential x) {
    Pair s = atanh_argument(x.fraction);
    if (!SINGLE) s = ordered_sum(s.high, s.low);
    Pair square = exact_product(s.high, s.high);
    real z = square.high;
    // (2 atanh(s) - 2s - 2s^3/3) / s^5 for |s| < 0.1717. The whole series is good to 2^-36 or
    // 2^-73.
    real p =
        BY_PRECISION(HORNER_3(z, 0x1.999ap-2f, 0x1.245278p-2f, 0x1.dfa3b6p-3f),
                     HORNER_8(z, 0x1.9999999999996p-2, 0x1.2492492492f58p-2, 0x1.c71c71c595303p-3,
                              0x1.745d182a2d8eap-3, 0x1.3b136486c8a64p-3, 0x1.11207a3d39bf2p-3,
                              0x1.de3b8d36b6933p-4, 0x1.ead66146b3faap-4));
    Pair two_thirds = BY_PRECISION(PAIR(0x1.555556p-1f, -0x1.555556p-26f),
                                   PAIR(0x1.5555555555555p-1, 0x1.5555555555555p-55));
    real factor = fma(z, p, two_thirds.high);
    Pair tail = multiply(multiply(square, s.high),
                         PAIR(factor, fma(z, p, two_thirds.high - factor) + two_thirds.low));
    // The low part of s enters through the derivative, 2 / (1 - s^2).
    real low = fma(s.low, fma(z, fma(z, 2, 2), 2), tail.low);
    Pair series = ordered_sum(2 * s.high, tail.high);
    Pair sum = ordered_sum(x.power * LN_2.high, series.high);
    return ordered_sum(sum.high, sum.low + fma(x.power, LN_2.low, series.low + low));
}

HELPER bool is_positive_finite(real x) {
    if (SINGLE && __ochre_flush_f32) return __builtin_isfpclass(x, __FPCLASS_POSNORMAL);
    return __builtin_isfpclass(x, __FPCLASS_POSNORMAL | __FPCLASS_POSSUBNORMAL);
}

// The logarithm, in any base, of zero, a negative number, infinity or NaN.
HELPER real log_of_special(real x) { return x == 0 ? -INFINITY : x < 0 ? NAN : x; }
