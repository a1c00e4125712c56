// Fences and barriers.

#include "library.h"

// LLVM wants a fence's order, scope and address space as literals. Images live in global memory.
#define FENCE_IN_SCOPE(order, scope)                                                 \
    if (flags == CLK_LOCAL_MEM_FENCE) __builtin_amdgcn_fence(order, scope, "local"); \
    else if (flags & CLK_LOCAL_MEM_FENCE) __builtin_amdgcn_fence(order, scope);      \
    else __builtin_amdgcn_fence(order, scope, "global");                             \
    break;

#define FENCE(order)                                                   \
    switch (scope) {                                                   \
    case memory_scope_work_item: FENCE_IN_SCOPE(order, "singlethread") \
    case memory_scope_sub_group: FENCE_IN_SCOPE(order, "wavefront")    \
    case memory_scope_work_group: FENCE_IN_SCOPE(order, "workgroup")   \
    case memory_scope_device: FENCE_IN_SCOPE(order, "agent")           \
    default: FENCE_IN_SCOPE(order, "")                                 \
    }                                                                  \
    break;

HELPER void fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
    if (!flags) return;
    switch (order) {
    case memory_order_relaxed: break;
    case memory_order_acquire: FENCE(__ATOMIC_ACQUIRE)
    case memory_order_release: FENCE(__ATOMIC_RELEASE)
    case memory_order_acq_rel: FENCE(__ATOMIC_ACQ_REL)
    default: FENCE(__ATOMIC_SEQ_CST)
    }
}

INLINE_BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order,
                                           memory_scope scope) {
    fence(flags, order, scope);
}

// Programs written for OpenCL 1.x pass data between groups with these, so they reach the whole
// device. The specification asks only for the work-group. On gfx94x and gfx950 they stop there, as
// with AMD's driver, because reaching further writes back and invalidates the L2 cache.
HELPER memory_scope legacy_scope(void) {
    bool has_several_l2_caches = __ochre_isa >= GFX940 && __ochre_isa < GFX10;
    return has_several_l2_caches ? memory_scope_work_group : memory_scope_device;
}

INLINE_BUILTIN void mem_fence(cl_mem_fence_flags flags) {
    fence(flags, memory_order_acq_rel, legacy_scope());
}
INLINE_BUILTIN void read_mem_fence(cl_mem_fence_flags flags) {
    fence(flags, memory_order_acquire, legacy_scope());
}
INLINE_BUILTIN void write_mem_fence(cl_mem_fence_flags flags) {
    fence(flags, memory_order_release, legacy_scope());
}

// A barrier always orders local memory. That costs almost nothing, and many kernels rely on it
// whatever flags they pass.
INLINE_BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    flags |= CLK_LOCAL_MEM_FENCE;
    fence(flags, memory_order_release, scope);
    __builtin_amdgcn_s_barrier();
    fence(flags, memory_order_acquire, scope);
}

INLINE_BUILTIN void work_group_barrier(cl_mem_fence_flags flags) {
    work_group_barrier(flags, memory_scope_work_group);
}
INLINE_BUILTIN void barrier(cl_mem_fence_flags flags) {
    work_group_barrier(flags, memory_scope_work_group);
}

INLINE_BUILTIN void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    fence(flags, memory_order_release, scope);
    __builtin_amdgcn_wave_barrier();
    fence(flags, memory_order_acquire, scope);
}

INLINE_BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) {
    sub_group_barrier(flags, memory_scope_sub_group);
}
