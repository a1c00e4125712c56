// The gamma and error functions.

#include "exponential.h"

// Stirling's series is accurate to the last bit for arguments from this one up.
#define STIRLING_START BY_PRECISION(6, 12)

// ln gamma(z) = (z - 1/2) ln z - z + ln(2 pi) / 2 + 1 / 12z - ...
HELPER Pair stirling(Pair z) {
    real inverse = divide(1, z.high), w = inverse * inverse;
    real series = BY_PRECISION(HORNER_4(w, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680),
                               HORNER_7(w, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                        1.0 / 1188, -691.0 / 360360, 1.0 / 156));
    Pair offset = BY_PRECISION(PAIR(0x1.d67f1cp-1f, 0x1.0c97d6p-26f),
                               PAIR(0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55));
    Pair logarithm = log_as_pair(log_parts(z.high));
    logarithm.low = fma(z.low, inverse, logarithm.low);
    Pair sum = add(add(multiply(logarithm, PAIR(z.high - 0.5f, z.low)), -z.high), offset.high);
    return add(PAIR(sum.high, sum.low + (offset.low - z.low)), series * inverse);
}

// 1 / gamma(1 + t) for |t| <= 1/2, to 2^-26.6 or 2^-55.8.
HELPER real inverse_gamma_near_one(real t) {
#if SINGLE
    real p = HORNER_8(t, 0x1.2788dp-1f, -0x1.4fcf4p-1f, -0x1.5817cp-5f, 0x1.551274p-3f,
                      -0x1.598a58p-5f, -0x1.3b9e7ap-7f, 0x1.d1d31ap-8f, -0x1.20b78ap-10f);
#else
    real tail = HORNER_6(t, 0x1.0c8aa7bf921fep-13, -0x1.51cee1a906496p-16, -0x1.5027f37f4e366p-20,
                         0x1.30416ea9b7871p-20, -0x1.af689b732b9c4p-23, 0x1.587b60365add7p-28);
    real p = HORNER_10(t, 0x1.2788cfc6fb619p-1, -0x1.4fcf4026afa2bp-1, -0x1.5815e8fa27051p-5,
                       0x1.5512320b439c2p-3, -0x1.59af103c33b0fp-5, -0x1.3b4af283815d5p-7,
                       0x1.d919c5277eedep-8, -0x1.31711368048fcp-10, -0x1.c364fd536b7dcp-13, tail);
#endif
    return fma(t, p, 1);
}

// Below this, the recurrence is quicker than Stirling's series.
#define RECURRENCE_END 12

BUILTIN real tgamma(real x) {
    if (fabs(x) < EPSILON / 4) return 1 / x;
    if (isnan(x) || (x < 0 && trunc(x) == x)) return NAN;
    if (fabs(x) < RECURRENCE_END) {
        // Above one, gamma(x) = gamma(1 + t) (1 + t) ... (x - 1). Below it, gamma(x) is
        // gamma(1 + t) / (t (t - 1) ... x). Every factor is exact.
        real n = rint(x), t = x - n;
        Pair product = PAIR(1, 0);
        for (real k = fmin(n, 1); k < fmax(n, 1); k++) product = multiply(product, t + k);
        real inverse = inverse_gamma_near_one(t);
        real divisor = fma(inverse, product.high, inverse * product.low);
        return divide(n > 0 ? rounded(product) : 1, n > 0 ? inverse : divisor);
    }
    // Past this the result is zero or infinity, and the steps below would overflow.
    real a = fmin(fabs(x), BY_PRECISION(50, 200));
    // gamma(-a) = pi / (a sin(-pi a) gamma(a))
    Pair logarithm = stirling(PAIR(a, 0));
    Exponential e = exp_parts(x > 0 ? logarithm : negated(logarithm));
    real factor = x > 0 ? 1 : divide((real)M_PI, a * sinpi(x));
    return ldexp(fma(e.fraction, factor, factor), e.power);
}
ALL_FORMS_1(tgamma)

BUILTIN real erf(real x) {
    if (fabs(x) >= 1) return copysign(1 - erfc(fabs(x)), x);
    // erf(x) / x - 1, to 2^-28 or 2^-55.
    real z = x * x;
    real p =
        BY_PRECISION(HORNER_7(z, 0x1.06eba8p-3f, -0x1.81274p-2f, 0x1.ce2d5p-4f, -0x1.b7fe88p-6f,
                              0x1.542ddp-8f, -0x1.a50934p-11f, 0x1.4c2f46p-14f),
                     HORNER_11(z, 0x1.06eba8214db68p-3, -0x1.812746b03799cp-2, 0x1.ce2f21a03f77cp-4,
                               -0x1.b82ce311a268fp-6, 0x1.565bccedb4c2ep-8, -0x1.c02dae8318cfcp-11,
                               0x1.f9a29134d9f67p-14, -0x1.f4c7d1dcad94p-17, 0x1.b9677593f6cabp-20,
                               -0x1.5b731532e918p-23,
                               HORNER_2(z, 0x1.d324db8f43cc8p-27, -0x1.9ffd73ff2d928p-31)));
    return fma(x, p, x);
}
ALL_FORMS_1(erf)

#if SINGLE

HELPER float lgamma_of_positive(float a) {
    if (a >= STIRLING_START) return a < 0x1p30f ? rounded(stirling(PAIR(a, 0))) : a * (log(a) - 1);
    // lgamma(2 + t) / t for |t| <= 1/2, to 2^-24.3. The recurrence leads from there to a.
    float n = rint(a), t = a - n;
    float p =
        HORNER_9(t, 0x1.b0ee6p-2f, 0x1.4a34ccp-2f, -0x1.13dfecp-4f, 0x1.51357ep-6f, -0x1.e42474p-8f,
                 0x1.795d2ap-9f, -0x1.34c3cep-10f, 0x1.2abfb8p-11f, -0x1.1af462p-12f);
    float product = n == 0 ? fma(a, a, a) : n == 1 ? a : 1;
    for (float k = 2; k < n; k++) product *= k + t;
    return fma(t, p, n < 2 ? -log(product) : log(product)) + 0;
}

BUILTIN float lgamma_r(float x, private int *sign) {
    float a = fabs(x), sine = sinpi(x);
    // A pole has no sign.
    *sign = x > 0 || sine > 0 ? 1 : sine < 0 ? -1 : 0;
    if (a < EPSILON / 4) return -log(a);
    if (x < 0 && trunc(x) == x) return INFINITY;
    float positive = lgamma_of_positive(a);
    return x > 0 ? positive : log(divide(M_PI_F, fabs(a * sine))) - positive;
}
BUILTIN half lgamma_r(half x, private int *sign) { return lgamma_r((float)x, sign); }
STORING_FORMS(STORING_1, float, lgamma_r, int)
STORING_FORMS(STORING_1, half, lgamma_r, int)

BUILTIN float lgamma(float x) {
    int sign;
    return lgamma_r(x, &sign);
}
ALL_FORMS_1(lgamma)

#endif

// erfc(a) e^(a^2) (1 + 2a), to 2^-24.9 or 2^-53.5.
HELPER real scaled_erfc(real a) {
#if SINGLE
    real t = divide(a - 2, a + 2);
    return HORNER_10(t, 0x1.46e80ep0f, -0x1.7bf618p-4f, -0x1.540852p-3f, 0x1.4ffc56p-3f,
                     -0x1.bc08d8p-5f, -0x1.081fb6p-7f, 0x1.1abc3cp-7f, 0x1.58362p-10f,
                     -0x1.416044p-10f, -0x1.a196dcp-12f);
#else
    real t = divide(a - 4, a + 4);
    real last = HORNER_2(t, -0x1.3f7870100fd14p-27, -0x1.301f9eb0b5123p-27);
    real tail = HORNER_11(t, -0x1.8d4abf19c8c82p-11, -0x1.a1df146e1e97dp-13, 0x1.3be29160ca79fp-13,
                          -0x1.995827ae17ecdp-16, -0x1.78e4768172294p-17, 0x1.7f00015532e3ep-18,
                          0x1.4d316f1053d20p-22, -0x1.b7b0317dd5e52p-21, 0x1.f61fc2b8a4c75p-25,
                          0x1.b5484d78214fdp-24, last);
    return HORNER_11(t, 0x1.3ba5916e9fd7fp0, -0x1.1df1ad154a292p-3, 0x1.f7f5df66fb8e1p-7,
                     0x1.16ecefcfa5849p-4, -0x1.9ddb23c3dc1cdp-4, 0x1.7fee004e07d8cp-4,
                     -0x1.0fb06dff5a2bdp-4, 0x1.3079edf7a7482p-5, -0x1.0962385697402p-6,
                     0x1.49c6724c5ab40p-8, tail);
#endif
}

BUILTIN real erfc(real x) {
    // The result underflows before this.
    real a = fabs(clamp_to(BY_PRECISION(10.25f, 27.5), x));
    Exponential e = exp_parts(exact_product(a, -a));
    real factor = divide(scaled_erfc(a), fma(2, a, 1));
    real tail = ldexp(fma(e.fraction, factor, factor), e.power);
    return x == 0 ? 1 : x < 0 ? 2 - tail : tail;
}
ALL_FORMS_1(erfc)
