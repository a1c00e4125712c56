// Uses OpenCL until the driver has started its threads, releases everything, and then ends only
// its main thread.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static sem_t called;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *data) {
    sem_post(&called);
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    assert(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    assert(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);

    const size_t size = 4 << 20;
    cl_mem buffer = clCreateBuffer(context, 0, size, NULL, NULL);
    void *zeros = calloc(size, 1);
    cl_event filled;
    assert(!clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, size, zeros, 0, NULL, NULL));
    assert(!clEnqueueFillBuffer(queue, buffer, "x", 1, 0, size, 0, NULL, &filled));
    sem_init(&called, 0, 0);
    assert(clSetEventCallback(filled, CL_COMPLETE, on_complete, NULL) == CL_SUCCESS);
    assert(clFinish(queue) == CL_SUCCESS);
    sem_wait(&called);

    clReleaseEvent(filled);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    pthread_exit(NULL);
}
