/* Runs the kernel `k(global uint *out)` of a code object on the HSA runtime, with no OpenCL, and
 * prints the results.
 *
 *     cc hsa_launch.c -o hsa_launch -lhsa-runtime64
 *     ochre run --rocr -- ./hsa_launch FILE
 */
#include <fcntl.h>
#include <hsa/hsa.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 32 };

#define CHECK(call)                                            \
    do {                                                       \
        if ((call) > HSA_STATUS_INFO_BREAK) {                  \
            fprintf(stderr, "line %d: %s\n", __LINE__, #call); \
            exit(1);                                           \
        }                                                      \
    } while (0)

/* The declared argument, then the hidden ones of a version 5 code object. */
struct arguments {
    uint32_t *out;
    uint32_t full_groups[3];
    uint16_t group_size[3], remainder[3];
    uint64_t reserved[2], global_offset[3];
    uint16_t dimensions;
    uint8_t unused[190];
};

static hsa_status_t find_gpu(hsa_agent_t agent, void *found) {
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(hsa_agent_t *)found = agent;
    return type == HSA_DEVICE_TYPE_GPU ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

/* Memory for arguments is shared with the host, so it serves for the results too. */
static hsa_status_t find_shared(hsa_region_t region, void *found) {
    uint32_t flags = 0;
    hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
    *(hsa_region_t *)found = region;
    return flags & HSA_REGION_GLOBAL_FLAG_KERNARG ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static hsa_executable_symbol_t load_kernel(hsa_agent_t gpu, const char *path) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_executable_symbol_t kernel;
    CHECK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &executable));
    CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    CHECK(hsa_executable_freeze(executable, NULL));
    CHECK(hsa_executable_get_symbol_by_name(executable, "k.kd", &gpu, &kernel));
    return kernel;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: hsa_launch FILE\n");
        return 2;
    }
    hsa_agent_t gpu;
    hsa_region_t shared;
    hsa_queue_t *queue;
    struct arguments *arguments;
    uint32_t *out;
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(find_gpu, &gpu));
    CHECK(hsa_agent_iterate_regions(gpu, find_shared, &shared));
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, UINT32_MAX, UINT32_MAX,
                           &queue));
    CHECK(hsa_memory_allocate(shared, sizeof *arguments, (void **)&arguments));
    CHECK(hsa_memory_allocate(shared, ITEMS * sizeof *out, (void **)&out));
    *arguments = (struct arguments){
        .out = out, .full_groups = {1, 1, 1}, .group_size = {ITEMS, 1, 1}, .dimensions = 1};

    hsa_executable_symbol_t kernel = load_kernel(gpu, argv[1]);
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    hsa_kernel_dispatch_packet_t *packet =
        (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
    packet->workgroup_size_x = packet->grid_size_x = ITEMS;
    packet->workgroup_size_y = packet->grid_size_y = packet->workgroup_size_z =
        packet->grid_size_z = 1;
    packet->kernarg_address = arguments;
    CHECK(hsa_executable_symbol_get_info(kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                         &packet->kernel_object));
    CHECK(hsa_executable_symbol_get_info(
        kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, &packet->group_segment_size));
    CHECK(hsa_executable_symbol_get_info(kernel,
                                         HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                                         &packet->private_segment_size));
    hsa_signal_t done;
    CHECK(hsa_signal_create(1, 0, NULL, &done));
    packet->completion_signal = done;

    /* The header and the count of dimensions go last, in one store. */
    uint32_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH |
                      HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                      HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    __atomic_store_n((uint32_t *)packet, header | 1 << 16, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) >= 1) {
    }
    for (int i = 0; i < ITEMS; i++)
        printf("%u%c", out[i], i + 1 < ITEMS ? ' ' : '\n');
    return 0;
}
