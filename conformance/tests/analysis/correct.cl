// Correct kernels that a careless checker would report.

#define ID get_global_id(0)
#define ME get_local_id(0)
#define ATOMIC(p) ((global atomic_int *)(p))

kernel void guarded_load(global int *out, global const int *in) {
    local int tile[128];
    if (ME < 100) tile[ME] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = (ID + 1 < 512 ? in[ID + 1] : 0) + (ME < 100 ? tile[ME] : 0);
}

kernel void pointer_leaves_and_returns(global int *out, global int *part, global int *shared) {
    global int *from_one = out - 1, *end = part + 512;
    from_one[ID + 1] = end[-1 - (int)ID];
    shared[ID] = *(global int *)((ulong)(part + ID) & ~3UL);
}

kernel void loaded_pointer(global ulong *links) { ((global int *)links[0])[ID] = 1; }

kernel void neighbouring_bytes(global uchar *bytes) {
    local short halves[128];
    halves[ME] = bytes[ID] = ID;
    barrier(CLK_LOCAL_MEM_FENCE);
    bytes[512 + ID] = halves[127 - ME];
}

kernel void vector_elements(global int4 *out) {
    local int3 triples[64];
    if (ID % 4 == 0) out[ID / 4].x += 1;
    if (ID % 4 == 1) out[ID / 4].yw = (int2)(2, 3);
    if (ID % 4 == 2) out[ID / 4].z = 4;
    if (ME % 2) triples[ME / 2].x = 1;
    else triples[ME / 2].z = 2;
}

typedef struct { char tag; long value; } Padded;

kernel void padding(global Padded *out) {
    local Padded items[128];
    items[ME].tag = 1;
    items[ME].value = 2;
    if (ID < 128) out[ID] = items[ME];
}

kernel void same_value(global int *flag) { *flag = 1; }

kernel void tree(global int *out, local int *scratch) {
    scratch[ME] = ME;
    for (uint step = 64; step > 0; step /= 2) {
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        if (ME < step) scratch[ME] += scratch[ME + step];
    }
    if (ME == 0) out[get_group_id(0)] = scratch[0];
}

kernel void through_global(global int *out, global int *between) {
    between[ID] = ID;
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[ID] = between[ID ^ 64];
}

kernel void whole_group_leaves(global int *out) {
    if (get_group_id(0) == 1) return;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = work_group_reduce_add(1) + work_group_scan_inclusive_add(1) +
              work_group_broadcast((int)ID, 3) + sub_group_reduce_add(1);
}

kernel void within_sub_group(global int *out, local int *scratch) {
    scratch[ME] = ME;
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[ME ^ 1];
}

kernel void copies(global int *out, global const int *in, local int *scratch) {
    event_t copy = async_work_group_copy(scratch, in, 128, 0);
    wait_group_events(1, &copy);
    float cosine;
    out[ID] = scratch[127 - ME] + sincos((float)ID, &cosine) + cosine + vload3(0, in + 509).z;
}

kernel void histogram(global int *out) {
    local int bins[4];
    if (ME < 4) bins[ME] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&bins[ID % 4]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ME < 4) atomic_add(&out[ME], bins[ME]);
}

kernel void float_sum(volatile global float *sum) {
    union { uint bits; float number; } seen, guess, next;
    seen.number = *sum;
    do {
        guess = seen;
        next.number = guess.number + 1;
        seen.bits = atomic_cmpxchg((volatile global uint *)sum, guess.bits, next.bits);
    } while (seen.bits != guess.bits);
}

kernel void message(global int *out, global int *data, global int *flag) {
    if (ID == 0) {
        *data = 1;
        atomic_store_explicit(ATOMIC(flag), 1, memory_order_release);
    } else if (ID == 64 || ID == 511) {
        while (!atomic_load_explicit(ATOMIC(flag), memory_order_acquire)) {}
        out[ID] = *data;
    }
}

kernel void last_group_sums(global int *out, global int *parts, global int *counter) {
    local int is_last;
    parts[ID] = ID;
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_release, memory_scope_device);
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (ME == 0) is_last = atomic_inc(counter) == 3;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (is_last) out[ME] = parts[ME] + parts[128 + ME] + parts[256 + ME] + parts[384 + ME];
    if (is_last && ME == 0) *counter = 0;
}

kernel void lock(global int *total, global int *mutex) {
    for (bool is_done = ME % 64 != 0; !is_done;)
        if (atomic_exchange_explicit(ATOMIC(mutex), 1, memory_order_acquire) == 0) {
            *total += 1;
            atomic_store_explicit(ATOMIC(mutex), 0, memory_order_release);
            is_done = true;
        }
}

void put(int *anywhere, int value) { *anywhere = value; }

kernel void generic_pointers(global int *out, local int *scratch) {
    int own, *places[3] = {&own, scratch + ME, out + ID};
    for (int i = 0; i < 3; i++) put(places[(ID + i) % 3], i);
    out[ID] += own + scratch[ME];
}

kernel void hardware(global int *out, local int *scratch) {
#if !defined(__GFX11__) && !defined(__GFX12__) && !defined(__GFX8__)
    __asm__ volatile("ds_write_b32 %0, %1\n s_waitcnt lgkmcnt(0)\n s_barrier"
                     :
                     : "v"(scratch + ME), "v"(1)
                     : "memory");
    out[ID] = scratch[127 - ME];
#endif
    __builtin_amdgcn_s_barrier();
    scratch[ME] = ((constant ushort *)__builtin_amdgcn_dispatch_ptr())[2];
    if (ID == 0) printf("%s\n", ME ? "never" : "printed");
}
