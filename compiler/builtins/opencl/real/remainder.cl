// Remainders, which are exact.

#include "arithmetic.h"

// The remainder and the divisor are still to be scaled by 2^power, so that neither has been flushed
// to zero.
typedef struct {
    real remainder, divisor;
    int power;
    // The low bits of the quotient.
    uint quotient;
} Division;

// Long division of finite x >= 0 by y > 0. Each step takes as many bits as a reciprocal can
// estimate to within one.
HELPER Division divide_whole(real x, real y) {
    if (!(x >= y)) return (Division){flushed(x), y, 0, 0};
    real divisor = mantissa(y), inverse = reciprocal(divisor);
    Division division = {mantissa(x), divisor, exponent(y), 0};
    int bits_left = exponent(x) - exponent(y);
    do {
        int bits = __builtin_elementwise_min(bits_left, BY_PRECISION(18, 30));
        real dividend = ldexp(division.remainder, bits), shifted = fma(dividend, inverse, ROUNDER);
        real remainder = fma(ROUNDER - shifted, divisor, dividend);
        bool too_many = remainder < 0;
        division.remainder = too_many ? remainder + divisor : remainder;
        division.quotient = (division.quotient << bits) + integer_in(shifted) - too_many;
        bits_left -= bits;
    } while (bits_left > 0);
    return division;
}

HELPER bool has_remainder(real x, real y) { return fabs(x) < INFINITY && fabs(y) > 0; }

BUILTIN real fmod(real x, real y) {
    if (!has_remainder(x, y)) return NAN;
    Division division = divide_whole(fabs(x), fabs(y));
    return copysign(ldexp(division.remainder, division.power), x);
}

BUILTIN real remquo(real x, real y, private int *quotient) {
    *quotient = 0;
    if (!has_remainder(x, y)) return NAN;
    Division division = divide_whole(fabs(x), fabs(y));
    real twice = 2 * division.remainder;
    bool round_up =
        twice > division.divisor || (twice == division.divisor && division.quotient & 1);
    real remainder = ldexp(round_up ? division.remainder - division.divisor : division.remainder,
                           division.power);
    int low_bits = (division.quotient + round_up) & 127;
    *quotient = !signbit(x) == !signbit(y) ? low_bits : -low_bits;
    return signbit(x) ? -remainder : remainder;
}

BUILTIN real remainder(real x, real y) {
    int quotient;
    return remquo(x, y, &quotient);
}

ALL_FORMS_2(fmod)
ALL_FORMS_2(remainder)
STORING_FORMS(STORING_2, real, remquo, int)

#if SINGLE
BUILTIN half remquo(half x, half y, private int *quotient) {
    return remquo((float)x, (float)y, quotient);
}
STORING_FORMS(STORING_2, half, remquo, int)
#endif
