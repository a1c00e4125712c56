// vstore_half with a rounding mode. libclc's directed versions round the wrong way for values far
// below the smallest half, and its _rte does in software what the conversion does anyway.

#include "real.h"

// Rounds to nearest, and steps to the neighbour if that went the wrong way. The result is exactly a
// half.
HELPER real round_to_half(real x, bool away_from_zero) {
    half nearest = x;
    real wanted = __builtin_elementwise_abs(x), got = __builtin_elementwise_abs((real)nearest);
    return as_half(
        (ushort)(as_ushort(nearest) + (away_from_zero ? got < wanted : -(got > wanted))));
}

#define ROUND_HALVES(N, lo, hi, T, mode) \
    SHARED T##N round##mode(T##N x) { return (T##N)(round##mode(x.lo), round##mode(x.hi)); }

#define STORE(Space, name, T, mode) \
    BUILTIN void name##mode(T x, size_t offset, Space half *p) { name(round##mode(x), offset, p); }
#define STORE_ANYWHERE(...) STORE(private, __VA_ARGS__) OTHER_SPACES(STORE, __VA_ARGS__)
#define STORES(N, lo, hi, T, mode) \
    STORE_ANYWHERE(vstore_half##N, T##N, mode) STORE_ANYWHERE(vstorea_half##N, T##N, mode)

#define MODE(mode, rounded)                             \
    SHARED real round##mode(real x) { return rounded; } \
    FOR_HALVES(ROUND_HALVES, real, mode)                \
    STORE_ANYWHERE(vstore_half, real, mode)             \
    FOR_HALVES(STORES, real, mode)
MODE(_rte, x)
MODE(_rtz, round_to_half(x, false))
MODE(_rtp, round_to_half(x, x > 0))
MODE(_rtn, round_to_half(x, x < 0))
