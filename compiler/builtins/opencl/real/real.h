// Files in this directory are compiled twice. With SINGLE set, `real` is float, and otherwise it is
// double. The pass for float also defines the half forms, which compute in float.
//
// The polynomials are minimax fits. The comment on each gives its range and relative error. Where
// it gives two errors, the first is for float and the second for double.
#pragma once

#include "library.h"

#if SINGLE
#define real float
#define BY_PRECISION(for_float, for_double) for_float
#define IF_SINGLE(...) __VA_ARGS__
#else
#define real double
#define BY_PRECISION(for_float, for_double) for_double
#define IF_SINGLE(...)
#endif

// Given a built-in's scalar form for `real`, these define its vector forms and its half forms.
#define ALL_FORMS_1(name)                                           \
    VECTORS_1(real, name, real)                                     \
    IF_SINGLE(BUILTIN half name(half x) { return name((float)x); }) \
    IF_SINGLE(VECTORS_1(half, name, half))
#define ALL_FORMS_2(name)                                                             \
    VECTORS_2(real, name, real, real)                                                 \
    IF_SINGLE(BUILTIN half name(half x, half y) { return name((float)x, (float)y); }) \
    IF_SINGLE(VECTORS_2(half, name, half, half))
#define ALL_FORMS_WITH_INT(name)                                              \
    VECTORS_2(real, name, real, int)                                          \
    IF_SINGLE(BUILTIN half name(half x, int n) { return name((float)x, n); }) \
    IF_SINGLE(VECTORS_2(half, name, half, int))

// The width is part of a conversion's name, so VECTORS_1 cannot define the vector forms.
// These apply the scalar form to each lane of `x`.
#define LANES_2(f) f(x.s0), f(x.s1)
#define LANES_3(f) LANES_2(f), f(x.s2)
#define LANES_4(f) LANES_3(f), f(x.s3)
#define LANES_8(f) LANES_4(f), f(x.s4), f(x.s5), f(x.s6), f(x.s7)
#define LANES_16(f) \
    LANES_8(f), f(x.s8), f(x.s9), f(x.sa), f(x.sb), f(x.sc), f(x.sd), f(x.se), f(x.sf)

// Some built-ins, such as frexp, store a second result of type `Out` through a pointer. Each is
// written once, for a scalar and a private pointer, and STORING_FORMS defines the other widths and
// address spaces. Its M is STORING_1 or STORING_2, by the number of other arguments.
#define STORING_1(Space, N, T, name, Out)          \
    BUILTIN T##N name(T##N x, Space Out##N *out) { \
        Out##N second;                             \
        T##N first = name(x, &second);             \
        *out = second;                             \
        return first;                              \
    }
#define STORING_2(Space, N, T, name, Out)                  \
    BUILTIN T##N name(T##N x, T##N y, Space Out##N *out) { \
        Out##N second;                                     \
        T##N first = name(x, y, &second);                  \
        *out = second;                                     \
        return first;                                      \
    }
#define HALVE_STORING(N, lo, hi, M, T, name, Out)                                 \
    BUILTIN T##N name(M##_PARAMETERS(T##N), private Out##N *out) {                \
        __auto_type low = ((Out##N)0).lo;                                         \
        __auto_type high = ((Out##N)0).hi;                                        \
        T##N first = (T##N)(name(M##_HALF(lo), &low), name(M##_HALF(hi), &high)); \
        *out = (Out##N)(low, high);                                               \
        return first;                                                             \
    }                                                                             \
    OTHER_SPACES(M, N, T, name, Out)
#define STORING_1_PARAMETERS(T) T x
#define STORING_2_PARAMETERS(T) T x, T y
#define STORING_1_HALF(part) x.part
#define STORING_2_HALF(part) x.part, y.part
#define OTHER_SPACES(M, ...) \
    M(global, __VA_ARGS__)   \
    M(local, __VA_ARGS__)    \
    M(generic, __VA_ARGS__)
#define STORING_FORMS(M, T, name, Out) \
    OTHER_SPACES(M, , T, name, Out) FOR_HALVES(HALVE_STORING, M, T, name, Out)
