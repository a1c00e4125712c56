// Saturating conversions to integers. libclc's turn NaN into the largest value, where zero is
// specified.

#include "real.h"

#if SINGLE
#define SUFFIX ".f32"
#else
#define SUFFIX ".f64"
#endif

#define SATURATE(T, intrinsic) T saturate_to_##T(real) INTRINSIC(intrinsic SUFFIX);
SATURATE(int, "fptosi.sat.i32")
SATURATE(uint, "fptoui.sat.i32")
SATURATE(long, "fptosi.sat.i64")
SATURATE(ulong, "fptoui.sat.i64")

// For a NaN, fmax gives the lower bound. That is right only if the bound is zero, so signed types
// need a test.
#define CLAMP(T, lowest, highest)                                               \
    HELPER T saturate_to_##T(real x) {                                          \
        real number = lowest && __builtin_isnan(x) ? 0 : x;                     \
        return (int)__builtin_elementwise_minnum(                               \
            __builtin_elementwise_maxnum(number, (real)lowest), (real)highest); \
    }
CLAMP(char, CHAR_MIN, CHAR_MAX)
CLAMP(uchar, 0, UCHAR_MAX)
CLAMP(short, SHRT_MIN, SHRT_MAX)
CLAMP(ushort, 0, USHRT_MAX)

#define VECTOR(N, lo, hi, T, From, mode)                        \
    INLINE_BUILTIN T##N convert_##T##N##_sat##mode(From##N x) { \
        return (T##N)(LANES_##N(convert_##T##_sat##mode));      \
    }

#define CONVERT(T, From, mode, whole)                                            \
    BUILTIN T convert_##T##_sat##mode(From x) { return saturate_to_##T(whole); } \
    FOR_HALVES(VECTOR, T, From, mode)

#define MODES(T, From)                                    \
    CONVERT(T, From, , x)                                 \
    CONVERT(T, From, _rtz, x)                             \
    CONVERT(T, From, _rte, __builtin_elementwise_rint(x)) \
    CONVERT(T, From, _rtp, __builtin_elementwise_ceil(x)) \
    CONVERT(T, From, _rtn, __builtin_elementwise_floor(x))

FOR_INTEGERS(MODES, real)
IF_SINGLE(FOR_INTEGERS(MODES, half))
