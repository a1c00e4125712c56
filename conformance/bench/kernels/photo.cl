// A photo editor's colour step: a matrix, then a tone curve read from a table, extrapolated above
// white.
static float tone(global const float *curve, float x) {
    if (x >= 1) return pow(x, 0.45f);
    float place = x * 1023;
    return mix(curve[(int)place], curve[(int)place + 1], place - (int)place);
}

kernel void photo(global float4 *out, global const float4 *in, global const float *curve) {
    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    float4 pixel = in[i];
    float red = dot(pixel.xyz, (float3)(0.8f, 0.2f, 0.1f));
    float green = dot(pixel.xyz, (float3)(0.1f, 0.9f, 0.1f));
    float blue = dot(pixel.xyz, (float3)(0.05f, 0.15f, 0.9f));
    out[i] = (float4)(tone(curve, red), tone(curve, green), tone(curve, blue), pixel.w);
}
