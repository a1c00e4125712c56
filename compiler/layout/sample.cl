// What an ordinary program asks of the compiler: macros, helpers, vectors, loops, local memory, atomics and math.

#define GROUP 64
#define SQUARE(x) ((x) * (x))

typedef struct {
    float gain, limit;
    int taps;
} Settings;

static float weight(int distance, float width) {
    return exp(-SQUARE((float)distance / width));
}

kernel void smooth(global float4 *out, global const float4 *restrict in, int length, Settings settings) {
    const int i = get_global_id(0);
    if (i >= length)
        return;
    float4 sum = (float4)(0.0f);
    for (int tap = -settings.taps; tap <= settings.taps; tap++)
        sum += in[clamp(i + tap, 0, length - 1)] * weight(tap, sqrt(settings.limit));
    out[i] = sum.w > 0 ? fmin(sum * settings.gain, settings.limit) : sum.zyxw;
}

kernel void total(global uint *result, constant uchar *bytes, uint rows) {
    local uint partial[GROUP];
    const size_t item = get_local_id(0);
    partial[item] = bytes[get_global_id(1) % rows * get_global_size(0) + item] ^ 0x5au;
    for (uint step = GROUP / 2; step; step >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < step)
            partial[item] += partial[item + step];
    }
    if (item == 0)
        atomic_add(result, partial[0]);
}
