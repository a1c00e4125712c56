// Conversions to floating point with a directed rounding, which the hardware can do only by
// switching its mode. libclc's convert the result back to see which way it went, which is longer.

#include "real.h"

#define Bits BY_PRECISION(uint, ulong)
#define as_bits BY_PRECISION(as_uint, as_ulong)
#define as_real BY_PRECISION(as_float, as_double)
#define DIGITS BY_PRECISION(FLT_MANT_DIG, DBL_MANT_DIG)

// Clearing the bits that `real` has no room for makes the conversion exact. If any of them was set
// and the mode says so, the result then steps to the next number.
#define MAGNITUDE(U)                                                             \
    HELPER real convert_magnitude(U magnitude, bool away_from_zero) {            \
        U dropped = magnitude & ~(U)0 >> DIGITS >> __builtin_clzg(magnitude, 0); \
        real truncated = magnitude - dropped;                                    \
        return as_real(as_bits(truncated) + (Bits)(away_from_zero && dropped));  \
    }
#define SIGNED(T, U, mode, away_from_zero)                                     \
    BUILTIN real NAME(, mode)(T x) {                                           \
        real result = convert_magnitude(x < 0 ? -(U)x : (U)x, away_from_zero); \
        return x < 0 ? -result : result;                                       \
    }                                                                          \
    FOR_HALVES(VECTOR, T, mode)
#define UNSIGNED(U, mode, away_from_zero)                                           \
    BUILTIN real NAME(, mode)(U x) { return convert_magnitude(x, away_from_zero); } \
    FOR_HALVES(VECTOR, U, mode)

#if SINGLE
#define NAME(N, mode) convert_float##N##mode
#define REAL(N) float##N
#else
#define NAME(N, mode) convert_double##N##mode
#define REAL(N) double##N
#endif

#define VECTOR(N, lo, hi, From, mode) \
    INLINE_BUILTIN REAL(N) NAME(N, mode)(From##N x) { return (REAL(N))(LANES_##N(NAME(, mode))); }

#define MODES(T, U)                                                               \
    MAGNITUDE(U)                                                                  \
    SIGNED(T, U, _rtz, false) SIGNED(T, U, _rtp, x > 0) SIGNED(T, U, _rtn, x < 0) \
    UNSIGNED(U, _rtz, false) UNSIGNED(U, _rtp, true) UNSIGNED(U, _rtn, false)

MODES(long, ulong)
IF_SINGLE(MODES(int, uint))

#if SINGLE

// Rounds to nearest, and steps to the neighbour if that went the wrong way.
HELPER float narrow(double x, bool away_from_zero) {
    float nearest = x;
    double wanted = __builtin_fabs(x), got = __builtin_fabsf(nearest);
    return as_float(as_uint(nearest) + (away_from_zero ? got < wanted : -(got > wanted)));
}

#define NARROW(mode, away_from_zero)                                           \
    BUILTIN float NAME(, mode)(double x) { return narrow(x, away_from_zero); } \
    FOR_HALVES(VECTOR, double, mode)
NARROW(_rtz, false)
NARROW(_rtp, x > 0)
NARROW(_rtn, x < 0)

#endif
