// Powers and roots.

#include "exponential.h"

HELPER Pair any_log_as_pair(real x) {
    Pair logarithm = log_as_pair(log_parts(x));
    return PAIR(is_positive_finite(x) ? logarithm.high : log_of_special(x), logarithm.low);
}

// e^(y ln x). For zeros, infinities and negative x, the plain arithmetic gives just the results
// that are specified for powr.
HELPER real raise(real x, Pair y) { return exp_of_pair(multiply(any_log_as_pair(x), y)); }

HELPER real raise(real x, real y) {
    IF_SINGLE(if (__ochre_unsafe_math) return __builtin_exp2f(y * __builtin_log2f(x));)
    return exp_of_pair(multiply(any_log_as_pair(x), y));
}

HELPER bool is_constant(real y, real value) { return __builtin_constant_p(y) && y == value; }

BUILTIN real powr(real x, real y) {
    if (is_constant(y, 2)) return x < 0 ? NAN : x * x;
    if (is_constant(y, 0.5f)) return fabs(sqrt(x));
    return raise(x, y);
}

BUILTIN real pow(real x, real y) {
    if (is_constant(y, 2)) return x * x;
    if (is_constant(y, 0.5f)) return x == -INFINITY ? INFINITY : fabs(sqrt(x));
    real base = fabs(x);
    real magnitude = raise(y == 0 ? 1 : base, base == 1 ? 1 : y);
    bool whole = trunc(y) == y, odd = whole && trunc(y * 0.5f) * 2 != y;
    if (x < 0 && !whole && (x > -INFINITY || isnan(y))) return NAN;
    return copysign(magnitude, odd ? x : 0);
}

// Converts n exactly. That takes a pair, since a float cannot hold every int.
HELPER Pair as_pair(int n) { return SINGLE ? ordered_sum(n & -256, n & 255) : PAIR(n, 0); }

BUILTIN real pown(real x, int n) {
    return copysign(raise(n == 0 ? 1 : fabs(x), as_pair(n)), n & 1 ? x : 0);
}

BUILTIN real rootn(real x, int n) {
    Pair degree = as_pair(n);
    real inverse = reciprocal(degree.high);
    real excess = fma(-inverse, degree.low, fma(-inverse, degree.high, 1));
    real magnitude = SINGLE && __ochre_unsafe_math
                         ? raise(fabs(x), inverse)
                         : raise(fabs(x), ordered_sum(inverse, excess * inverse));
    return n == 0 || (x < 0 && !(n & 1)) ? NAN : copysign(magnitude, n & 1 ? x : 0);
}

ALL_FORMS_2(pow)
ALL_FORMS_2(powr)
ALL_FORMS_WITH_INT(pown)
ALL_FORMS_WITH_INT(rootn)

#if SINGLE

// This is LLVM's intrinsic, because Clang would allow its own built-in an error of 3 ulp.
float correctly_rounded_sqrt(float) INTRINSIC("sqrt.f32");

// The instructions take a denormal for zero, so one must be scaled up first.
HELPER bool needs_scaling(float x) { return !__ochre_flush_f32 && x < FLT_MIN; }

BUILTIN float sqrt(float x) {
    if (__ochre_correct_sqrt) return correctly_rounded_sqrt(x);
    return ldexp(hardware_sqrt(ldexp(x, needs_scaling(x) ? 32 : 0)), needs_scaling(x) ? -16 : 0);
}

BUILTIN float rsqrt(float x) {
    return ldexp(hardware_rsqrt(ldexp(x, needs_scaling(x) ? 32 : 0)), needs_scaling(x) ? 16 : 0);
}

BUILTIN float cbrt(float x) {
    // x = m * 8^power. The bias makes the division round down.
    int power = (uint)(exponent(x) + 150) / 3 - 50;
    float m = ldexp(fabs(x), -3 * power), root = hardware_exp2(hardware_log2(m) * (float)(1.0 / 3));
    float square = root * root;
    root = fma(fma(-square, root, m), hardware_reciprocal(3 * square), root);
    return is_positive_finite(fabs(x)) ? copysign(ldexp(root, power), x) : flushed(x);
}

#else

BUILTIN double cbrt(double x) {
    // x = m * 8^power. The bias makes the division round down.
    int power = (uint)(exponent(x) + 1077) / 3 - 359;
    double m = ldexp(fabs(x), -3 * power);
    float estimate = hardware_exp2(hardware_log2(m) * (float)(1.0 / 3));
    // Each step of Newton's method adds about 20 bits, since the slope is only a float's.
    double root = estimate, slope = __builtin_amdgcn_rcpf(3 * estimate * estimate);
    root = fma(fma(-root * root, root, m), slope, root);
    root = fma(fma(-root * root, root, m), slope, root);
    return is_positive_finite(fabs(x)) ? copysign(ldexp(root, power), x) : x;
}

BUILTIN double sqrt(double x) { return __builtin_sqrt(x); }

BUILTIN double rsqrt(double x) {
    // One step of third order: (1 - e)^(-1/2) = 1 + e/2 + 3e^2/8 + ...
    double estimate = hardware_rsqrt(x), e = fma(-x * estimate, estimate, 1);
    return is_positive_finite(x) ? fma(estimate * e, fma(e, 0.375, 0.5), estimate) : estimate;
}

#endif

BUILTIN real hypot(real x, real y) {
    int power = exponent(fmax(fabs(x), fabs(y)));
    real a = ldexp(x, -power), b = ldexp(y, -power), squares = fma(a, a, b * b);
    return isinf(x) || isinf(y)
               ? INFINITY
               : ldexp(BY_PRECISION(hardware_sqrt, __builtin_sqrt)(squares), power);
}

ALL_FORMS_1(cbrt)
ALL_FORMS_1(sqrt)
ALL_FORMS_1(rsqrt)
ALL_FORMS_2(hypot)
