// Work-item functions, on the implicit arguments of code object v5.
//
// LLVM recognises these loads by their offsets, and replaces them when a kernel requires a group
// size.

#include "library.h"

typedef struct {
    // The number of full groups.
    uint group_count[3];
    ushort group_size[3];
    // The size of the partial group that follows the full ones, or 0.
    ushort remainder[3];
    ulong reserved[2];
    ulong global_offset[3];
    ushort dimensions;
} HiddenArguments;

HELPER constant HiddenArguments *hidden(void) {
    return (constant HiddenArguments *)__builtin_amdgcn_implicitarg_ptr();
}

// Defines get_NAME(dimension). The runtime describes an unused dimension as one group of one item,
// so only a dimension past the third needs a value of its own.
#define BY_DIMENSION(name, past_third)                 \
    INLINE_BUILTIN size_t get_##name(uint dimension) { \
        return dimension == 0   ? name(0)              \
               : dimension == 1 ? name(1)              \
               : dimension == 2 ? name(2)              \
                                : past_third;          \
    }

HELPER uint local_id(uint d) {
    return d == 0   ? __builtin_amdgcn_workitem_id_x()
           : d == 1 ? __builtin_amdgcn_workitem_id_y()
                    : __builtin_amdgcn_workitem_id_z();
}

HELPER uint group_id(uint d) {
    return d == 0   ? __builtin_amdgcn_workgroup_id_x()
           : d == 1 ? __builtin_amdgcn_workgroup_id_y()
                    : __builtin_amdgcn_workgroup_id_z();
}

HELPER uint enqueued_local_size(uint d) { return hidden()->group_size[d]; }
HELPER uint partial_size(uint d) { return __ochre_uniform_groups ? 0 : hidden()->remainder[d]; }
HELPER ulong global_offset(uint d) { return hidden()->global_offset[d]; }

HELPER uint local_size(uint d) {
    uint full = enqueued_local_size(d), partial = partial_size(d);
    return __ochre_uniform_groups || group_id(d) < hidden()->group_count[d] ? full : partial;
}

// A grid has fewer than 2^32 items in each dimension, so 32 bits hold these.
HELPER uint num_groups(uint d) { return hidden()->group_count[d] + (partial_size(d) != 0); }
HELPER uint global_size(uint d) {
    // One load from the packet is less work than adding the partial group.
    uint in_packet = d == 0   ? __builtin_amdgcn_grid_size_x()
                     : d == 1 ? __builtin_amdgcn_grid_size_y()
                              : __builtin_amdgcn_grid_size_z();
    return __ochre_uniform_groups ? hidden()->group_count[d] * enqueued_local_size(d) : in_packet;
}
HELPER uint position(uint d) { return group_id(d) * enqueued_local_size(d) + local_id(d); }

HELPER ulong global_id(uint d) { return global_offset(d) + position(d); }

BY_DIMENSION(local_id, 0)
BY_DIMENSION(group_id, 0)
BY_DIMENSION(global_id, 0)
BY_DIMENSION(global_offset, 0)
BY_DIMENSION(enqueued_local_size, 1)
BY_DIMENSION(local_size, 1)
BY_DIMENSION(global_size, 1)
BY_DIMENSION(num_groups, 1)

INLINE_BUILTIN uint get_work_dim(void) { return hidden()->dimensions; }

INLINE_BUILTIN size_t get_global_linear_id(void) {
    return ((ulong)position(2) * global_size(1) + position(1)) * global_size(0) + position(0);
}

INLINE_BUILTIN size_t get_local_linear_id(void) {
    return (local_id(2) * local_size(1) + local_id(1)) * local_size(0) + local_id(0);
}
