// any and all. libclc's versions make LLVM pack a vector's results into an integer, bit by bit.

#include "library.h"

#define FOLD(N, lo, hi, T)                                                \
    INLINE_BUILTIN int any(T##N x) { return any_of(x.lo) | any_of(x.hi); } \
    INLINE_BUILTIN int all(T##N x) { return all_of(x.lo) & all_of(x.hi); } \
    HELPER bool any_of(T##N x) { return any(x); }                          \
    HELPER bool all_of(T##N x) { return all(x); }
#define ANY_AND_ALL(T)                        \
    HELPER bool any_of(T x) { return x < 0; } \
    HELPER bool all_of(T x) { return x < 0; } \
    FOR_HALVES(FOLD, T)

ANY_AND_ALL(char)
ANY_AND_ALL(short)
ANY_AND_ALL(int)
ANY_AND_ALL(long)
