// The Mandelbrot set: neighbours leave the loop at different times.
#pragma OPENCL FP_CONTRACT OFF

kernel void divergent(global uint *out) {
    int column = get_global_id(0), row = get_global_id(1);
    float cx = column * 0x1p-8f - 2, cy = row * 0x1p-8f - 1, x = 0, y = 0;
    uint step = 0;
    for (; step < 200 && x * x + y * y < 4; step++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    out[row * get_global_size(0) + column] = step;
}
