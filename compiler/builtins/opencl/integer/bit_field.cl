// cl_khr_extended_bit_ops.

#include "library.h"

#define HALVE_EXTRACT(N, lo, hi, R, name, T)                                       \
    BUILTIN R##N name(T##N base, uint offset, uint count) {                        \
        return (R##N)(name(base.lo, offset, count), name(base.hi, offset, count)); \
    }

#define HALVE_INSERT(N, lo, hi, T)                                                  \
    BUILTIN T##N bitfield_insert(T##N base, T##N insert, uint offset, uint count) { \
        return (T##N)(bitfield_insert(base.lo, insert.lo, offset, count),           \
                      bitfield_insert(base.hi, insert.hi, offset, count));          \
    }

// The work is done in `Word`, a signed type of at least 32 bits. A count may be zero, or the whole
// width.
#define EXTRACT(R, name, T, Word, Shifted)                                                         \
    INLINE_BUILTIN R name(T base, uint offset, uint count) {                                       \
        uint bits = 8 * sizeof(Word);                                                              \
        return count == 0 ? 0                                                                      \
                          : (Shifted)((u##Word)base << (bits - offset - count)) >> (bits - count); \
    }                                                                                              \
    FOR_HALVES(HALVE_EXTRACT, R, name, T)

#define OPERATIONS(T, Signed, Word)                                                           \
    EXTRACT(Signed, bitfield_extract_signed, T, Word, Word)                                   \
    EXTRACT(u##Signed, bitfield_extract_unsigned, T, Word, u##Word)                           \
    INLINE_BUILTIN T bitfield_insert(T base, T insert, uint offset, uint count) {             \
        u##Word mask = count == 0 ? 0 : ~(u##Word)0 >> (8 * sizeof(Word) - count) << offset;  \
        return (base & ~mask) | ((u##Word)insert << offset & mask);                           \
    }                                                                                         \
    FOR_HALVES(HALVE_INSERT, T)                                                               \
    INLINE_BUILTIN T bit_reverse(T value) { return __builtin_elementwise_bitreverse(value); } \
    VECTORS_1(T, bit_reverse, T)

#define BOTH_SIGNS(Signed, Word) \
    OPERATIONS(Signed, Signed, Word) OPERATIONS(u##Signed, Signed, Word)
BOTH_SIGNS(char, int)
BOTH_SIGNS(short, int)
BOTH_SIGNS(int, int)
BOTH_SIGNS(long, long)
