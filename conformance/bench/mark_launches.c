/* A layer for the ICD loader. It runs each launch alone, between two marks on stderr, so that the
 * emulator's counts can be put down to a kernel. Under ROCr the emulator knows no names. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>

static const cl_icd_dispatch *next;
static cl_icd_dispatch own;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local,
                     cl_uint waits, const cl_event *awaited, cl_event *event) {
    char name[256] = "";
    next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    next->clFinish(queue);
    fprintf(stderr, "[launch] %s\n", name);
    cl_int status = next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                                 waits, awaited, event);
    if (status == CL_SUCCESS && next->clFinish(queue) == CL_SUCCESS) fprintf(stderr, "[done]\n");
    return status;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size) {
    if (name != CL_LAYER_API_VERSION || (value && room < sizeof(cl_layer_api_version)))
        return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size) *size = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

/* The loader fills in the entries that are left null. */
cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *own_entries,
                   const cl_icd_dispatch **table) {
    (void)entries;
    next = target;
    own.clEnqueueNDRangeKernel = launch;
    *own_entries = sizeof own / sizeof(void *);
    *table = &own;
    return CL_SUCCESS;
}
