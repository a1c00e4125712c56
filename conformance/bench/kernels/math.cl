// The common built-ins at full precision.
kernel void math(global float *out, global const float *in) {
    float x = in[get_global_id(0)];
    out[get_global_id(0)] =
        exp(-x) + log(x + 1) + sin(10 * x) * cos(3 * x) + pow(x + 0.5f, 1.7f) + sqrt(x) / (x + 2);
}
