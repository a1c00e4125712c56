// A series in double precision, then a square root and a division.
kernel void fp64(global double *out, global const float *in) {
    double x = in[get_global_id(0)], sum = 0;
    for (int term = 1; term <= 64; term++) sum = sum * x + term;
    out[get_global_id(0)] = sqrt(sum) / (1 + x);
}
