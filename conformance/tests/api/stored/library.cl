// The library of the stored binaries.

typedef struct { char tag; long wide; float2 pair; } Record;

global int total = 100;

void add_to_total(int amount) {
    total += amount;
}

long weigh(Record record, const int *weight) {
    return (record.tag + record.wide + (long)record.pair.y) * *weight;
}

void report(int value) {
    printf("library: %#x\n", value);
}

float4 sample(read_only image2d_t image, sampler_t sampler, float2 at) {
    return read_imagef(image, sampler, at);
}
