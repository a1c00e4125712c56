// Device-side enqueue. A kernel only records commands, and the host launches them once it has
// ended. interface/src/family.rs describes the memory, and shim/blocks.cpp makes the calls.

#include "library.h"

enum { MOST_QUEUES = 16, MOST_EVENTS = 4096, LARGEST_LITERAL = 65536, LOCAL_MEMORY = 65536 };
#define MARKER UINT_MAX

typedef struct {
    atomic_ulong used, first_refused;
    ulong room;
    global char *records;
} Queue;

typedef struct {
    atomic_uint references;
    atomic_int status;
    global ulong *capture;
    ulong durations[2];
} Event;

typedef struct {
    ulong default_queue, queue_count;
    atomic_ulong next_event;
    Queue queues[MOST_QUEUES];
    Event events[MOST_EVENTS];
} Family;

typedef struct {
    uint size, block, owner, event;
    uint awaited_count, local_count, literal_size, dimensions;
    ulong offset[3];
    uint global_size[3], local_size[3];
} Record;

#define RELAXED memory_order_relaxed, memory_scope_device

// interface/src/hidden.rs has these offsets. The compiler looks for calls of this function.
global Family *__ochre_family(void) {
    return *(global Family *constant *)(__builtin_amdgcn_implicitarg_ptr() + 104);
}
HELPER uint owner(void) { return *(constant uint *)(__builtin_amdgcn_implicitarg_ptr() + 112); }

// Queues and events are numbered from 1.
HELPER ulong number_of(clk_event_t event) { return __builtin_astype(event, ulong); }

// Null unless the event is alive.
HELPER global Event *find(clk_event_t handle) {
    ulong index = number_of(handle) - 1;
    if (index >= MOST_EVENTS) return NULL;
    global Event *event = &__ochre_family()->events[index];
    return atomic_load_explicit(&event->references, RELAXED) ? event : NULL;
}

SHARED clk_event_t new_event(int status, uint references) {
    global Family *family = __ochre_family();
    uint start = atomic_fetch_add_explicit(&family->next_event, 1ul, RELAXED);
    for (uint step = 0; step < MOST_EVENTS; step++) {
        ulong index = (start + step) % MOST_EVENTS;
        global Event *event = &family->events[index];
        uint unused = 0;
        if (atomic_compare_exchange_strong_explicit(&event->references, &unused, references,
                                                    memory_order_acquire, RELAXED)) {
            atomic_store_explicit(&event->status, status, RELAXED);
            event->capture = NULL;
            return __builtin_astype(index + 1, clk_event_t);
        }
    }
    return CLK_NULL_EVENT;
}

BUILTIN clk_event_t create_user_event(void) { return new_event(CL_SUBMITTED, 1); }
BUILTIN bool is_valid_event(clk_event_t handle) { return find(handle); }

BUILTIN void retain_event(clk_event_t handle) {
    global Event *event = find(handle);
    if (event) atomic_fetch_add_explicit(&event->references, 1, RELAXED);
}

BUILTIN void release_event(clk_event_t handle) {
    global Event *event = find(handle);
    if (event)
        atomic_fetch_sub_explicit(&event->references, 1, memory_order_release, memory_scope_device);
}

// A command's event is CL_QUEUED until it ends, so this cannot change one.
BUILTIN void set_user_event_status(clk_event_t handle, int status) {
    global Event *event = find(handle);
    int unset = CL_SUBMITTED;
    if (event && status <= CL_COMPLETE)
        atomic_compare_exchange_strong_explicit(&event->status, &unset, status,
                                                memory_order_relaxed, RELAXED);
}

BUILTIN void capture_event_profiling_info(clk_event_t handle, clk_profiling_info name,
                                          global void *value) {
    global Event *event = find(handle);
    if (!event || !value) return;
    if (atomic_load_explicit(&event->status, RELAXED) > CL_COMPLETE) event->capture = value;
    else vstore2(vload2(0, event->durations), 0, (global ulong *)value);
}

BUILTIN queue_t get_default_queue(void) {
    return __builtin_astype(__ochre_family()->default_queue, queue_t);
}

// Only a program that was built with -g is told the cause.
HELPER int failure(int cause) { return __ochre_debug ? cause : CLK_ENQUEUE_FAILURE; }

// Gives the command its place in the queue and its event. `size` counts all but the awaited events.
SHARED int add(ulong queue_number, Record command, uint awaited_count, const clk_event_t *awaited,
               clk_event_t *event_ret, global uint **rest) {
    global Family *family = __ochre_family();
    if (queue_number - 1 >= family->queue_count) return failure(CLK_INVALID_QUEUE);
    if (!awaited != !awaited_count) return failure(CLK_INVALID_EVENT_WAIT_LIST);
    for (uint i = 0; i < awaited_count; i++)
        if (!find(awaited[i])) return failure(CLK_INVALID_EVENT_WAIT_LIST);
    // The command holds a reference to its own event, and to each that it waits for.
    clk_event_t event = event_ret ? new_event(CL_QUEUED, 2) : CLK_NULL_EVENT;
    if (event_ret && !find(event)) return failure(CLK_EVENT_ALLOCATION_FAILURE);

    global Queue *queue = &family->queues[queue_number - 1];
    ulong size = (command.size + 4ul * awaited_count + 7) & ~7ul;
    ulong start = atomic_fetch_add_explicit(&queue->used, size, RELAXED);
    if (start + size > queue->room) {
        atomic_fetch_min_explicit(&queue->first_refused, start, RELAXED);
        release_event(event), release_event(event);
        return failure(CLK_DEVICE_QUEUE_FULL);
    }
    command.size = size, command.owner = owner(), command.awaited_count = awaited_count;
    command.event = event_ret ? number_of(event) : 0;
    global Record *record = (global Record *)(queue->records + start);
    *record = command;
    *rest = (global uint *)(record + 1);
    for (uint i = 0; i < awaited_count; i++) {
        retain_event(awaited[i]);
        *(*rest)++ = number_of(awaited[i]);
    }
    if (event_ret) *event_ret = event;
    return CLK_SUCCESS;
}

BUILTIN int enqueue_marker(queue_t queue, uint count, const clk_event_t *awaited,
                           clk_event_t *event_ret) {
    if (!awaited) return failure(CLK_INVALID_EVENT_WAIT_LIST);
    Record marker = {.size = sizeof(Record), .block = MARKER};
    global uint *rest;
    return add(__builtin_astype(queue, ulong), marker, count, awaited, event_ret, &rest);
}

// Fills in the command's range, and chooses a local size if there is none.
SHARED bool read_range(const ndrange_t *range, uint largest_group, Record *command) {
    uint dimensions = command->dimensions = range->workDimension;
    bool is_valid = dimensions - 1 < 3, chooses = range->localWorkSize[0] == 0;
    uint room = chooses ? min(largest_group, 256u) : largest_group;
#pragma unroll
    for (uint axis = 0; axis < 3; axis++) {
        bool is_used = axis < dimensions;
        ulong offset = is_used ? range->globalWorkOffset[axis] : 0;
        ulong size = is_used ? range->globalWorkSize[axis] : 1;
        ulong group = is_used ? range->localWorkSize[axis] : 1;
        if (chooses) {
            group = clamp(size, 1ul, (ulong)room);
            while (__ochre_uniform_groups && (uint)size % (uint)group) group--;
        }
        is_valid = is_valid && size <= UINT_MAX && offset + size >= offset && group - 1 < room &&
                   !(__ochre_uniform_groups && (uint)size % (uint)group);
        if (!is_valid) return false;
        room /= (uint)group;
        command->offset[axis] = offset;
        command->global_size[axis] = size, command->local_size[axis] = group;
    }
    return true;
}

// Every flag allows a child to start after its parent has ended, so none is passed.
int __ochre_enqueue(global void *queue, const ndrange_t *range, uint awaited_count,
                    const clk_event_t *awaited, clk_event_t *event_ret, uint block,
                    uint largest_group, const char *literal, uint literal_size, uint local_count,
                    const size_t *local_sizes) {
    Record command = {.size = sizeof(Record) + 4 * local_count + literal_size,
                      .block = block,
                      .local_count = local_count,
                      .literal_size = literal_size};
    if (!read_range(range, largest_group, &command)) return failure(CLK_INVALID_NDRANGE);
    ulong local_bytes = 0;
    for (uint i = 0; i < local_count; i++) {
        if (local_sizes[i] == 0) return failure(CLK_INVALID_ARG_SIZE);
        local_bytes = add_sat((local_bytes + 127) & ~127ul, local_sizes[i]);
        if (local_bytes > LOCAL_MEMORY) return failure(CLK_OUT_OF_RESOURCES);
    }
    if (literal_size > LARGEST_LITERAL) return failure(CLK_OUT_OF_RESOURCES);
    global uint *rest;
    int status = add((ulong)queue, command, awaited_count, awaited, event_ret, &rest);
    if (status != CLK_SUCCESS) return status;
    for (uint i = 0; i < local_count; i++) *rest++ = local_sizes[i];
    __builtin_memcpy(rest, literal, literal_size);
    return CLK_SUCCESS;
}

uint __ochre_count_sub_groups(const ndrange_t *range, uint largest_group, uint wave_size) {
    Record command;
    if (!read_range(range, largest_group, &command)) return 0;
    uint items = command.local_size[0] * command.local_size[1] * command.local_size[2];
    return (items + wave_size - 1) / wave_size;
}

HELPER ndrange_t make_range(uint dimensions, const private size_t *offset,
                            const private size_t *size, const private size_t *group) {
    ndrange_t range = {dimensions};
    for (uint axis = 0; axis < dimensions; axis++) {
        range.globalWorkOffset[axis] = offset ? offset[axis] : 0;
        range.globalWorkSize[axis] = size[axis];
        range.localWorkSize[axis] = group ? group[axis] : 0;
    }
    return range;
}

#define RANGES(N, Sizes, address)                                                    \
    INLINE_BUILTIN ndrange_t ndrange_##N##D(Sizes size) {                            \
        return make_range(N, 0, address size, 0);                                    \
    }                                                                                \
    INLINE_BUILTIN ndrange_t ndrange_##N##D(Sizes size, Sizes group) {               \
        return make_range(N, 0, address size, address group);                        \
    }                                                                                \
    INLINE_BUILTIN ndrange_t ndrange_##N##D(Sizes offset, Sizes size, Sizes group) { \
        return make_range(N, address offset, address size, address group);           \
    }
RANGES(1, size_t, &)
RANGES(2, const private size_t *, )
RANGES(3, const private size_t *, )
