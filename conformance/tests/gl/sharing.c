/* Checks sharing with OpenGL. The argument is glx, egl, gles or hasty. */
#define CL_TARGET_OPENCL_VERSION 300
#define GL_GLEXT_PROTOTYPES
#include <CL/cl_gl.h>
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <GL/glx.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEED(condition) \
    ((condition) ? (void)0 : (printf("line %d: %s\n%s\n", __LINE__, #condition, message), exit(1)))
#define OK(call) NEED((call) == CL_SUCCESS)
#define REFUSED(creation, code) NEED(!(creation) && status == (code))

enum { WIDTH = 5, HEIGHT = 3, DEPTH = 2, MOST_BYTES = WIDTH * HEIGHT * DEPTH * 16 };

static char message[1000];
static int is_glx, is_es;
static void *display, *gl;
static cl_context_properties properties[7];
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_int status;

static void remember(const char *text, const void *data, size_t size, void *user) {
    snprintf(message, sizeof message, "%s", text);
}

static void open_gl(void) {
    if (is_glx) {
        int count;
        NEED(display = XOpenDisplay(NULL));
        GLXFBConfig config = *glXChooseFBConfig(display, 0, (int[]){None}, &count);
        gl = glXCreateNewContext(display, config, GLX_RGBA_TYPE, NULL, True);
        NEED(glXMakeContextCurrent(display, None, None, gl));
        return;
    }
    display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    NEED(eglInitialize(display, NULL, NULL) &&
         eglBindAPI(is_es ? EGL_OPENGL_ES_API : EGL_OPENGL_API));
    gl = eglCreateContext(display, NULL, NULL, (EGLint[]){EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE});
    NEED(eglMakeCurrent(display, NULL, NULL, gl));
}

static void open_cl(void) {
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    cl_context_properties wanted[] = {
        CL_CONTEXT_PLATFORM, (intptr_t)platform, CL_GL_CONTEXT_KHR, (intptr_t)gl,
        is_glx ? CL_GLX_DISPLAY_KHR : CL_EGL_DISPLAY_KHR, (intptr_t)display, 0};
    memcpy(properties, wanted, sizeof wanted);
    clGetGLContextInfoKHR_fn query =
        clGetExtensionFunctionAddressForPlatform(platform, "clGetGLContextInfoKHR");
    OK(query(properties, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, sizeof device, &device, NULL));
    NEED(context = clCreateContext(properties, 1, &device, remember, NULL, &status));
    NEED(queue = clCreateCommandQueueWithProperties(context, device, NULL, &status));
}

static void acquire(cl_mem object) {
    OK(clEnqueueAcquireGLObjects(queue, 1, &object, 0, NULL, NULL));
}
static void release(cl_mem object) {
    OK(clEnqueueReleaseGLObjects(queue, 1, &object, 0, NULL, NULL));
}

static GLuint new_buffer(const int *values, size_t size) {
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(GL_ARRAY_BUFFER, name);
    glBufferData(GL_ARRAY_BUFFER, size, values, GL_STATIC_DRAW);
    return name;
}

static int in_buffer(int index) {
    int value = *(int *)glMapBufferRange(GL_ARRAY_BUFFER, 4 * index, 4, GL_MAP_READ_BIT);
    glUnmapBuffer(GL_ARRAY_BUFFER);
    return value;
}

static GLuint new_texture(GLenum target) {
    GLuint name;
    glGenTextures(1, &name);
    glBindTexture(target, name);
    if (target != GL_TEXTURE_BUFFER) glTexParameteri(target, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    return name;
}

static cl_int triple_first(cl_mem buffer) {
    const char *source = "kernel void k(global int *p) { *p *= 3; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    cl_int result =
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
    clReleaseKernel(kernel), clReleaseProgram(program);
    return result;
}

static void *triple_on_this_thread(void *name) {
    cl_mem buffer = clCreateFromGLBuffer(context, CL_MEM_READ_WRITE, *(GLuint *)name, &status);
    acquire(buffer), OK(triple_first(buffer)), release(buffer);
    OK(clFinish(queue)), OK(clReleaseMemObject(buffer));
    return NULL;
}

/* No glFinish or clFinish is needed on the thread that has the context. */
static void check_buffers(void) {
    GLuint name = new_buffer((int[]){2, 7}, 8);
    cl_mem buffer = clCreateFromGLBuffer(context, CL_MEM_READ_WRITE, name, &status);
    NEED(triple_first(buffer) == CL_INVALID_GL_OBJECT && strstr(message, "not acquired"));
    NEED(clEnqueueReleaseGLObjects(queue, 1, &buffer, 0, NULL, NULL) == CL_INVALID_GL_OBJECT);
    acquire(buffer), OK(triple_first(buffer)), release(buffer);
    NEED(in_buffer(0) == 6);

    pthread_t thread;
    pthread_create(&thread, NULL, triple_on_this_thread, &name), pthread_join(thread, NULL);
    NEED(in_buffer(0) == 18);

    /* A release that waits for a user event must not block the thread that is to set it. */
    cl_event gate = clCreateUserEvent(context, NULL);
    OK(clEnqueueAcquireGLObjects(queue, 1, &buffer, 1, &gate, NULL));
    OK(triple_first(buffer)), release(buffer);
    OK(clSetUserEventStatus(gate, CL_COMPLETE)), OK(clFinish(queue));
    NEED(in_buffer(0) == 54);

    /* A write to a part keeps the rest, and an object that nothing wrote is not copied back. */
    cl_mem written = clCreateFromGLBuffer(context, CL_MEM_WRITE_ONLY, name, &status);
    acquire(written), OK(clEnqueueFillBuffer(queue, written, &(int){1}, 4, 0, 4, 0, NULL, NULL));
    release(written);
    NEED(in_buffer(0) == 1 && in_buffer(1) == 7);
    acquire(buffer), OK(clFinish(queue));
    glBufferSubData(GL_ARRAY_BUFFER, 0, 4, &(int){9});
    release(buffer);
    NEED(in_buffer(0) == 9);

    GLsync fence = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    cl_event signalled = clCreateEventFromGLsyncKHR(context, (cl_GLsync)fence, &status);
    glDeleteSync(fence);
    NEED(clEnqueueMarkerWithWaitList(queue, 1, &signalled, NULL) == CL_INVALID_EVENT);
    OK(clEnqueueAcquireGLObjects(queue, 1, &buffer, 1, &signalled, NULL));
    release(buffer), OK(clWaitForEvents(1, &signalled));
    REFUSED(clCreateEventFromGLsyncKHR(context, (cl_GLsync)message, &status), CL_INVALID_GL_OBJECT);

    /* OpenGL's object grows behind OpenCL's back. */
    glBufferData(GL_ARRAY_BUFFER, 1 << 20, NULL, GL_STATIC_DRAW);
    status = clEnqueueAcquireGLObjects(queue, 1, &buffer, 0, NULL, NULL);
    NEED(status == CL_INVALID_GL_OBJECT || clFinish(queue) == CL_INVALID_GL_OBJECT);
}

/* Reads OpenGL's pixels, writes others, and finds those through a second object. */
static void check_pixels(cl_mem (*share)(GLenum, GLuint), GLenum target, GLuint name,
                         const size_t region[3], size_t pixel_size, const unsigned char *expected) {
    const size_t origin[3] = {0}, size = region[0] * region[1] * region[2] * pixel_size;
    unsigned char got[MOST_BYTES], reversed[MOST_BYTES];
    for (size_t i = 0; i < size; i++) reversed[i] = expected[size - 1 - i];
    for (int turn = 0; turn < 2; turn++) {
        cl_mem image = share(target, name);
        NEED(image);
        acquire(image);
        OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, got, 0, NULL, NULL));
        NEED(!memcmp(got, turn ? reversed : expected, size));
        OK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, reversed, 0, NULL,
                               NULL));
        release(image), OK(clReleaseMemObject(image));
    }
}

static cl_mem share_texture(GLenum target, GLuint name) {
    return clCreateFromGLTexture(context, CL_MEM_READ_WRITE, target, 0, name, &status);
}

static cl_mem share_renderbuffer(GLenum target, GLuint name) {
    return clCreateFromGLRenderbuffer(context, CL_MEM_READ_WRITE, name, &status);
}

static void check_format(GLenum internal, GLenum layout, GLenum type, size_t pixel_size) {
    /* These bytes make no NaN and no subnormal in any format. */
    unsigned char bytes[MOST_BYTES];
    for (int i = 0; i < MOST_BYTES; i++) bytes[i] = 16 + i * 7 % 89;
    const size_t line[] = {WIDTH, 1, 1}, plane[] = {WIDTH, HEIGHT, 1},
                 box[] = {WIDTH, HEIGHT, DEPTH};
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    GLenum planes[] = {GL_TEXTURE_2D, GL_TEXTURE_RECTANGLE, GL_TEXTURE_1D_ARRAY};
    for (int i = 0; i < (is_es ? 1 : 3); i++) {
        GLuint name = new_texture(planes[i]);
        glTexImage2D(planes[i], 0, internal, WIDTH, HEIGHT, 0, layout, type, bytes);
        check_pixels(share_texture, planes[i], name, plane, pixel_size, bytes);
    }
    GLenum boxes[] = {GL_TEXTURE_3D, GL_TEXTURE_2D_ARRAY};
    for (int i = 0; i < 2; i++) {
        GLuint name = new_texture(boxes[i]);
        glTexImage3D(boxes[i], 0, internal, WIDTH, HEIGHT, DEPTH, 0, layout, type, bytes);
        check_pixels(share_texture, boxes[i], name, box, pixel_size, bytes);
    }
    GLuint name = new_texture(GL_TEXTURE_CUBE_MAP);
    for (int face = 0; face < 6; face++)
        glTexImage2D(GL_TEXTURE_CUBE_MAP_POSITIVE_X + face, 0, internal, HEIGHT, HEIGHT, 0, layout,
                     type, bytes + face);
    const size_t square[] = {HEIGHT, HEIGHT, 1};
    check_pixels(share_texture, GL_TEXTURE_CUBE_MAP_POSITIVE_Y, name, square, pixel_size,
                 bytes + 2);
    if (!is_es) {
        name = new_texture(GL_TEXTURE_1D);
        glTexImage1D(GL_TEXTURE_1D, 0, internal, WIDTH, 0, layout, type, bytes);
        check_pixels(share_texture, GL_TEXTURE_1D, name, line, pixel_size, bytes);
    }
    name = new_texture(GL_TEXTURE_BUFFER);
    glTexBuffer(GL_TEXTURE_BUFFER, internal, new_buffer((int *)bytes, WIDTH * pixel_size));
    check_pixels(share_texture, GL_TEXTURE_BUFFER, name, line, pixel_size, bytes);

    GLuint texture = new_texture(GL_TEXTURE_2D);
    glTexImage2D(GL_TEXTURE_2D, 0, internal, WIDTH, HEIGHT, 0, layout, type, bytes);
    glGenRenderbuffers(1, &name), glBindRenderbuffer(GL_RENDERBUFFER, name);
    glRenderbufferStorage(GL_RENDERBUFFER, internal, WIDTH, HEIGHT);
    glCopyImageSubData(texture, GL_TEXTURE_2D, 0, 0, 0, 0, name, GL_RENDERBUFFER, 0, 0, 0, 0, WIDTH,
                       HEIGHT, 1);
    check_pixels(share_renderbuffer, 0, name, plane, pixel_size, bytes);
    NEED(glGetError() == GL_NO_ERROR);
}

static void check_refusals(void) {
    REFUSED(clCreateFromGLBuffer(context, 0, 12345, &status), CL_INVALID_GL_OBJECT);
    REFUSED(clCreateFromGLBuffer(context, 0, new_buffer(NULL, 0), &status), CL_INVALID_GL_OBJECT);
    REFUSED(share_renderbuffer(0, 12345), CL_INVALID_GL_OBJECT);
    GLuint name = new_texture(GL_TEXTURE_2D);
    REFUSED(share_texture(GL_TEXTURE_2D, name), CL_INVALID_GL_OBJECT);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGB8, 4, 4, 0, GL_RGB, GL_UNSIGNED_BYTE, NULL);
    REFUSED(share_texture(GL_TEXTURE_2D, name), CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, 4, 4, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    REFUSED(share_texture(GL_TEXTURE_3D, name), CL_INVALID_GL_OBJECT);
    REFUSED(share_texture(GL_TEXTURE_CUBE_MAP, name), CL_INVALID_VALUE);
    REFUSED(clCreateFromGLTexture(context, 0, GL_TEXTURE_2D, 3, name, &status),
            CL_INVALID_MIP_LEVEL);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST_MIPMAP_LINEAR);
    REFUSED(share_texture(GL_TEXTURE_2D, name), CL_INVALID_GL_OBJECT);
    NEED(strstr(message, "incomplete"));
    glGenerateMipmap(GL_TEXTURE_2D);
    size_t width;
    cl_mem level = clCreateFromGLTexture(context, 0, GL_TEXTURE_2D, 1, name, &status);
    OK(clGetImageInfo(level, CL_IMAGE_WIDTH, sizeof width, &width, NULL));
    NEED(width == 2);
}

/* The application's bindings, pixel storage and pending error neither matter nor change. */
static void check_state(void) {
    GLuint shared = new_texture(GL_TEXTURE_2D);
    const unsigned char bytes[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, 2, 2, 0, GL_RGBA, GL_UNSIGNED_BYTE, bytes);
    GLint bound = new_texture(GL_TEXTURE_2D), value;
    glPixelStorei(GL_PACK_ROW_LENGTH, 77), glPixelStorei(GL_UNPACK_SKIP_ROWS, 77);
    glBindBuffer(GL_PIXEL_PACK_BUFFER, new_buffer(NULL, 4));
    glEnable(12345);
    check_pixels(share_texture, GL_TEXTURE_2D, shared, (size_t[]){2, 2, 1}, 4, bytes);
    NEED(glGetError() == GL_INVALID_ENUM);
    NEED((glGetIntegerv(GL_TEXTURE_BINDING_2D, &value), value == bound));
    NEED((glGetIntegerv(GL_PACK_ROW_LENGTH, &value), value == 77));
    NEED(gl == (is_glx ? (void *)glXGetCurrentContext() : eglGetCurrentContext()));
}

static void check_departure(void) {
    const cl_int gone = CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR;
    GLuint name = new_buffer((int[]){1}, 4);
    cl_mem buffer = clCreateFromGLBuffer(context, 0, name, &status);
    OK(clReleaseContext(clCreateContext(properties, 1, &device, NULL, NULL, &status)));
    if (is_glx) glXMakeContextCurrent(display, None, None, NULL), glXDestroyContext(display, gl);
    else eglMakeCurrent(display, NULL, NULL, NULL), eglDestroyContext(display, gl);
    REFUSED(clCreateFromGLBuffer(context, 0, name, &status), gone);
    REFUSED(clCreateContext(properties, 1, &device, NULL, NULL, &status), gone);
    is_glx ? XCloseDisplay(display) : eglTerminate(display);
    NEED(clEnqueueAcquireGLObjects(queue, 1, &buffer, 0, NULL, NULL) == gone);
    NEED(strstr(message, "gone"));
    OK(clReleaseMemObject(buffer)), OK(clReleaseCommandQueue(queue)), OK(clReleaseContext(context));
}

/* The wait for a fence outlives the application's references, so the context is destroyed in the
   background while the display closes or the process exits. */
static int check_hasty_exits(void) {
    is_glx = 1;
    for (int turn = 0; turn < 24; turn++) {
        if (fork() == 0) {
            open_gl(), open_cl();
            GLsync fence = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
            glFlush();
            OK(clReleaseCommandQueue(queue));
            OK(clReleaseEvent(clCreateEventFromGLsyncKHR(context, (cl_GLsync)fence, &status)));
            OK(clReleaseContext(context));
            usleep(turn / 2 * 20);
            if (turn % 2) XCloseDisplay(display);
            exit(0);
        }
        NEED(wait(&status) > 0 && status == 0);
    }
    return puts("passed") < 0;
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "hasty")) return check_hasty_exits();
    is_glx = !strcmp(arguments[1], "glx"), is_es = !strcmp(arguments[1], "gles");
    open_gl(), open_cl();
    check_buffers();
    check_format(GL_RGBA8, GL_RGBA, GL_UNSIGNED_BYTE, 4);
    check_format(GL_R8, GL_RED, GL_UNSIGNED_BYTE, 1);
    check_format(GL_RG16F, GL_RG, GL_HALF_FLOAT, 4);
    check_format(GL_RGBA32F, GL_RGBA, GL_FLOAT, 16);
    check_format(GL_RGBA16I, GL_RGBA_INTEGER, GL_SHORT, 8);
    check_format(GL_R32UI, GL_RED_INTEGER, GL_UNSIGNED_INT, 4);
    check_refusals();
    check_state();
    check_departure();
    puts("passed");
}
