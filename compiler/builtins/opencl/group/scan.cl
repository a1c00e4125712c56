// Reductions and scans over a sub-group, its active lanes, or clusters of them.

#include "operations.h"
#include "wave.h"

typedef enum { KIND_reduce, KIND_scan_inclusive, KIND_scan_exclusive } Kind;

#define ALGORITHMS(T)                                                                            \
    /* Combines the active lanes in [first, end). This is slow, but works for any lanes. */      \
    HELPER T combine_lane_by_lane(Operation operation, T value, uint first, uint end) {          \
        T result = T##_identity(operation);                                                      \
        FOR_EACH_LANE(lane, active_lanes()) {                                                    \
            T combined = combine(operation, result, read_lane(value, lane));                     \
            result = (uint)lane - first < end - first ? combined : result;                       \
        }                                                                                        \
        return result;                                                                           \
    }                                                                                            \
                                                                                                 \
    /* Scans each row of 16 lanes, then carries between rows. The active lanes must be */        \
    /* the lowest ones, with no gaps. */                                                         \
    HELPER T scan_by_rows(Kind kind, Operation operation, T value) {                             \
        T identity = T##_identity(operation);                                                    \
        uint lane = this_lane(), row = lane / 16;                                                \
        value = combine(operation, shifted(value, identity, ROW_SHIFT_1), value);                \
        value = combine(operation, shifted(value, identity, ROW_SHIFT_2), value);                \
        value = combine(operation, shifted(value, identity, ROW_SHIFT_4), value);                \
        value = combine(operation, shifted(value, identity, ROW_SHIFT_8), value);                \
        if (__ochre_isa < GFX10) {                                                               \
            value = combine(operation, shifted(value, identity, FROM_ROW_BELOW), value);         \
            value = combine(operation, shifted(value, identity, FROM_HALF_BELOW), value);        \
            if (kind == KIND_reduce) return read_lane(value, last_active_lane());                \
            return kind == KIND_scan_exclusive ? shifted(value, identity, WAVE_SHIFT_1) : value; \
        }                                                                                        \
        T carry = read_lane(value, 15);                                                          \
        if (__ochre_wave_size == 64) {                                                           \
            T two_rows = combine(operation, carry, read_lane(value, 31));                        \
            T three_rows = combine(operation, two_rows, read_lane(value, 47));                   \
            carry = row == 3 ? three_rows : row == 2 ? two_rows : carry;                         \
        }                                                                                        \
        if (kind == KIND_scan_exclusive) value = shifted(value, identity, ROW_SHIFT_1);          \
        value = combine(operation, (T)(row ? carry : identity), value);                          \
        return kind == KIND_reduce ? read_lane(value, last_active_lane()) : value;               \
    }                                                                                            \
                                                                                                 \
    SHARED T scan(Kind kind, Operation operation, T value, bool whole_sub_group) {               \
        ulong active = active_lanes();                                                           \
        if (__ochre_isa >= GFX8 && (whole_sub_group || !(active & (active + 1))))                \
            return scan_by_rows(kind, operation, value);                                         \
        return combine_lane_by_lane(                                                             \
            operation, value, 0,                                                                 \
            kind == KIND_reduce ? 64 : this_lane() + (kind == KIND_scan_inclusive));             \
    }                                                                                            \
                                                                                                 \
    SHARED T reduce_clusters(Operation operation, T value, uint size) {                          \
        uint lane = this_lane();                                                                 \
        size = min(size, (uint)__ochre_wave_size);                                               \
        if (__ochre_isa < GFX8 || popcount(active_lanes()) < __ochre_wave_size)                  \
            return combine_lane_by_lane(operation, value, lane & -size, (lane & -size) + size);  \
        for (uint distance = 1; distance < size; distance *= 2)                                  \
            value = combine(operation, value, permute(value, lane ^ distance));                  \
        return value;                                                                            \
    }
FOR_SCALARS(ALGORITHMS)

#define FOR_KINDS(M, ...)          \
    M(reduce, __VA_ARGS__)         \
    M(scan_inclusive, __VA_ARGS__) \
    M(scan_exclusive, __VA_ARGS__)

#define UNIFORM(kind, T, operation)                            \
    INLINE_BUILTIN T sub_group_##kind##_##operation(T value) { \
        return scan(KIND_##kind, OP_##operation, value, true); \
    }
#define NON_UNIFORM(kind, T, operation)                                    \
    INLINE_BUILTIN T sub_group_non_uniform_##kind##_##operation(T value) { \
        return scan(KIND_##kind, OP_##operation, value, false);            \
    }

#define ANY_LANES(T, operation)                                                   \
    FOR_KINDS(NON_UNIFORM, T, operation)                                          \
    INLINE_BUILTIN T sub_group_clustered_reduce_##operation(T value, uint size) { \
        return reduce_clusters(OP_##operation, value, size);                      \
    }
#define ALL_FORMS(T, operation) FOR_KINDS(UNIFORM, T, operation) ANY_LANES(T, operation)

FOR_SCALARS(ALL_FORMS, add)
FOR_SCALARS(ALL_FORMS, min)
FOR_SCALARS(ALL_FORMS, max)
FOR_SCALARS(ANY_LANES, mul)
FOR_INTEGERS(ANY_LANES, and)
FOR_INTEGERS(ANY_LANES, or)
FOR_INTEGERS(ANY_LANES, xor)

// Logical operations need only a ballot, masked by the lanes that take part.
HELPER int logical_and(int predicate, ulong lanes) { return !(ballot(!predicate) & lanes); }
HELPER int logical_or(int predicate, ulong lanes) { return (ballot(predicate) & lanes) != 0; }
HELPER int logical_xor(int predicate, ulong lanes) {
    return popcount(ballot(predicate) & lanes) & 1;
}

HELPER ulong lanes_of(Kind kind) {
    return kind == KIND_reduce ? ~0UL
                               : ((kind == KIND_scan_inclusive ? 2UL : 1UL) << this_lane()) - 1;
}
HELPER ulong cluster(uint size) {
    return size >= 64 ? ~0UL : ((1UL << size) - 1) << (this_lane() & -size);
}

#define LOGICAL_KIND(kind, name)                                              \
    INLINE_BUILTIN int sub_group_non_uniform_##kind##_##name(int predicate) { \
        return name(predicate, lanes_of(KIND_##kind));                        \
    }
#define LOGICAL(name)                                                                \
    FOR_KINDS(LOGICAL_KIND, name)                                                    \
    INLINE_BUILTIN int sub_group_clustered_reduce_##name(int predicate, uint size) { \
        return name(predicate, cluster(size));                                       \
    }
LOGICAL(logical_and)
LOGICAL(logical_or)
LOGICAL(logical_xor)
