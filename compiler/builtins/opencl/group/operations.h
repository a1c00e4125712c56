// The operations that reductions and scans apply, and their identities. Each built-in passes a
// constant operation, so the optimiser keeps only that case.
#pragma once

#include "library.h"

typedef enum { OP_add, OP_mul, OP_min, OP_max, OP_and, OP_or, OP_xor } Operation;

// The arithmetic is unsigned, because signed overflow would be undefined.
#define INTEGER_OPERATIONS(T, lowest, highest)                                                     \
    HELPER T combine(Operation operation, T a, T b) {                                              \
        switch (operation) {                                                                       \
        case OP_add: return (ulong)a + (ulong)b;                                                   \
        case OP_mul: return (ulong)a * (ulong)b;                                                   \
        case OP_min: return __builtin_elementwise_min(a, b);                                       \
        case OP_max: return __builtin_elementwise_max(a, b);                                       \
        case OP_and: return a & b;                                                                 \
        case OP_or: return a | b;                                                                  \
        case OP_xor: return a ^ b;                                                                 \
        }                                                                                          \
    }                                                                                              \
    HELPER T T##_identity(Operation operation) {                                                   \
        if (operation == OP_and) return -1;                                                        \
        return operation == OP_min ? highest : operation == OP_max ? lowest : operation == OP_mul; \
    }
INTEGER_OPERATIONS(char, CHAR_MIN, CHAR_MAX)
INTEGER_OPERATIONS(uchar, 0, UCHAR_MAX)
INTEGER_OPERATIONS(short, SHRT_MIN, SHRT_MAX)
INTEGER_OPERATIONS(ushort, 0, USHRT_MAX)
INTEGER_OPERATIONS(int, INT_MIN, INT_MAX)
INTEGER_OPERATIONS(uint, 0, UINT_MAX)
INTEGER_OPERATIONS(long, LONG_MIN, LONG_MAX)
INTEGER_OPERATIONS(ulong, 0, ULONG_MAX)

#define FLOAT_OPERATIONS(T)                                       \
    HELPER T combine(Operation operation, T a, T b) {             \
        if (operation == OP_min || operation == OP_max)           \
            return operation == OP_min ? fmin(a, b) : fmax(a, b); \
        return operation == OP_add ? a + b : a * b;               \
    }                                                             \
    HELPER T T##_identity(Operation operation) {                  \
        return operation == OP_min   ? INFINITY                   \
               : operation == OP_max ? -INFINITY                  \
                                     : operation == OP_mul;       \
    }
FOR_FLOATS(FLOAT_OPERATIONS)
