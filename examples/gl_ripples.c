/* A kernel draws ripples into an OpenGL texture, and a window shows them.
 *
 *     cc gl_ripples.c -o gl_ripples -lOpenCL -lGL -lX11
 *     ochre run -- ./gl_ripples [FRAMES]
 *
 * A key ends it. With FRAMES it ends by itself, and prints each frame's central pixel.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_gl.h>
#include <GL/glx.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIDE = 256 };

static const char *source =
    "kernel void ripples(write_only image2d_t picture, float time) {\n"
    "    int2 pixel = (int2)(get_global_id(0), get_global_id(1));\n"
    "    float2 place = convert_float2(pixel) / get_image_width(picture) - 0.5f;\n"
    "    float wave = 0.5f + 0.5f * sin(40 * length(place) - time);\n"
    "    write_imagef(picture, pixel, (float4)(0.8f * wave, 0.5f * wave, 0.1f, 1));\n"
    "}\n";

static void check(cl_int status, const char *step) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", step, status);
        exit(1);
    }
}

static Window open_window(Display *display) {
    Window root = DefaultRootWindow(display);
    XVisualInfo *visual =
        glXChooseVisual(display, DefaultScreen(display), (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    check(!visual, "Choosing a visual");
    XSetWindowAttributes attributes = {
        .colormap = XCreateColormap(display, root, visual->visual, AllocNone),
        .event_mask = KeyPressMask};
    Window window = XCreateWindow(display, root, 0, 0, SIDE, SIDE, 0, visual->depth, InputOutput,
                                  visual->visual, CWColormap | CWEventMask, &attributes);
    XMapWindow(display, window);
    glXMakeCurrent(display, window, glXCreateContext(display, visual, NULL, True));
    return window;
}

int main(int count, char **arguments) {
    Display *display = XOpenDisplay(NULL);
    check(!display, "Opening the display");
    Window window = open_window(display);
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    /* With the default filter, a texture that has no mipmaps is incomplete. */
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, SIDE, SIDE, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glEnable(GL_TEXTURE_2D);

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL), "Finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "Finding a device");
    cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)platform,
        CL_GL_CONTEXT_KHR,   (cl_context_properties)glXGetCurrentContext(),
        CL_GLX_DISPLAY_KHR,  (cl_context_properties)display,
        0};
    cl_context context = clCreateContext(properties, 1, &device, NULL, NULL, &status);
    check(status, "Sharing with OpenGL");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL), "Building the kernel");
    cl_kernel kernel = clCreateKernel(program, "ripples", NULL);
    cl_mem picture =
        clCreateFromGLTexture(context, CL_MEM_WRITE_ONLY, GL_TEXTURE_2D, 0, texture, &status);
    check(status, "Sharing the texture");
    clSetKernelArg(kernel, 0, sizeof picture, &picture);

    XEvent key;
    for (int frame = 0; count < 2 || frame < atoi(arguments[1]); frame++) {
        if (XCheckMaskEvent(display, KeyPressMask, &key)) break;
        /* With cl_khr_gl_event, these calls need no glFinish before and no clFinish after. */
        clSetKernelArg(kernel, 1, sizeof(float), &(float){0.15f * frame});
        check(clEnqueueAcquireGLObjects(queue, 1, &picture, 0, NULL, NULL), "Acquiring");
        clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){SIDE, SIDE}, NULL, 0, NULL, NULL);
        check(clEnqueueReleaseGLObjects(queue, 1, &picture, 0, NULL, NULL), "Releasing");

        glBindTexture(GL_TEXTURE_2D, texture);
        glBegin(GL_TRIANGLE_STRIP);
        for (int corner = 0; corner < 4; corner++) {
            glTexCoord2i(corner % 2, corner / 2);
            glVertex2i(corner % 2 * 2 - 1, corner / 2 * 2 - 1);
        }
        glEnd();
        if (count > 1) {
            unsigned centre;
            glReadPixels(SIDE / 2, SIDE / 2, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &centre);
            printf("%08x\n", centre);
        }
        glXSwapBuffers(display, window);
        usleep(16000);
    }
}
