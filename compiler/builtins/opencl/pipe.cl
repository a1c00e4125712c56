// Pipes. Clang turns each built-in into a call of one of these, and adds the size and alignment of
// the packets. interface/src/pipe.rs describes the memory.
//
// No work-item ever waits for another. A side publishes its packets whenever all its reservations
// have been committed, which is so at the latest when its kernel ends.

#include "library.h"

// These count packets since the pipe was made.
typedef struct __attribute__((aligned(64))) {
    atomic_ulong reserved, committed, published;
} Side;

typedef struct __attribute__((aligned(256))) {
    Side writer, reader;
    uint capacity, packet_size;
} Pipe;

// A reserve_id_t holds the number of packets in its high half, and the first slot in its low half.
typedef global void *Reservation;
#define NO_ROOM ULONG_MAX

HELPER ulong load(global atomic_ulong *count, memory_order order) {
    return atomic_load_explicit(count, order, memory_scope_device);
}

HELPER global Side *side_of(global Pipe *p, bool writes) {
    return writes ? &p->writer : &p->reader;
}

// Returns the number of the first packet.
SHARED ulong claim(global Pipe *p, bool writes, ulong count) {
    global atomic_ulong *reserved = &side_of(p, writes)->reserved;
    ulong first = load(reserved, memory_order_relaxed);
    ulong limit = load(&side_of(p, !writes)->published, memory_order_acquire);
    limit += writes ? p->capacity : 0;
    while (first + count <= limit)
        if (atomic_compare_exchange_strong_explicit(reserved, &first, first + count,
                                                    memory_order_relaxed, memory_order_relaxed,
                                                    memory_scope_device))
            return first;
    return NO_ROOM;
}

// The lanes of a wave would keep failing each other's compare-and-swap, so one claims for all.
// Only if they do not all fit does each try alone.
SHARED Reservation reserve(global Pipe *p, bool writes, uint count) {
    ulong first = NO_ROOM;
    if (sub_group_non_uniform_all_equal((ulong)p)) {
        ulong before = sub_group_non_uniform_scan_exclusive_add((ulong)count);
        ulong total = sub_group_non_uniform_reduce_add((ulong)count);
        if (sub_group_elect()) first = claim(p, writes, total);
        first = sub_group_broadcast_first(first);
        if (first != NO_ROOM) first += before;
    }
    if (first == NO_ROOM) first = claim(p, writes, count);
    bool failed = first == NO_ROOM || count == 0;
    return (Reservation)(failed ? NO_ROOM : (ulong)count << 32 | first % p->capacity);
}

HELPER uint count_of(Reservation id) { return (ulong)id == NO_ROOM ? 0 : (ulong)id >> 32; }

INLINE_BUILTIN bool is_valid_reserve_id(reserve_id_t id) {
    return count_of(__builtin_astype(id, Reservation)) != 0;
}

SHARED void commit(global Pipe *p, bool writes, Reservation id) {
    global Side *side = side_of(p, writes);
    ulong count = count_of(id);
    ulong committed = count + atomic_fetch_add_explicit(&side->committed, count,
                                                        memory_order_acq_rel, memory_scope_device);
    if (committed == load(&side->reserved, memory_order_relaxed))
        atomic_fetch_max_explicit(&side->published, committed, memory_order_release,
                                  memory_scope_device);
}

#define COPY_AS(T) \
    for (uint i = 0; i < size / sizeof(T); i++) ((T *)to)[i] = ((const T *)from)[i]

HELPER void copy(void *to, const void *from, uint size, uint alignment) {
    if (alignment >= 16) COPY_AS(uint4);
    else if (alignment >= 4) COPY_AS(uint);
    else COPY_AS(uchar);
}

HELPER int move(global Pipe *p, bool writes, Reservation id, uint index, void *packet, uint size,
                uint alignment) {
    ulong slot = (ulong)(uint)(ulong)id + index;
    if (slot >= p->capacity) slot -= p->capacity;
    if (index >= count_of(id) || slot >= p->capacity || size > p->packet_size) return -1;
    void *stored = (global char *)(p + 1) + slot * size;
    copy(writes ? stored : packet, writes ? packet : stored, size, alignment);
    return 0;
}

#define ENTRY __attribute__((always_inline))

#define DIRECTION(verb, suffix, writes)                                                            \
    ENTRY int __##verb##_pipe_2(global Pipe *p, void *packet, uint size, uint alignment) {         \
        if (size > p->packet_size) return -1;                                                      \
        Reservation id = reserve(p, writes, 1);                                                    \
        if (move(p, writes, id, 0, packet, size, alignment)) return -1;                            \
        commit(p, writes, id);                                                                     \
        return 0;                                                                                  \
    }                                                                                              \
    ENTRY int __##verb##_pipe_4(global Pipe *p, Reservation id, uint index, void *packet,          \
                                uint size, uint alignment) {                                       \
        return move(p, writes, id, index, packet, size, alignment);                                \
    }                                                                                              \
    ENTRY Reservation __reserve_##verb##_pipe(global Pipe *p, uint count, uint size,               \
                                              uint alignment) {                                    \
        return reserve(p, writes, size > p->packet_size ? 0 : count);                              \
    }                                                                                              \
    ENTRY void __commit_##verb##_pipe(global Pipe *p, Reservation id, uint size, uint alignment) { \
        commit(p, writes, id);                                                                     \
    }                                                                                              \
    TOGETHER(work_group, get_local_linear_id(), verb, writes)                                      \
    TOGETHER(sub_group, get_sub_group_local_id(), verb, writes)                                    \
    ENTRY uint __get_pipe_max_packets_##suffix(global Pipe *p, uint size, uint alignment) {        \
        return p->capacity;                                                                        \
    }                                                                                              \
    ENTRY uint __get_pipe_num_packets_##suffix(global Pipe *p, uint size, uint alignment) {        \
        ulong taken = load(&p->reader.reserved, memory_order_acquire);                             \
        return min(load(&p->writer.published, memory_order_relaxed) - taken, (ulong)p->capacity);  \
    }

#define TOGETHER(group, member, verb, writes)                                                  \
    ENTRY Reservation __##group##_reserve_##verb##_pipe(global Pipe *p, uint count, uint size, \
                                                        uint alignment) {                      \
        Reservation id = member == 0 ? __reserve_##verb##_pipe(p, count, size, alignment) : 0; \
        return (Reservation)group##_broadcast((ulong)id, 0u);                                  \
    }                                                                                          \
    ENTRY void __##group##_commit_##verb##_pipe(global Pipe *p, Reservation id, uint size,     \
                                                uint alignment) {                              \
        group##_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device);                            \
        if (member == 0) commit(p, writes, id);                                                \
    }

DIRECTION(read, ro, false)
DIRECTION(write, wo, true)
