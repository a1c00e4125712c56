// The macros that every file of the library uses.
#pragma once

#include <opencl-c.h>

#include "controls.h"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// Marks the definition of a built-in function.
#define BUILTIN __attribute__((overloadable))
// Marks a built-in that shrinks to a few instructions once its arguments are known.
#define INLINE_BUILTIN __attribute__((overloadable, always_inline))
// Marks a function that is private to its file. It is inlined when the library is built.
#define HELPER static inline __attribute__((overloadable, always_inline, unused))
// Marks a private function that is too large to copy into every overload. It stays a single
// function until a program is optimised.
#define SHARED static __attribute__((overloadable, unused))

// Declares an intrinsic by its name in LLVM. Clang's own built-ins need to know the processor, and
// the library is compiled for none in particular.
#define INTRINSIC(name) __asm("llvm." name)

#define unlikely(condition) __builtin_expect(!!(condition), 0)

// Each FOR_ macro applies the macro M to a list of types. M gets the type, and then any further
// arguments.
#define FOR_VECTORS(M, T, ...) \
    M(T##2, ##__VA_ARGS__)     \
    M(T##3, ##__VA_ARGS__)     \
    M(T##4, ##__VA_ARGS__)     \
    M(T##8, ##__VA_ARGS__)     \
    M(T##16, ##__VA_ARGS__)
#define FOR_WIDTHS(T, M, ...) \
    M(T, ##__VA_ARGS__)       \
    FOR_VECTORS(M, T, ##__VA_ARGS__)
#define FOR_INTEGERS(M, ...) \
    M(char, ##__VA_ARGS__)   \
    M(uchar, ##__VA_ARGS__)  \
    M(short, ##__VA_ARGS__)  \
    M(ushort, ##__VA_ARGS__) \
    M(int, ##__VA_ARGS__)    \
    M(uint, ##__VA_ARGS__)   \
    M(long, ##__VA_ARGS__)   \
    M(ulong, ##__VA_ARGS__)
#define FOR_FLOATS(M, ...)  \
    M(half, ##__VA_ARGS__)  \
    M(float, ##__VA_ARGS__) \
    M(double, ##__VA_ARGS__)
#define FOR_SCALARS(M, ...) FOR_INTEGERS(M, ##__VA_ARGS__) FOR_FLOATS(M, ##__VA_ARGS__)

// VECTORS_n defines the vector forms of a built-in that has n arguments. R is the scalar type of
// the result, and A, B and C are those of the arguments. Each width calls the function on the two
// halves of its vectors, and so ends at the scalar form.
#define FOR_HALVES(M, ...)     \
    M(2, s0, s1, __VA_ARGS__)  \
    M(3, s01, s2, __VA_ARGS__) \
    M(4, lo, hi, __VA_ARGS__)  \
    M(8, lo, hi, __VA_ARGS__)  \
    M(16, lo, hi, __VA_ARGS__)
#define HALVE_1(N, lo, hi, R, name, A) \
    BUILTIN R##N name(A##N a) { return (R##N)(name(a.lo), name(a.hi)); }
#define HALVE_2(N, lo, hi, R, name, A, B) \
    BUILTIN R##N name(A##N a, B##N b) { return (R##N)(name(a.lo, b.lo), name(a.hi, b.hi)); }
#define HALVE_3(N, lo, hi, R, name, A, B, C)                           \
    BUILTIN R##N name(A##N a, B##N b, C##N c) {                        \
        return (R##N)(name(a.lo, b.lo, c.lo), name(a.hi, b.hi, c.hi)); \
    }
#define VECTORS_1(R, name, A) FOR_HALVES(HALVE_1, R, name, A)
#define VECTORS_2(R, name, A, B) FOR_HALVES(HALVE_2, R, name, A, B)
#define VECTORS_3(R, name, A, B, C) FOR_HALVES(HALVE_3, R, name, A, B, C)

// The same for a built-in whose second argument is a scalar at every width.
#define HALVE_WITH_SCALAR(N, lo, hi, name, T, S) \
    BUILTIN T##N name(T##N a, S s) { return (T##N)(name(a.lo, s), name(a.hi, s)); }
#define VECTORS_WITH_SCALAR(T, name, S) FOR_HALVES(HALVE_WITH_SCALAR, name, T, S)

// The number of work-items in this work-group.
HELPER uint group_items(void) {
    return (uint)get_local_size(0) * (uint)get_local_size(1) * (uint)get_local_size(2);
}
