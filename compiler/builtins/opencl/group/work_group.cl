// Work-group collectives. Each wave works alone, and the waves then meet in local memory.

#include "operations.h"

local void *__ochre_group_scratch(void);

// `wave` is the start of the names of the sub-group functions that do each wave's part.
#define SCAN(T, operation, wave, kind)                                                          \
    BUILTIN T work_group_##kind##_##operation(T value) {                                        \
        T earlier =                                                                             \
            across_waves(OP_##operation, wave##_reduce_##operation(value), get_sub_group_id()); \
        return combine(OP_##operation, earlier, wave##_##kind##_##operation(value));            \
    }

#define COLLECTIVES(T, operation, wave)                                       \
    BUILTIN T work_group_reduce_##operation(T value) {                        \
        return across_waves(OP_##operation, wave##_reduce_##operation(value), \
                            get_num_sub_groups());                            \
    }                                                                         \
    SCAN(T, operation, wave, scan_inclusive)                                  \
    SCAN(T, operation, wave, scan_exclusive)

// Each function ends with a barrier, so that the next may reuse the scratch memory.
#define FAMILY(T)                                                                                \
    /* Publishes this wave's total, and combines those of the first `count` waves. */            \
    HELPER T across_waves(Operation operation, T total, uint count) {                            \
        local T *totals = __ochre_group_scratch();                                               \
        if (get_sub_group_local_id() == 0) totals[get_sub_group_id()] = total;                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
        T result = T##_identity(operation);                                                      \
        for (uint wave = 0; wave < count; wave++)                                                \
            result = combine(operation, result, totals[wave]);                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
        return result;                                                                           \
    }                                                                                            \
    BUILTIN T work_group_broadcast(T value, size_t x, size_t y, size_t z) {                      \
        local T *slot = __ochre_group_scratch();                                                 \
        if (get_local_id(0) == x && get_local_id(1) == y && get_local_id(2) == z) *slot = value; \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
        value = *slot;                                                                           \
        barrier(CLK_LOCAL_MEM_FENCE);                                                            \
        return value;                                                                            \
    }                                                                                            \
    BUILTIN T work_group_broadcast(T value, size_t x, size_t y) {                                \
        return work_group_broadcast(value, x, y, 0);                                             \
    }                                                                                            \
    BUILTIN T work_group_broadcast(T value, size_t x) {                                          \
        return work_group_broadcast(value, x, 0, 0);                                             \
    }                                                                                            \
    COLLECTIVES(T, add, sub_group)                                                               \
    COLLECTIVES(T, min, sub_group)                                                               \
    COLLECTIVES(T, max, sub_group)
FOR_SCALARS(FAMILY)

// Only SPIR-V has these operations, and the 8-bit and 16-bit integers above.
FOR_SCALARS(COLLECTIVES, mul, sub_group_non_uniform)
FOR_INTEGERS(COLLECTIVES, and, sub_group_non_uniform)
FOR_INTEGERS(COLLECTIVES, or, sub_group_non_uniform)
FOR_INTEGERS(COLLECTIVES, xor, sub_group_non_uniform)

#define LOGICAL_KIND(kind, operation)                                    \
    BUILTIN int work_group_##kind##_logical_##operation(int predicate) { \
        return work_group_##kind##_##operation(predicate ? 1 : 0) & 1;   \
    }
#define LOGICAL(operation)                  \
    LOGICAL_KIND(reduce, operation)         \
    LOGICAL_KIND(scan_inclusive, operation) \
    LOGICAL_KIND(scan_exclusive, operation)
LOGICAL(and)
LOGICAL(or)
LOGICAL(xor)

BUILTIN int work_group_any(int predicate) {
    return across_waves(OP_or, sub_group_any(predicate), get_num_sub_groups());
}
BUILTIN int work_group_all(int predicate) { return !work_group_any(!predicate); }
