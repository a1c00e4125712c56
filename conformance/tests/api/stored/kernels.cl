// The kernels of the stored binaries. They call the functions of library.cl.

typedef struct { char tag; long wide; float2 pair; } Record;

extern global int total;
void add_to_total(int amount);
long weigh(Record record, const int *weight);
void report(int value);
float4 sample(read_only image2d_t image, sampler_t sampler, float2 at);

// Every kind of argument but images, the work-item functions, and local and private memory.
kernel void arguments(global long *out, constant int *weights, local int *shared, char small,
                      Record record) {
    local int own[4];
    int me = get_local_id(0), squares[64];
    for (int i = 0; i < 64; i++) squares[i] = i * i;
    shared[me] = weights[me];
    own[me] = get_global_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out += (get_global_id(0) - get_global_offset(0)) * 4;
    out[0] = weigh(record, &shared[3 - me]);
    out[1] = own[3 - me];
    out[2] = squares[weights[me]] + small;
    out[3] = get_work_dim() * 1000 + get_num_groups(0) * 100 + get_global_size(0);
}

// The pointer needs a relocation when the program is loaded.
global int *global total_by_pointer = &total;

kernel void variable(global int *out) {
    add_to_total(5);
    *out = *total_by_pointer;
}

kernel void print(int value) {
    printf("kernel: %d %.1v2hlf %s\n", value, (float2)(1.5f, -2), "text");
    report(value + 1);
}

kernel void images(global float4 *out, read_only image2d_t plane, sampler_t linear,
                   read_only image2d_array_t layers, write_only image2d_t target) {
    const sampler_t bordered = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    out[0] = sample(plane, linear, (float2)(0.5f, 0.25f));
    out[1] = read_imagef(plane, bordered, (int2)(-1, 0));
    out[2] = read_imagef(layers, (int4)(0, 1, 1, 0));
    out[3] = (float4)(get_image_width(plane), get_image_array_size(layers),
                      get_image_channel_order(plane) == CLK_RGBA,
                      get_image_channel_data_type(plane) == CLK_UNORM_INT8);
    write_imagef(target, (int2)(1, 1), (float4)(1, 0, 0.2f, 1));
}
