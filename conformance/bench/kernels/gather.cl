// Loads from random places in a table of 4 MiB.
kernel void gather(global float *out, global const float *table, global const uint *places) {
    out[get_global_id(0)] = table[places[get_global_id(0)] >> 12];
}
