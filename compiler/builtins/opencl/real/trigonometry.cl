// Sine, cosine and tangent, of radians and of half turns.

#include "arithmetic.h"

// x = angle + quadrant * pi/2, modulo 2 pi, where |angle| is at most a little over pi/4. Float
// ignores the low part.
typedef struct {
    Pair angle;
    uint quadrant;
} Reduced;

// Subtracts a multiple of pi/2 in three parts. The first subtraction is exact.
HELPER Reduced reduce_moderate(real x) {
    real shifted = fma(x, M_2_PI, ROUNDER), n = shifted - ROUNDER;
    real first = fma(n, -HALF_PI.high, x),
         last_part = BY_PRECISION(0x1.ee59dap-50f, 0x1.f1976b7ed8fbcp-110);
    // Float gives up a little accuracy for five fewer instructions.
    if (SINGLE)
        return (Reduced){PAIR(fma(n, last_part, fma(n, -HALF_PI.low, first)), 0),
                         integer_in(shifted)};
    Pair second = exact_product(n, -HALF_PI.low), angle = ordered_sum(first, second.high);
    return (Reduced){PAIR(angle.high, fma(n, last_part, angle.low + second.low)),
                     integer_in(shifted)};
}

// Huge arguments are multiplied by 2/pi in full precision. This instruction gives 2/pi in segments
// of 53 bits, starting at the first bit whose product with x is not a multiple of 4. For the
// largest x, it scales the segments up by 2^128.
#define TWO_OVER_PI(x, segment) __builtin_amdgcn_trig_preop(x, segment)

#if SINGLE

// The work is done in double, which is precise enough without pairs.
HELPER Reduced reduce_huge(float single) {
    double x = single, first = TWO_OVER_PI(x, 0), second = TWO_OVER_PI(x, 1);
    double high = x * first, low = __builtin_fma(x, first, -high);
    high = __builtin_fma(-4, rint(high * 0.25), high);
    double shifted = __builtin_fma(x, second, high + low) + 0x1.8p52;
    double turns = __builtin_fma(x, second, (high - (shifted - 0x1.8p52)) + low);
    double angle = __builtin_fma(x, TWO_OVER_PI(x, 2), turns) * M_PI_2;
    return (Reduced){PAIR(angle, 0), as_ulong(shifted)};
}

#else

HELPER Reduced reduce_huge(double x) {
    double scaled = x >= 0x1p945 ? x * 0x1p-128 : x;
    Pair first = exact_product(scaled, TWO_OVER_PI(x, 0)),
         second = exact_product(scaled, TWO_OVER_PI(x, 1));
    Pair third = exact_product(scaled, TWO_OVER_PI(x, 2));
    Pair middle = exact_sum(first.low, second.high);
    Pair turns = exact_sum(fma(-4, rint(first.high * 0.25), first.high), middle.high);
    double shifted = turns.high + ROUNDER;
    turns = add(
        add(add(exact_sum(turns.high - (shifted - ROUNDER), turns.low), middle.low), second.low),
        third.high);
    turns = exact_sum(turns.high, turns.low + fma(scaled, TWO_OVER_PI(x, 3), third.low));
    return (Reduced){multiply(turns, HALF_PI), integer_in(shifted)};
}

#endif

// Reduces any x >= 0. Infinity gives NaN.
HELPER Reduced reduce(real x) {
    Reduced reduced = reduce_moderate(x);
    if (unlikely(x > BY_PRECISION(0x1p17f, 0x1p30))) reduced = reduce_huge(x);
    return reduced;
}

// The sine of a reduced angle, to 2^-27 or 2^-57.
HELPER real sin_of_reduced(Pair angle) {
    real r = angle.high, z = r * r;
    real p = BY_PRECISION(HORNER_3(z, -0x1.555544p-3f, 0x1.1106bp-7f, -0x1.99100ap-13f),
                          HORNER_6(z, -0x1.5555555555546p-3, 0x1.111111110f3a3p-7,
                                   -0x1.a01a019b6dff5p-13, 0x1.71de34e45cb3ep-19,
                                   -0x1.ae5def934fda1p-26, 0x1.5d6fdbb1dc898p-33));
    return SINGLE ? fma(r * z, p, r) : r + fma(r * z, p, angle.low);
}

// The cosine of a reduced angle, to 2^-32 or 2^-63.
HELPER real cos_of_reduced(Pair angle) {
    real r = angle.high, z = r * r;
    real p = BY_PRECISION(HORNER_4(z, -0.5f, 0x1.555548p-5f, -0x1.6c0af4p-10f, 0x1.99911cp-16f),
                          HORNER_7(z, -0.5, 0x1.5555555555548p-5, -0x1.6c16c16c1498ep-10,
                                   0x1.a01a019beb59bp-16, -0x1.27e4f77ad6341p-22,
                                   0x1.1ee98ae482be4p-29, -0x1.8f7c8ba3750fbp-37));
    return SINGLE ? fma(z, p, 1) : 1 + fma(z, p, -r * angle.low);
}

// Negates x if the top bit of the word is set.
HELPER real flip(real x, uint word) {
    uint sign = word & 0x80000000;
    return BY_PRECISION(as_float(as_uint(x) ^ sign), as_double(as_ulong(x) ^ (ulong)sign << 32));
}

HELPER uint sign_word(real x) { return BY_PRECISION(as_uint(x), as_ulong(x) >> 32); }

HELPER real sine(Pair angle, uint quadrant, uint sign) {
    real even = sin_of_reduced(angle), odd = cos_of_reduced(angle);
    return flip(quadrant & 1 ? odd : even, quadrant << 30 ^ sign);
}

BUILTIN real sin(real x) {
    Reduced r = reduce(fabs(x));
    return sine(r.angle, r.quadrant, sign_word(x));
}

BUILTIN real cos(real x) {
    Reduced r = reduce(fabs(x));
    return sine(r.angle, r.quadrant + 1, 0);
}

BUILTIN real sincos(real x, private real *cosine) {
    Reduced r = reduce(fabs(x));
    *cosine = sine(r.angle, r.quadrant + 1, 0);
    return sine(r.angle, r.quadrant, sign_word(x));
}

HELPER real tangent(Reduced r, uint sign) {
    real s = sin_of_reduced(r.angle), c = cos_of_reduced(r.angle);
    bool odd = r.quadrant & 1;
    return flip(divide(odd ? c : s, odd ? s : c), r.quadrant << 31 ^ sign);
}

BUILTIN real tan(real x) { return tangent(reduce(fabs(x)), sign_word(x)); }

// Reduces x * pi. Dropping whole turns is exact, and so is finding the quadrant.
HELPER Reduced reduce_half_turns(real x) {
    real within_turn = fma(-2, trunc(0.5f * x), x), shifted = fma(2, within_turn, ROUNDER);
    real rest = fma(-0.5f, shifted - ROUNDER, within_turn);
    return (Reduced){multiply(PAIR(2 * HALF_PI.high, 2 * HALF_PI.low), rest), integer_in(shifted)};
}

// The specification says which sign each zero and each pole has.
BUILTIN real sinpi(real x) {
    Reduced r = reduce_half_turns(fabs(x));
    real result = sine(r.angle, r.quadrant, sign_word(x));
    return result == 0 ? copysign(0, x) : result;
}

BUILTIN real cospi(real x) {
    Reduced r = reduce_half_turns(fabs(x));
    return sine(r.angle, r.quadrant + 1, 0) + 0;
}

BUILTIN real tanpi(real x) {
    Reduced r = reduce_half_turns(fabs(x));
    if (r.angle.high == 0)
        return flip(r.quadrant & 1 ? INFINITY : 0, r.quadrant << 30 ^ sign_word(x));
    return tangent(r, sign_word(x));
}

ALL_FORMS_1(sinpi)
ALL_FORMS_1(cospi)
ALL_FORMS_1(tanpi)
ALL_FORMS_1(sin)
ALL_FORMS_1(cos)
ALL_FORMS_1(tan)
STORING_FORMS(STORING_1, real, sincos, real)

#if SINGLE

BUILTIN half sincos(half x, private half *cosine) {
    float wide_cosine, wide_sine = sincos((float)x, &wide_cosine);
    *cosine = wide_cosine;
    return wide_sine;
}
STORING_FORMS(STORING_1, half, sincos, half)

#endif
