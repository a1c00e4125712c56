// One kernel for each mistake that `ochre run --check` finds. A comment marks each line that the
// report names, with the kind of mistake and the argument or variable.

kernel void past_buffer(global int *out, global const int *in) {
    size_t i = get_global_id(0);
    out[i] = in[i] + in[i + 1]; // out-of-bounds in
}

kernel void before_sub_buffer(global int *part) {
    part[(int)get_global_id(0) - 1] = 1; // out-of-bounds part
}

kernel void past_svm(global char *shared) {
    shared[4 * get_global_id(0) + 4] = 1; // out-of-bounds shared
}

kernel void past_local_array(global int *out) {
    local int tile[127];
    tile[get_local_id(0)] = 1; // out-of-bounds tile
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = tile[0];
}

kernel void past_local_argument(local int *scratch) {
    scratch[get_local_id(0) + 1] = 1; // out-of-bounds scratch
}

kernel void past_private_array(global int *out) {
    int digits[4] = {1, 2, 3, 4};
    out[get_global_id(0)] = digits[get_global_id(0) % 5]; // out-of-bounds digits
}

kernel void read_only_buffer(global int *table) {
    table[get_global_id(0)] = 1; // read-only table
}

kernel void freed_memory(global int *out, global const int *freed) {
    out[get_global_id(0)] = freed[0]; // use-after-free freed
}

kernel void race_within_wave(global int *out, local int *scratch) {
    size_t me = get_local_id(0);
    scratch[me] = me;                        // race scratch
    out[get_global_id(0)] = scratch[me ^ 1]; // race scratch
}

kernel void missing_barrier(global int *out) {
    local int tile[128];
    size_t me = get_local_id(0);
    tile[me] = me;                          // race tile
    out[get_global_id(0)] = tile[127 - me]; // race tile
}

kernel void race_between_groups(global int *total) {
    if (get_local_id(0) == 0)
        *total += 1; // race total
}

kernel void unwritten_local(global int *out) {
    local int sum;
    atomic_add(&sum, 1); // unwritten-read sum
}

kernel void partial_barrier(global int *out) {
    if (get_local_id(0) < 100)
        barrier(CLK_LOCAL_MEM_FENCE); // partial-barrier
    out[get_global_id(0)] = 1;
}
