// The operations that the math functions are built from. Most are one instruction.
#pragma once

#include "real.h"

// These bypass the library's own functions, each of which would have to be linked and inlined.
#define fma(a, b, c) __builtin_elementwise_fma((real)(a), (real)(b), (real)(c))
#define fabs(x) __builtin_elementwise_abs(x)
#define fmin(a, b) __builtin_elementwise_minnum((real)(a), (real)(b))
#define fmax(a, b) __builtin_elementwise_maxnum((real)(a), (real)(b))
#define rint(x) __builtin_elementwise_rint(x)
#define trunc(x) __builtin_elementwise_trunc(x)
#define copysign(x, sign) __builtin_elementwise_copysign((real)(x), (real)(sign))
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define signbit(x) __builtin_signbit(x)
#define ldexp BY_PRECISION(__builtin_ldexpf, __builtin_ldexp)

// Flushes a denormal under -cl-denorms-are-zero, for an argument that is returned unchanged.
#define flushed(x) __builtin_elementwise_canonicalize(x)

// x = mantissa * 2^exponent, with a mantissa in [0.5, 1). Zero, infinity and NaN are their own
// mantissas.
#define mantissa BY_PRECISION(__builtin_amdgcn_frexp_mantf, __builtin_amdgcn_frexp_mant)
#define exponent BY_PRECISION(__builtin_amdgcn_frexp_expf, __builtin_amdgcn_frexp_exp)

// In float these are good to 1 ulp and treat denormals as zero. In double they are good to only 23
// bits.
#define hardware_reciprocal BY_PRECISION(__builtin_amdgcn_rcpf, __builtin_amdgcn_rcp)
#define hardware_rsqrt BY_PRECISION(__builtin_amdgcn_rsqf, __builtin_amdgcn_rsq)
#define hardware_sqrt __builtin_amdgcn_sqrtf
#define hardware_exp2 __builtin_amdgcn_exp2f
#define hardware_log2 __builtin_amdgcn_logf

#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)

// Adding ROUNDER to a small number rounds it to an integer, which `integer_in` then reads from the
// low bits of the sum. This stands in for a cast, which would be undefined for NaN.
#define ROUNDER BY_PRECISION(0x1.8p23f, 0x1.8p52)
HELPER int integer_in(real shifted) {
    return BY_PRECISION(as_uint(shifted) - as_uint(ROUNDER), as_ulong(shifted));
}

// One step of Newton's method, which doubles the correct bits of a reciprocal.
HELPER real refine_reciprocal(real x, real estimate) {
    return fma(fma(-x, estimate, 1), estimate, estimate);
}

// Good to 23 bits in float and 46 in double, for finite x well inside the normal range.
HELPER real reciprocal(real x) {
    return SINGLE ? hardware_reciprocal(x) : refine_reciprocal(x, hardware_reciprocal(x));
}

// Gives a / b to a little over half an ulp, under the same conditions as `reciprocal`.
HELPER real divide(real a, real b) {
    real inverse = reciprocal(b), quotient = a * inverse;
    return fma(fma(-quotient, b, a), inverse, quotient);
}

// HORNER_n evaluates a polynomial of n coefficients, which run from the constant term up.
#define HORNER_2(x, c, last) fma(x, last, c)
#define HORNER_3(x, c, ...) fma(x, HORNER_2(x, __VA_ARGS__), c)
#define HORNER_4(x, c, ...) fma(x, HORNER_3(x, __VA_ARGS__), c)
#define HORNER_5(x, c, ...) fma(x, HORNER_4(x, __VA_ARGS__), c)
#define HORNER_6(x, c, ...) fma(x, HORNER_5(x, __VA_ARGS__), c)
#define HORNER_7(x, c, ...) fma(x, HORNER_6(x, __VA_ARGS__), c)
#define HORNER_8(x, c, ...) fma(x, HORNER_7(x, __VA_ARGS__), c)
#define HORNER_9(x, c, ...) fma(x, HORNER_8(x, __VA_ARGS__), c)
#define HORNER_10(x, c, ...) fma(x, HORNER_9(x, __VA_ARGS__), c)
#define HORNER_11(x, c, ...) fma(x, HORNER_10(x, __VA_ARGS__), c)

// A number held as an unevaluated sum, for about twice the precision.
typedef struct {
    real high, low;
} Pair;

#define PAIR(high, low) ((Pair){high, low})

HELPER real rounded(Pair a) { return a.high + a.low; }
HELPER Pair negated(Pair a) { return PAIR(-a.high, -a.low); }

// Like `exact_sum` but cheaper. It is exact only if a is zero or the larger in magnitude.
HELPER Pair ordered_sum(real a, real b) {
    real sum = a + b;
    return PAIR(sum, (a - sum) + b);
}

HELPER Pair exact_sum(real a, real b) {
    real sum = a + b, from_b = sum - a;
    return PAIR(sum, (a - (sum - from_b)) + (b - from_b));
}

HELPER Pair exact_product(real a, real b) {
    real product = a * b;
    return PAIR(product, fma(a, b, -product));
}

HELPER Pair add(Pair a, real b) {
    Pair sum = exact_sum(a.high, b);
    return PAIR(sum.high, sum.low + a.low);
}

HELPER Pair multiply(Pair a, real b) {
    Pair product = exact_product(a.high, b);
    return PAIR(product.high, fma(a.low, b, product.low));
}

HELPER Pair multiply(Pair a, Pair b) {
    Pair product = multiply(a, b.high);
    return PAIR(product.high, fma(a.high, b.low, product.low));
}

#define LOG2_E                                        \
    BY_PRECISION(PAIR(0x1.715476p0f, 0x1.4ae0cp-26f), \
                 PAIR(0x1.71547652b82fep0, 0x1.777d0ffda0d24p-56))
#define HALF_PI                                         \
    BY_PRECISION(PAIR(0x1.921fb6p0f, -0x1.777a5cp-25f), \
                 PAIR(0x1.921fb54442d18p0, 0x1.1a62633145c07p-54))
