/* Runs the kernels of a file, for trying `ochre run --check` and `--profile`.
 *
 *     cc run_kernels.c -o run_kernels -lOpenCL
 *     ochre run --check -- ./run_kernels FILE [KERNEL [OPTIONS]]
 *
 * A KERNEL of "all" runs each in turn. A launch has four work-groups on each axis. They have the
 * size that the kernel requires, or else 128 items. An argument's name says what it gets:
 *
 *     scratch   local memory, with an int for each item of a group
 *     table     a read-only buffer
 *     part      a sub-buffer, with more of its parent on both sides
 *     shared    an SVM allocation
 *     freed     an SVM allocation that has been freed
 *     links     a buffer with two pointers: one like `shared` and one like `freed`
 *     twin      the same buffer as the argument before it
 *     (other)   a buffer of zeros
 *
 * Global memory has an int for each item of the launch.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GROUPS = 4, DEFAULT_GROUP_SIZE = 128, MOST_KERNELS = 64 };

static cl_device_id device;
static cl_context context;

static void check(cl_int status, const char *call) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        exit(2);
    }
}

static cl_mem new_buffer(cl_mem_flags flags, size_t size, const void *start, size_t start_size) {
    cl_int status;
    void *content = memcpy(calloc(size, 1), start, start_size);
    cl_mem buffer = clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, size, content, &status);
    check(status, "clCreateBuffer");
    free(content);
    return buffer;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, size_t local_size) {
    static cl_mem buffer;
    char name[64];
    check(clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME, sizeof name, name, NULL),
          "clGetKernelArgInfo");
    if (!strcmp(name, "scratch"))
        return clSetKernelArg(kernel, index, local_size, NULL);

    void *pointers[2] = {clSVMAlloc(context, 0, size, 0), clSVMAlloc(context, 0, size, 0)};
    int is_svm = !strcmp(name, "shared") || !strcmp(name, "freed");
    if (is_svm)
        check(clSetKernelArgSVMPointer(kernel, index, pointers[name[0] == 'f']), "setting SVM");
    clSVMFree(context, pointers[1]);
    if (is_svm)
        return CL_SUCCESS;

    if (!strcmp(name, "part")) {
        cl_buffer_region middle = {size, size};
        buffer = new_buffer(0, 3 * size, "", 0);
        buffer = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &middle, NULL);
    } else if (!strcmp(name, "links")) {
        clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof *pointers, pointers);
        buffer = new_buffer(0, sizeof pointers, pointers, sizeof pointers);
    } else if (strcmp(name, "twin")) {
        buffer = new_buffer(strcmp(name, "table") ? 0 : CL_MEM_READ_ONLY, size, "", 0);
    }
    return clSetKernelArg(kernel, index, sizeof buffer, &buffer);
}

static void run(cl_command_queue queue, cl_kernel kernel) {
    size_t local[3];
    check(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof local,
                                   local, NULL),
          "clGetKernelWorkGroupInfo");
    if (local[0] == 0)
        local[0] = DEFAULT_GROUP_SIZE, local[1] = 1;
    size_t global[2] = {GROUPS * local[0], local[1] > 1 ? GROUPS * local[1] : 1};

    cl_uint count;
    check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL),
          "clGetKernelInfo");
    for (cl_uint index = 0; index < count; index++)
        check(set_argument(kernel, index, global[0] * global[1] * sizeof(cl_int),
                           local[0] * local[1] * sizeof(cl_int)),
              "setting an argument");
    check(clEnqueueNDRangeKernel(queue, kernel, local[1] > 1 ? 2 : 1, NULL, global, local, 0, NULL,
                                 NULL),
          "clEnqueueNDRangeKernel");
    check(clFinish(queue), "clFinish");
}

int main(int argc, char **argv) {
    static char source[1 << 20], options[1 << 12], log[1 << 21];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "usage: run_kernels FILE [KERNEL [OPTIONS]]\n");
        return 2;
    }
    const char *text = source;
    size_t size = fread(source, 1, sizeof source, file);
    snprintf(options, sizeof options, "-cl-std=CL3.0 -cl-kernel-arg-info %s",
             argc > 3 ? argv[3] : "");

    cl_platform_id platform;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "clGetDeviceIDs");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "clCreateCommandQueueWithProperties");
    cl_program program = clCreateProgramWithSource(context, 1, &text, &size, &status);
    check(status, "clCreateProgramWithSource");
    status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    fputs(log, stderr);
    check(status, "clBuildProgram");

    cl_kernel kernels[MOST_KERNELS];
    cl_uint count = 1;
    if (argc > 2 && strcmp(argv[2], "all"))
        kernels[0] = clCreateKernel(program, argv[2], &status);
    else
        status = clCreateKernelsInProgram(program, MOST_KERNELS, kernels, &count);
    check(status, "creating the kernels");
    for (cl_uint index = 0; index < count; index++)
        run(queue, kernels[index]);
    return 0;
}
