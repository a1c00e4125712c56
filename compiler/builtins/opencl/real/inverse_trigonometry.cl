// Arc sine, cosine and tangent, in radians and in half turns.

#include "arithmetic.h"

// Radians or half turns. Each function reduces its argument to a small angle in radians, and builds
// its result from that angle and right angles in the unit that it returns.
typedef struct {
    real per_radian, right_angle;
    // The rounding error of `right_angle`.
    real right_angle_low;
} Unit;

#define RADIANS ((Unit){1, HALF_PI.high, HALF_PI.low})
#define HALF_TURNS ((Unit){M_1_PI, 0.5f, 0})

HELPER real complement(Unit unit, real angle) {
    return unit.right_angle - (angle - unit.right_angle_low);
}

// atan(t) for t in [0, 1], to 2^-25 or 2^-56.
HELPER real small_atan(real t) {
    real z = t * t;
    real p = BY_PRECISION(
        HORNER_8(z, -0x1.5554dcp-2f, 0x1.9978ecp-3f, -0x1.230a94p-3f, 0x1.b4deb2p-4f,
                 -0x1.3550dap-4f, 0x1.61eeacp-5f, -0x1.0c17cap-6f, 0x1.7ea66cp-9f),
        HORNER_11(z, -0x1.5555555555526p-2, 0x1.99999999955bbp-3, -0x1.249249237f366p-3,
                  0x1.c71c717fb4bcep-4, -0x1.745d11ab6b0fcp-4, 0x1.3b13666d83558p-4,
                  -0x1.110e4f9f592b1p-4, 0x1.e1bb951d2304p-5, -0x1.ae5e31727da67p-5,
                  0x1.82da34b7886cbp-5,
                  HORNER_10(z, -0x1.59a30d345d09bp-5, 0x1.2c2e074929147p-5, -0x1.e9fe1bf11462dp-6,
                            0x1.6847dec8362c9p-6, -0x1.c7af7d5aca3ecp-7, 0x1.d7f4154c30548p-8,
                            -0x1.7a834d7c142p-9, 0x1.b473326f61b2bp-11, -0x1.3faaec903af32p-13,
                            0x1.bcb96cd2852aep-17)));
    return fma(t * z, p, t);
}

HELPER real arc_tangent(Unit unit, real x) {
    real a = fabs(x), inverse = BY_PRECISION(hardware_reciprocal(a), divide(1, fmin(a, 0x1p100)));
    real angle = small_atan(a > 1 ? inverse : a) * unit.per_radian;
    return copysign(a > 1 ? complement(unit, angle) : angle, x);
}

HELPER real arc_tangent(Unit unit, real y, real x) {
    bool steep = fabs(y) > fabs(x);
    real small = fabs(steep ? x : y), large = fabs(steep ? y : x);
    // Equal sides are not divided, since they may be two zeros or two infinities.
    real angle = small_atan(small == large ? large != 0 : small / large) * unit.per_radian;
    if (steep) angle = complement(unit, angle);
    return copysign(signbit(x) ? 2 * unit.right_angle - angle : angle, y);
}

// asin(a) for a < 1/2, and otherwise acos(a) / 2, which is asin(sqrt((1 - a) / 2)). To 2^-27 or
// 2^-55.
HELPER real folded_asin(real a) {
    real z = a < 0.5f ? a * a : fma(-0.5f, a, 0.5f);
    real s = a < 0.5f ? a : BY_PRECISION(hardware_sqrt, __builtin_sqrt)(z);
    real p = BY_PRECISION(
        HORNER_5(z, 0x1.5555cap-3f, 0x1.33016ap-4f, 0x1.748a3p-5f, 0x1.8bb4f6p-6f, 0x1.59cce6p-5f),
        HORNER_11(z, 0x1.5555555555387p-3, 0x1.333333336f8ddp-4, 0x1.6db6db41cee02p-5,
                  0x1.f1c72c6f1ba77p-6, 0x1.6e89ef4cef1d3p-6, 0x1.1c6c2a6bcbe94p-6,
                  0x1.c6f848cd5ed76p-7, 0x1.8ee600fed200dp-7, 0x1.aaa803dbef0b3p-8,
                  0x1.40b9d397d41fbp-6, HORNER_2(z, -0x1.0b01443665d2cp-6, 0x1.05d29ae0261e7p-5)));
    return fma(s * z, p, s);
}

HELPER real arc_sine(Unit unit, real x) {
    real angle = folded_asin(fabs(x));
    return copysign(fabs(x) < 0.5f ? angle * unit.per_radian
                                   : fma(-2 * unit.per_radian, angle, unit.right_angle),
                    x);
}

HELPER real arc_cosine(Unit unit, real x) {
    real angle = copysign(folded_asin(fabs(x)), x);
    if (fabs(x) < 0.5f) return fma(-unit.per_radian, angle, unit.right_angle);
    return fma(2 * unit.per_radian, angle, x < 0 ? 2 * unit.right_angle : 0);
}

#define IN_UNIT(suffix, unit)                                                      \
    BUILTIN real asin##suffix(real x) { return arc_sine(unit, x); }                \
    BUILTIN real acos##suffix(real x) { return arc_cosine(unit, x); }              \
    BUILTIN real atan##suffix(real x) { return arc_tangent(unit, x); }             \
    BUILTIN real atan2##suffix(real y, real x) { return arc_tangent(unit, y, x); } \
    ALL_FORMS_1(asin##suffix)                                                      \
    ALL_FORMS_1(acos##suffix)                                                      \
    ALL_FORMS_1(atan##suffix)                                                      \
    ALL_FORMS_2(atan2##suffix)
IN_UNIT(, RADIANS)
IN_UNIT(pi, HALF_TURNS)
