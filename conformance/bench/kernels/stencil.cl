// One step of heat diffusion, with the edges clamped.
kernel void stencil(global float *out, global const float *in) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    float around = in[y * width + max(x - 1, 0)] + in[y * width + min(x + 1, width - 1)] +
                   in[max(y - 1, 0) * width + x] + in[min(y + 1, height - 1) * width + x];
    out[y * width + x] = 0.5f * in[y * width + x] + 0.125f * around;
}
