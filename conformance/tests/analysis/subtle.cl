// Mistakes that are easy to miss. They are marked as in examples/mistakes.cl.

#define ID get_global_id(0)
#define ME get_local_id(0)
#define ATOMIC(p) ((global atomic_int *)(p))

constant int primes[3] = {2, 3, 5};

__attribute__((noinline)) void set(int *array, int index) {
    array[index] = 1; // out-of-bounds pair
}

kernel void constant_index_in_callee(global int *out) {
    int pair[2] = {0, 0};
    set(pair, 2);
    out[ID] = pair[0];
}

kernel void last_byte_of_vector(global uchar *bytes) {
    if (ID == 0) vstore4((uchar4)1, 0, bytes + 2045); // out-of-bounds bytes
}

kernel void far_outside(global int *out) {
    out[ID + (1UL << 40)] = 1; // out-of-bounds out
}

kernel void walking_pointer(global int *out, global int *other) {
    global int *p = ID == 0 ? out : other;
    for (int i = 0; ID == 0 && i <= 512; i++) *p++ = i; // out-of-bounds out
}

kernel void constant_table(global int *out) {
    out[ID] = primes[ID % 4]; // out-of-bounds primes
}

typedef struct { int words[64]; } Large;

kernel void structure_copy(global Large *out, global const Large *in) {
    if (ID == 0) out[0] = in[8]; // out-of-bounds in
}

kernel void long_copy(global const int *in, local int *scratch) {
    event_t copy = async_work_group_copy(scratch, in, 129, 0); // out-of-bounds scratch
    wait_group_events(1, &copy);
}

kernel void null_pointer(global int *out) {
    global int *p = ID < 511 ? out : NULL;
    p[ID] = 1; // out-of-bounds
}

kernel void loaded_pointer(global ulong *links) {
    ((global int *)links[0])[ID + 1] = 1; // out-of-bounds
}

kernel void loaded_freed_pointer(global ulong *links) {
    ((global int *)links[1])[ID] = 1; // use-after-free
}

kernel void atomic_on_read_only(global int *table) {
    atomic_inc(table); // read-only table
}

kernel void aliased_arguments(global int *out, global const int *twin) {
    out[ID] = twin[ID ^ 128] + 1; // race
}

kernel void second_barrier_missing(global int *out, local int *scratch) {
    for (int round = 0; round < 2; round++) {
        scratch[ME] = round; // race scratch
        barrier(CLK_LOCAL_MEM_FENCE);
        out[ID] += scratch[127 - ME]; // race scratch
    }
}

kernel void wrong_fence_flag(global int *out, global int *between) {
    between[ID] = ID; // race between
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = between[ID ^ 64]; // race between
}

kernel void fence_for_barrier(global int *out, local int *scratch) {
    scratch[ME] = ME; // race scratch
    mem_fence(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[ME ^ 64]; // race scratch
}

kernel void sub_group_barrier_across_waves(global int *out, local int *scratch) {
    scratch[ME] = ME; // race scratch
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[ME ^ 64]; // race scratch
}

kernel void copy_not_awaited(global int *out, global const int *in, local int *scratch) {
    async_work_group_copy(scratch, in, 128, 0); // race scratch
    out[ID] = scratch[127 - ME];                // race scratch
}

kernel void different_values(global char *flag) {
    flag[1] = ID; // race flag
}

kernel void plain_beside_atomic(global int *out, global int *counter) {
    atomic_inc(counter);               // race counter
    if (ID == 300) out[ID] = *counter; // race counter
}

kernel void narrow_scope(global int *counter) {
    memory_scope scope = memory_scope_work_group;
    atomic_fetch_add_explicit(ATOMIC(counter), 1, memory_order_relaxed, scope); // race counter
}

kernel void relaxed_message(global int *out, global int *data, global int *flag) {
    if (ID == 0) {
        *data = 1; // race data
        atomic_store_explicit(ATOMIC(flag), 1, memory_order_relaxed);
    } else if (ID == 511) {
        while (!atomic_load_explicit(ATOMIC(flag), memory_order_acquire)) {}
        *out = *data; // race data
    }
}

kernel void write_after_release(global int *out, global int *data, global int *flag) {
    if (ID == 0) {
        atomic_store(ATOMIC(flag), 1);
        *data = 1; // race data
    } else if (ID == 511) {
        while (!atomic_load(ATOMIC(flag))) {}
        *out = *data; // race data
    }
}

kernel void written_only_by_first_group(global int *out, local int *scratch) {
    if (get_group_id(0) == 0) scratch[ME] = 1;
    out[ID] = scratch[ME]; // unwritten-read scratch
}

kernel void early_return(global int *out) {
    if (ID >= 448) return;
    barrier(CLK_LOCAL_MEM_FENCE); // partial-barrier
    out[ID] = 1;
}

kernel void different_barriers(global int *out) {
    if (ME < 64)
        barrier(CLK_LOCAL_MEM_FENCE); // partial-barrier
    else
        barrier(CLK_LOCAL_MEM_FENCE); // partial-barrier
}
