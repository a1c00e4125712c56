// length, distance and normalize. Vectors are first scaled by the exponent of their largest
// component, which avoids overflow and underflow without a branch.

#include "arithmetic.h"

#define PASTE(type, width) type##width
#define VECTOR(type, width) PASTE(type, width)

#define EACH_2(f, v, ...) f(v.x, __VA_ARGS__), f(v.y, __VA_ARGS__)
#define EACH_3(f, v, ...) EACH_2(f, v, __VA_ARGS__), f(v.z, __VA_ARGS__)
#define EACH_4(f, v, ...) EACH_3(f, v, __VA_ARGS__), f(v.w, __VA_ARGS__)

// If a vector has an infinite component, normalize takes those as 1 or -1 and the others as zero.
HELPER real unit_if_infinite(real x, real unused) { return isinf(x) ? copysign(1, x) : 0 * x; }

HELPER real inverse_root(real x) { return BY_PRECISION(hardware_rsqrt, rsqrt)(x); }

#define GEOMETRY(N, V)                                                                         \
    HELPER real largest(V v) { return __builtin_reduce_max(fabs(v)); }                         \
    BUILTIN real length(V v) {                                                                 \
        int power = exponent(largest(v));                                                      \
        V scaled = (V)(EACH_##N(ldexp, v, -power));                                            \
        return ldexp(BY_PRECISION(hardware_sqrt, __builtin_sqrt)(dot(scaled, scaled)), power); \
    }                                                                                          \
    BUILTIN real distance(V a, V b) { return length(a - b); }                                  \
    BUILTIN V normalize(V v) {                                                                 \
        real size = largest(v);                                                                \
        if (unlikely(isinf(size))) v = (V)(EACH_##N(unit_if_infinite, v, 0));                  \
        V scaled = (V)(EACH_##N(ldexp, v, -exponent(size)));                                   \
        real squares = dot(scaled, scaled);                                                    \
        return scaled * (squares == 0 ? 1 : inverse_root(squares));                            \
    }
GEOMETRY(2, VECTOR(real, 2))
GEOMETRY(3, VECTOR(real, 3))
GEOMETRY(4, VECTOR(real, 4))

#if SINGLE

#define FAST(V)                                                          \
    BUILTIN float fast_length(V v) { return hardware_sqrt(dot(v, v)); }  \
    BUILTIN float fast_distance(V a, V b) { return fast_length(a - b); } \
    BUILTIN V fast_normalize(V v) {                                      \
        float squares = dot(v, v);                                       \
        return v * (squares < FLT_MIN ? 1 : hardware_rsqrt(squares));    \
    }

#define IN_FLOAT(N)                                                             \
    FAST(float##N)                                                              \
    BUILTIN half length(half##N v) { return fast_length(convert_float##N(v)); } \
    BUILTIN half distance(half##N a, half##N b) {                               \
        return fast_distance(convert_float##N(a), convert_float##N(b));         \
    }                                                                           \
    BUILTIN half##N normalize(half##N v) { return convert_half##N(normalize(convert_float##N(v))); }
IN_FLOAT(2)
IN_FLOAT(3)
IN_FLOAT(4)

#endif
