// The functions that tell which address space a generic pointer points into.

#include "library.h"

bool is_local(const void *) INTRINSIC("amdgcn.is.shared");
bool is_private(const void *) INTRINSIC("amdgcn.is.private");

// Clang turns to_global, to_local and to_private into calls of these.
global void *__to_global(void *pointer) {
    return is_local(pointer) || is_private(pointer) ? (global void *)NULL : (global void *)pointer;
}
local void *__to_local(void *pointer) {
    return is_local(pointer) ? (local void *)pointer : (local void *)NULL;
}
private void *__to_private(void *pointer) {
    return is_private(pointer) ? (private void *)pointer : (private void *)NULL;
}

INLINE_BUILTIN cl_mem_fence_flags get_fence(const void *pointer) {
    return is_local(pointer) ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;
}
INLINE_BUILTIN cl_mem_fence_flags get_fence(void *pointer) {
    return get_fence((const void *)pointer);
}
