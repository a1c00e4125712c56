// The atomics of OpenCL C 2.0 and 3.0, and of cl_ext_float_atomics.
//
// Each operation is written once, for a generic pointer and a variable order and scope. The
// optimiser recovers the address space and drops the cases that a call does not use.

#include "library.h"

// A C11 atomic may act on memory that the host or another GPU shares. Told so, LLVM uses a
// compare-and-swap loop for any operation that the bus may not carry. That matters with stock
// Clang. Ochre's compiler makes its own choice, in shim/conventions.cpp.
#define ANY_MEMORY [[clang::atomic(fine_grained_memory, remote_memory)]]

#define FOR_SPACES(M, ...) \
    M(global, __VA_ARGS__) \
    M(local, __VA_ARGS__)  \
    M(generic, __VA_ARGS__)
#define LIST(...) __VA_ARGS__

// Defines the three overloads of an atomic: with an order and a scope, with only an order, and with
// neither. The expression `call` may use the parameters, `order` and `scope`.
#define FORMS(Result, name, parameters, call)                                    \
    INLINE_BUILTIN Result name##_explicit(LIST parameters, memory_order order,   \
                                          memory_scope scope) {                  \
        return call;                                                             \
    }                                                                            \
    INLINE_BUILTIN Result name##_explicit(LIST parameters, memory_order order) { \
        memory_scope scope = memory_scope_device;                                \
        return call;                                                             \
    }                                                                            \
    INLINE_BUILTIN Result name(LIST parameters) {                                \
        memory_order order = memory_order_seq_cst;                               \
        memory_scope scope = memory_scope_device;                                \
        return call;                                                             \
    }

#define UPDATE_FORMS(Space, operation, T, Operand)                               \
    FORMS(T, atomic_##operation, (volatile Space atomic_##T * p, Operand value), \
          operation((atomic_##T *)p, (T)value, order, scope))

#define UPDATE(T, operation)                                                             \
    SHARED T operation(atomic_##T *p, T value, memory_order order, memory_scope scope) { \
        ANY_MEMORY { return __opencl_atomic_##operation(p, value, order, scope); }       \
    }                                                                                    \
    FOR_SPACES(UPDATE_FORMS, operation, T, T)

#define ACCESS_FORMS(Space, T)                                                                  \
    INLINE_BUILTIN void atomic_init(volatile Space atomic_##T *p, T value) {                    \
        *(Space T *)p = value;                                                                  \
    }                                                                                           \
    FORMS(T, atomic_load, (volatile Space atomic_##T * p), load((atomic_##T *)p, order, scope)) \
    FORMS(void, atomic_store, (volatile Space atomic_##T * p, T value),                         \
          store((atomic_##T *)p, value, order, scope))

#define ACCESS(T)                                                                       \
    SHARED T load(atomic_##T *p, memory_order order, memory_scope scope) {              \
        return __opencl_atomic_load(p, order, scope);                                   \
    }                                                                                   \
    SHARED void store(atomic_##T *p, T value, memory_order order, memory_scope scope) { \
        __opencl_atomic_store(p, value, order, scope);                                  \
    }                                                                                   \
    FOR_SPACES(ACCESS_FORMS, T)                                                         \
    UPDATE(T, exchange)

#define ARITHMETIC(T) \
    ACCESS(T) UPDATE(T, fetch_add) UPDATE(T, fetch_sub) UPDATE(T, fetch_min) UPDATE(T, fetch_max)
#define INTEGER(T) ARITHMETIC(T) UPDATE(T, fetch_and) UPDATE(T, fetch_or) UPDATE(T, fetch_xor)
INTEGER(int)
INTEGER(uint)
INTEGER(long)
INTEGER(ulong)
FOR_FLOATS(ARITHMETIC)

// Clang's table of built-ins, unlike its header, gives the value of a half store an atomic type.
#define STORE_AS_DECLARED(Space, ...)                                              \
    FORMS(void, atomic_store, (volatile Space atomic_half * p, atomic_half value), \
          store((atomic_half *)p, *(half *)&value, order, scope))
FOR_SPACES(STORE_AS_DECLARED)

// Pointer-sized atomics also take an operand of the other signedness.
#define MIXED(operation)                             \
    FOR_SPACES(UPDATE_FORMS, operation, ulong, long) \
    FOR_SPACES(UPDATE_FORMS, operation, long, ulong)
MIXED(fetch_add)
MIXED(fetch_sub)
MIXED(fetch_min)
MIXED(fetch_max)
MIXED(fetch_and)
MIXED(fetch_or)
MIXED(fetch_xor)

// OpenCL forbids a stronger order on failure than on success. So this takes only the order on
// success, and derives the other from it.
#define SWAP(order, on_failure)                                                                 \
    case order:                                                                                 \
        __opencl_atomic_compare_exchange_strong(p, &expected, value, order, on_failure, scope); \
        break;
#define COMPARE_AND_SWAP(Bits)                                                                    \
    SHARED Bits compare_and_swap(atomic_##Bits *p, Bits expected, Bits value, memory_order order, \
                                 memory_scope scope) {                                            \
        ANY_MEMORY {                                                                              \
            switch (order) {                                                                      \
                SWAP(memory_order_relaxed, memory_order_relaxed)                                  \
                SWAP(memory_order_acquire, memory_order_acquire)                                  \
                SWAP(memory_order_release, memory_order_relaxed)                                  \
                SWAP(memory_order_acq_rel, memory_order_acquire)                                  \
                SWAP(memory_order_seq_cst, memory_order_seq_cst)                                  \
            }                                                                                     \
        }                                                                                         \
        return expected;                                                                          \
    }
COMPARE_AND_SWAP(uint)
COMPARE_AND_SWAP(ulong)

// An order that is at least as strong as both. That is the larger one, except that release does not
// include acquire.
HELPER memory_order stronger_order(memory_order success, memory_order failure) {
    return success == memory_order_release && failure == memory_order_acquire
               ? memory_order_acq_rel
               : (success > failure ? success : failure);
}

#define COMPARE_FORMS(name, T, Space, Expected)                                                \
    INLINE_BUILTIN bool name##_explicit(volatile Space atomic_##T *p, Expected T *expected,    \
                                        T value, memory_order success, memory_order failure,   \
                                        memory_scope scope) {                                  \
        return compare_exchange((atomic_##T *)p, expected, value, success, failure, scope);    \
    }                                                                                          \
    INLINE_BUILTIN bool name##_explicit(volatile Space atomic_##T *p, Expected T *expected,    \
                                        T value, memory_order success, memory_order failure) { \
        return compare_exchange((atomic_##T *)p, expected, value, success, failure,            \
                                memory_scope_device);                                          \
    }                                                                                          \
    INLINE_BUILTIN bool name(volatile Space atomic_##T *p, Expected T *expected, T value) {    \
        return compare_exchange((atomic_##T *)p, expected, value, memory_order_seq_cst,        \
                                memory_order_seq_cst, memory_scope_device);                    \
    }

#define COMPARE_IN_SPACES(name, T)           \
    COMPARE_FORMS(name, T, generic, generic) \
    COMPARE_FORMS(name, T, global, global)   \
    COMPARE_FORMS(name, T, global, local)    \
    COMPARE_FORMS(name, T, global, private)  \
    COMPARE_FORMS(name, T, local, global)    \
    COMPARE_FORMS(name, T, local, local)     \
    COMPARE_FORMS(name, T, local, private)

// Bits are compared, not values: a NaN equals itself, and the two zeros differ.
#define COMPARE(T, Bits)                                                                    \
    SHARED bool compare_exchange(atomic_##T *p, T *expected, T value, memory_order success, \
                                 memory_order failure, memory_scope scope) {                \
        Bits wanted = as_##Bits(*expected);                                                 \
        Bits found = compare_and_swap((atomic_##Bits *)p, wanted, as_##Bits(value),         \
                                      stronger_order(success, failure), scope);             \
        if (found != wanted) *expected = as_##T(found);                                     \
        return found == wanted;                                                             \
    }                                                                                       \
    COMPARE_IN_SPACES(atomic_compare_exchange_strong, T)                                    \
    COMPARE_IN_SPACES(atomic_compare_exchange_weak, T)
COMPARE(int, uint)
COMPARE(uint, uint)
COMPARE(float, uint)
COMPARE(long, ulong)
COMPARE(ulong, ulong)
COMPARE(double, ulong)

#define FLAG_FORMS(Space, ...)                                              \
    FORMS(bool, atomic_flag_test_and_set, (volatile Space atomic_flag * p), \
          exchange((atomic_int *)p, 1, order, scope))                       \
    FORMS(void, atomic_flag_clear, (volatile Space atomic_flag * p),        \
          store((atomic_int *)p, 0, order, scope))
FOR_SPACES(FLAG_FORMS)
