// Reading and writing images with the GPU's texture units.
//
// A texture unit converts every format, and never touches memory outside the image. It returns
// bits, so integers pass through here as floats.
#pragma once

#include "descriptor.h"
#include "sampler.h"

// Declares the three instructions for one shape, whose coordinates have the types given.
#define INSTRUCTIONS(shape, INTS, FLOATS)                                                     \
    float4 image_load_##shape(uint channels, INTS, uint8 image, int, int)                     \
        INTRINSIC("amdgcn.image.load." #shape ".v4f32.i32.v8i32");                             \
    void image_store_##shape(float4 color, uint channels, INTS, uint8 image, int, int)        \
        INTRINSIC("amdgcn.image.store." #shape ".v4f32.i32.v8i32");                            \
    float4 image_sample_##shape(uint channels, FLOATS, uint8 image, uint4 sampler, bool, int, \
                                int)                                                          \
        INTRINSIC("amdgcn.image.sample.lz." #shape ".v4f32.f32.v8i32.v4i32");
#define TWO(T) T, T
#define THREE(T) T, T, T
INSTRUCTIONS(1d, int, float)
INSTRUCTIONS(1darray, TWO(int), TWO(float))
INSTRUCTIONS(2d, TWO(int), TWO(float))
INSTRUCTIONS(2darray, THREE(int), THREE(float))
INSTRUCTIONS(3d, THREE(int), THREE(float))

float4 buffer_load(uint4 buffer, int index, int, int, int)
    INTRINSIC("amdgcn.struct.buffer.load.format.v4f32");
void buffer_store(float4 color, uint4 buffer, int index, int, int, int)
    INTRINSIC("amdgcn.struct.buffer.store.format.v4f32");

enum { ALL_CHANNELS = 0xf };

HELPER uint8 image_words(Image image) { return (uint8)(image->hardware[0], image->hardware[1]); }

HELPER float4 load_texel(Image image, Shape shape, int3 at) {
    uint8 words = image_words(image);
    switch (shape) {
    case SHAPE_BUFFER: return buffer_load(words.lo, at.x, 0, 0, 0);
    case SHAPE_1D: return image_load_1d(ALL_CHANNELS, at.x, words, 0, 0);
    case SHAPE_1D_ARRAY: return image_load_1darray(ALL_CHANNELS, at.x, at.z, words, 0, 0);
    case SHAPE_2D: return image_load_2d(ALL_CHANNELS, at.x, at.y, words, 0, 0);
    case SHAPE_2D_ARRAY: return image_load_2darray(ALL_CHANNELS, at.x, at.y, at.z, words, 0, 0);
    default: return image_load_3d(ALL_CHANNELS, at.x, at.y, at.z, words, 0, 0);
    }
}

HELPER void store_texel(Image image, Shape shape, int3 at, float4 color) {
    uint8 words = image_words(image);
    switch (shape) {
    case SHAPE_BUFFER: buffer_store(color, words.lo, at.x, 0, 0, 0); break;
    case SHAPE_1D: image_store_1d(color, ALL_CHANNELS, at.x, words, 0, 0); break;
    case SHAPE_1D_ARRAY: image_store_1darray(color, ALL_CHANNELS, at.x, at.z, words, 0, 0); break;
    case SHAPE_2D: image_store_2d(color, ALL_CHANNELS, at.x, at.y, words, 0, 0); break;
    case SHAPE_2D_ARRAY:
        image_store_2darray(color, ALL_CHANNELS, at.x, at.y, at.z, words, 0, 0);
        break;
    default: image_store_3d(color, ALL_CHANNELS, at.x, at.y, at.z, words, 0, 0);
    }
}

// The hardware's descriptor for a sampler, as the HSA runtime would make it. It is worked out here
// because most samplers are constants in the source, which the runtime never sees.
HELPER uint4 sampler_words(uint sampler) {
    enum { WRAP = 0, MIRROR = 1, LAST_TEXEL = 2, BORDER = 6, ON_EVERY_AXIS = 0111 };
    enum { UNNORMALIZED = 1 << 15, BILINEAR = 1 << 20 | 1 << 22, HIGHEST_LEVEL = 4095 };
    uint edge = addressing(sampler) == CLK_ADDRESS_CLAMP             ? BORDER
                : addressing(sampler) == CLK_ADDRESS_REPEAT          ? WRAP
                : addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT ? MIRROR
                                                                     : LAST_TEXEL;
    return (uint4)(edge * ON_EVERY_AXIS | (sampler & CLK_NORMALIZED_COORDS_TRUE ? 0 : UNNORMALIZED),
                   HIGHEST_LEVEL << (__ochre_isa < GFX12 ? 12 : 13),
                   sampler & CLK_FILTER_LINEAR ? BILINEAR : 0, 0);
}

HELPER float4 sample(Image image, Shape shape, uint sampler, float3 at) {
#define SAMPLE(shape, ...)                                                                     \
    image_sample_##shape(ALL_CHANNELS, __VA_ARGS__, image_words(image), sampler_words(sampler), \
                         false, 0, 0)
    switch (shape) {
    case SHAPE_1D_ARRAY: return SAMPLE(1darray, at.x, at.z);
    case SHAPE_2D: return SAMPLE(2d, at.x, at.y);
    case SHAPE_2D_ARRAY: return SAMPLE(2darray, at.x, at.y, at.z);
    case SHAPE_3D: return SAMPLE(3d, at.x, at.y, at.z);
    default: return SAMPLE(1d, at.x);
    }
}

// The sampler for coordinates that are whole numbers of pixels, and need no more folding.
HELPER uint for_whole_pixels(uint sampler) {
    return addressing(sampler) == CLK_ADDRESS_CLAMP ? CLK_ADDRESS_CLAMP : CLK_ADDRESS_CLAMP_TO_EDGE;
}

// A texture unit rounds coordinates to 1/256 of a pixel, which can reach the next pixel. So for the
// nearest filter, the pixel is chosen here.
HELPER float whole_pixel(uint sampler, float coordinate, int size) {
    float whole = floor(unnormalize(sampler, coordinate, size));
    return addressing(sampler) == CLK_ADDRESS_REPEAT && whole >= size ? 0 : whole;
}

HELPER float4 sample_texel(Image image, Shape shape, uint sampler, int3 at) {
    // A load needs no sampler and no conversion, but it would not clamp a layer.
    bool has_layers = shape == SHAPE_1D_ARRAY || shape == SHAPE_2D_ARRAY;
    if (addressing(sampler) == CLK_ADDRESS_NONE && !has_layers) return load_texel(image, shape, at);
    return sample(image, shape, for_whole_pixels(sampler), __builtin_convertvector(at, float3));
}

HELPER float4 sample_texel(Image image, Shape shape, uint sampler, float3 at) {
    if (shape != SHAPE_3D) at.z = rint(at.z);
    if (!(sampler & CLK_FILTER_LINEAR)) {
        at.x = whole_pixel(sampler, at.x, image->width);
        if (has_y(shape)) at.y = whole_pixel(sampler, at.y, image->height);
        if (shape == SHAPE_3D) at.z = whole_pixel(sampler, at.z, image->depth);
        sampler = for_whole_pixels(sampler);
    }
    return sample(image, shape, sampler, at);
}
