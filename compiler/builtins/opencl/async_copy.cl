// Asynchronous copies. They are in fact synchronous: each work-item copies its share of the
// elements at once, so waiting needs only a barrier.

#include "library.h"

// One side is local memory, so the count fits in 32 bits. A vector of three is copied whole, as a
// vector of four.
#define COPY(T, To, From, to_index, from_index)                                                \
    BUILTIN event_t async_work_group_strided_copy(To T *to, const From T *from, size_t count,  \
                                                  size_t stride, event_t event) {              \
        for (uint i = get_local_linear_id(), step = group_items(); i < (uint)count; i += step) \
            __builtin_memcpy(&to[to_index], &from[from_index], sizeof(T));                     \
        return event;                                                                          \
    }                                                                                          \
    BUILTIN event_t async_work_group_copy(To T *to, const From T *from, size_t count,          \
                                          event_t event) {                                     \
        return async_work_group_strided_copy(to, from, count, 1, event);                       \
    }

#define COPIES(T) COPY(T, local, global, i, i *stride) COPY(T, global, local, i *stride, i)
FOR_SCALARS(FOR_WIDTHS, COPIES)

#define WAIT(Space)                                                           \
    INLINE_BUILTIN void wait_group_events(int count, Space event_t *events) { \
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);                  \
    }
WAIT(private)
WAIT(generic)
