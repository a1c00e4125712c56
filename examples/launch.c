/* Builds a file through OpenCL, runs its kernel `k(global uint *out)` as one group of 32, and
 * prints the results.
 *
 *     cc launch.c -o launch -lOpenCL
 *     ochre run -- ./launch FILE [OPTIONS]
 *
 * A file that ends in .cl or .s is source. Any other is a binary: a code object, bitcode or IR
 * text.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 32 };

static void check(cl_int status, const char *call) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        exit(1);
    }
}

/* Ochre tells this callback why it refused a call. */
static void explain(const char *message, const void *data, size_t size, void *user) {
    fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv) {
    static char content[16 << 20], log[1 << 21];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "usage: launch FILE [OPTIONS]\n");
        return 2;
    }
    const char *bytes = content, *extension = strrchr(argv[1], '.');
    size_t size = fread(content, 1, sizeof content, file), items = ITEMS;

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
    cl_context context = clCreateContext(NULL, 1, &device, explain, NULL, &status);
    check(status, "clCreateContext");

    cl_program program =
        extension && (!strcmp(extension, ".cl") || !strcmp(extension, ".s"))
            ? clCreateProgramWithSource(context, 1, &bytes, &size, &status)
            : clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&bytes,
                                        NULL, &status);
    check(status, "creating the program");
    status = clBuildProgram(program, 1, &device, argv[2], NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    fputs(log, stderr);
    check(status, "clBuildProgram");

    cl_uint out[ITEMS] = {0};
    cl_kernel kernel = clCreateKernel(program, "k", &status);
    check(status, "clCreateKernel");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, &status);
    check(status, "clCreateBuffer");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "clCreateCommandQueueWithProperties");
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "clSetKernelArg");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL),
          "clEnqueueReadBuffer");
    for (int i = 0; i < ITEMS; i++)
        printf("%u%c", out[i], i + 1 < ITEMS ? ' ' : '\n');
    return 0;
}
