// A tree of sums in local memory, with a barrier at each level.
kernel void reduction(global uint *out, global const uint *in) {
    local uint partial[256];
    uint me = get_local_id(0);
    partial[me] = in[get_global_id(0)];
    for (uint step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < step) partial[me] += partial[me + step];
    }
    if (me == 0) out[get_group_id(0)] = partial[0];
}
