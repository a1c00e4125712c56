// The descriptor that an image argument points to. The runtime fills it in through
// `ImageDescriptor`, in interface/src/image.rs, and the two layouts must agree.
#pragma once

#include "library.h"

typedef struct __attribute__((packed, aligned(8))) {
    // What a texture unit needs to know of the image.
    uint4 hardware[3];
    global uchar *pixels;
    ulong row_pitch;
    ulong slice_pitch;
    int width;
    int height;
    // The depth of a 3D image, or the number of layers in an array.
    int depth;
    int order;
    int type;
    uint pixel_size;
    // `ChannelLayout` explains these.
    uint4 shift, read_mask, write_mask;
    uint opaque;
    uint sign_shift;
    float one, step;
} Descriptor;

typedef constant Descriptor *Image;

#define DESCRIPTOR(image) __builtin_astype(image, Image)

// The commonest narrow formats, which have short routes in software.
HELPER bool is_rgba8(Image image) {
    return image->order == CLK_RGBA && image->type == CLK_UNORM_INT8;
}
HELPER bool is_red32(Image image) { return image->order == CLK_R && image->type == CLK_FLOAT; }

// Which coordinates an image type has. A layer always counts as z.
typedef enum { SHAPE_BUFFER, SHAPE_1D, SHAPE_1D_ARRAY, SHAPE_2D, SHAPE_2D_ARRAY, SHAPE_3D } Shape;

HELPER uint dimensions(Shape shape) { return shape == SHAPE_3D ? 3 : shape >= SHAPE_2D ? 2 : 1; }
HELPER bool has_y(Shape shape) { return dimensions(shape) > 1; }
HELPER bool has_z(Shape shape) { return shape > SHAPE_1D && shape != SHAPE_2D; }

// Turns any image's coordinates into (x, y, z).
#define WIDEN(T)                                                          \
    HELPER T##3 widen(Shape shape, T at) { return (T##3)(at, 0, 0); }     \
    HELPER T##3 widen(Shape shape, T##2 at) {                             \
        return shape == SHAPE_2D ? (T##3)(at, 0) : (T##3)(at.x, 0, at.y); \
    }                                                                     \
    HELPER T##3 widen(Shape shape, T##4 at) { return at.xyz; }
WIDEN(int)
WIDEN(float)

HELPER bool contains(Image image, Shape shape, int3 at) {
    bool x = (uint)at.x < image->width, y = (uint)at.y < image->height,
         z = (uint)at.z < image->depth;
    return x && (y || !has_y(shape)) && (z || !has_z(shape));
}

// The image must contain the coordinates.
HELPER global void *pixel_address(Image image, Shape shape, int3 at) {
    ulong offset = (ulong)(uint)at.x * image->pixel_size;
    if (has_y(shape)) offset += (uint)at.y * image->row_pitch;
    if (has_z(shape)) offset += (uint)at.z * image->slice_pitch;
    return image->pixels + offset;
}

// These lists apply M to each image type, with its shape and the width of its coordinate vector.
#define FOR_SAMPLED_IMAGES(M, ...)                     \
    M(image1d_t, SHAPE_1D, , __VA_ARGS__)              \
    M(image1d_array_t, SHAPE_1D_ARRAY, 2, __VA_ARGS__) \
    M(image2d_t, SHAPE_2D, 2, __VA_ARGS__)             \
    M(image2d_array_t, SHAPE_2D_ARRAY, 4, __VA_ARGS__) \
    M(image3d_t, SHAPE_3D, 4, __VA_ARGS__)
#define FOR_COLOR_IMAGES(M, ...) \
    FOR_SAMPLED_IMAGES(M, __VA_ARGS__) M(image1d_buffer_t, SHAPE_BUFFER, , __VA_ARGS__)
#define FOR_DEPTH_IMAGES(M, ...)                 \
    M(image2d_depth_t, SHAPE_2D, 2, __VA_ARGS__) \
    M(image2d_array_depth_t, SHAPE_2D_ARRAY, 4, __VA_ARGS__)
