// Two loads, one multiply-add and a store: bound by memory.
kernel void stream(global float *out, global const float *x, global const float *y) {
    size_t i = get_global_id(0);
    out[i] = 2.5f * x[i] + y[i];
}
