// mul_hi, mad_hi, mad_sat, mul24 and mad24. libclc's versions overflow signed integers on the way,
// which is undefined.

#include "library.h"

typedef __int128 int128;
typedef unsigned __int128 uint128;

// `Wide` holds any product of two T, plus a third.
#define PRODUCTS(T, Wide, lowest, highest)                                     \
    INLINE_BUILTIN T mul_hi(T a, T b) { return (Wide)a * b >> 8 * sizeof(T); } \
    INLINE_BUILTIN T mad_hi(T a, T b, T c) { return (Wide)mul_hi(a, b) + c; }  \
    INLINE_BUILTIN T mad_sat(T a, T b, T c) {                                  \
        Wide exact = (Wide)a * b + c;                                          \
        return exact < lowest ? lowest : exact > highest ? highest : exact;    \
    }                                                                          \
    VECTORS_2(T, mul_hi, T, T)                                                 \
    VECTORS_3(T, mad_hi, T, T, T)                                              \
    VECTORS_3(T, mad_sat, T, T, T)
PRODUCTS(int, long, INT_MIN, INT_MAX)
PRODUCTS(long, int128, LONG_MIN, LONG_MAX)
PRODUCTS(ulong, uint128, 0, ULONG_MAX)

HELPER uint low_24_bits(int value) { return (int)((uint)value << 8) >> 8; }

INLINE_BUILTIN int mul24(int a, int b) { return low_24_bits(a) * low_24_bits(b); }
INLINE_BUILTIN int mad24(int a, int b, int c) { return (uint)mul24(a, b) + c; }
VECTORS_2(int, mul24, int, int)
VECTORS_3(int, mad24, int, int, int)
