// Writes the squares in reverse order, through local memory.
kernel void k(global uint *out) {
    local uint squares[32];
    uint i = get_global_id(0);
    squares[i] = i * i;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = squares[get_local_size(0) - 1 - i];
}
