// Loads the ICD loader that its argument names, uses it and unloads it, several times over. A
// program does that when it opens and closes a plug-in that uses OpenCL.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define CALL(function, ...) ((__typeof__(&function))dlsym(loader, #function))(__VA_ARGS__)

static void fill_and_read(void *loader, int value) {
    cl_platform_id platform;
    cl_device_id device;
    assert(CALL(clGetPlatformIDs, 1, &platform, NULL) == CL_SUCCESS);
    assert(CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = CALL(clCreateContext, NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = CALL(clCreateCommandQueueWithProperties, context, device, NULL, NULL);
    cl_mem buffer = CALL(clCreateBuffer, context, 0, sizeof value, NULL, NULL);

    cl_event filled;
    int read = -1;
    assert(!CALL(clEnqueueFillBuffer, queue, buffer, &value, 4, 0, 4, 0, NULL, &filled));
    assert(!CALL(clEnqueueReadBuffer, queue, buffer, CL_TRUE, 0, 4, &read, 0, NULL, NULL));
    assert(read == value);

    assert(CALL(clReleaseEvent, filled) == CL_SUCCESS);
    assert(CALL(clReleaseMemObject, buffer) == CL_SUCCESS);
    assert(CALL(clReleaseCommandQueue, queue) == CL_SUCCESS);
    assert(CALL(clReleaseContext, context) == CL_SUCCESS);
}

int main(int argc, char **argv) {
    for (int round = 0; round < 4; round++) {
        void *loader = dlopen(argv[1], RTLD_NOW);
        assert(loader);
        fill_and_read(loader, round);
        assert(dlclose(loader) == 0);
        assert(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
        // Overwrite what the loader freed, and keep the next one from getting the same addresses.
        for (size_t size = 16; size <= 4096; size += 16) memset(malloc(size), 0xff, size);
    }
    return 0;
}
