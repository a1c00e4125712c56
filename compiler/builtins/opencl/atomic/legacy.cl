// The atomics of OpenCL 1.x: relaxed, and atomic across the device.
//
// Each is one machine instruction. shim/conventions.cpp adds another way for memory across the bus.

#include "library.h"

#define SCOPE_global memory_scope_device
#define SCOPE_local memory_scope_work_group
#define SCOPE_generic memory_scope_device

#define UPDATE(name, operation, T, Space)                                                      \
    INLINE_BUILTIN T name(volatile Space T *p, T value) {                                      \
        return __opencl_atomic_##operation((Space atomic_##T *)p, value, memory_order_relaxed, \
                                           SCOPE_##Space);                                     \
    }

#define FAMILY(prefix, T, Space)                                                            \
    UPDATE(prefix##_add, fetch_add, T, Space)                                               \
    UPDATE(prefix##_sub, fetch_sub, T, Space)                                               \
    UPDATE(prefix##_min, fetch_min, T, Space)                                               \
    UPDATE(prefix##_max, fetch_max, T, Space)                                               \
    UPDATE(prefix##_and, fetch_and, T, Space)                                               \
    UPDATE(prefix##_or, fetch_or, T, Space)                                                 \
    UPDATE(prefix##_xor, fetch_xor, T, Space)                                               \
    UPDATE(prefix##_xchg, exchange, T, Space)                                               \
    INLINE_BUILTIN T prefix##_inc(volatile Space T *p) { return prefix##_add(p, (T)1); }    \
    INLINE_BUILTIN T prefix##_dec(volatile Space T *p) { return prefix##_sub(p, (T)1); }    \
    INLINE_BUILTIN T prefix##_cmpxchg(volatile Space T *p, T expected, T value) {           \
        __opencl_atomic_compare_exchange_strong((Space atomic_##T *)p, &expected, value,    \
                                                memory_order_relaxed, memory_order_relaxed, \
                                                SCOPE_##Space);                             \
        return expected;                                                                    \
    }

#define IN_SPACE(Space)         \
    FAMILY(atomic, int, Space)  \
    FAMILY(atomic, uint, Space) \
    FAMILY(atom, int, Space)    \
    FAMILY(atom, uint, Space)   \
    FAMILY(atom, long, Space)   \
    FAMILY(atom, ulong, Space)  \
    UPDATE(atomic_xchg, exchange, float, Space)

IN_SPACE(global)
IN_SPACE(local)
IN_SPACE(generic)
