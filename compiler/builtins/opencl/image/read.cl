// Reading and sampling images. Every coordinate is clamped to the image before memory is touched.

#include "format.h"

// A sampler is its CLK_* bits, dressed as a pointer. Clang calls this for the samplers that a program declares.
__attribute__((always_inline)) constant void *__translate_sampler_initializer(uint bits) {
    return (constant void *)(ulong)bits;
}

#define SAMPLER(sampler) ((uint)(ulong)__builtin_astype(sampler, constant void *))

HELPER uint addressing(uint sampler) { return sampler & 0xe; }

HELPER int clamp_index(int index, int size) { return __builtin_elementwise_min(__builtin_elementwise_max(index, 0), size - 1); }

// The bits of a pixel, or of the border.
HELPER uint4 fetch(Image image, Shape shape, uint sampler, int3 at) {
    int3 inside = (int3)(clamp_index(at.x, image->width), clamp_index(at.y, image->height), clamp_index(at.z, image->depth));
    uint4 bits = load_pixel(image, pixel_address(image, shape, inside));
    // Layers have no border.
    if (shape != SHAPE_3D) at.z = inside.z;
    return addressing(sampler) == CLK_ADDRESS_CLAMP && !contains(image, shape, at) ? 0 : bits;
}

// A coordinate in pixels, folded into the image if the sampler repeats.
HELPER float unnormalize(uint sampler, float coordinate, int size) {
    if (addressing(sampler) == CLK_ADDRESS_REPEAT) coordinate -= floor(coordinate);
    if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT) coordinate = fabs(coordinate - 2 * rint(0.5f * coordinate));
    return sampler & CLK_NORMALIZED_COORDS_TRUE ? coordinate * size : coordinate;
}

// Huge values and NaN land outside the image, with room to add one.
HELPER int to_index(float whole) { return fmin(fmax(whole, -2.0f), 0x1p30f); }

// Takes an index that is at most one outside the image.
HELPER int wrap(uint sampler, int index, int size) {
    return addressing(sampler) != CLK_ADDRESS_REPEAT ? index : index < 0 ? size - 1 : index >= size ? 0 : index;
}

HELPER int nearest_index(uint sampler, float coordinate, int size) {
    return wrap(sampler, to_index(floor(unnormalize(sampler, coordinate, size))), size);
}

HELPER int3 nearest(Image image, Shape shape, uint sampler, float3 at) {
    return (int3)(nearest_index(sampler, at.x, image->width), nearest_index(sampler, at.y, image->height),
                  shape == SHAPE_3D ? nearest_index(sampler, at.z, image->depth) : to_index(rint(at.z)));
}

// The two pixels that a coordinate lies between, on one axis.
typedef struct {
    int lower, upper;
    float upper_weight;
} Span;

HELPER Span span(uint sampler, float coordinate, int size) {
    float centred = unnormalize(sampler, coordinate, size) - 0.5f, whole = floor(centred);
    int index = to_index(whole);
    return (Span){wrap(sampler, index, size), wrap(sampler, index + 1, size), centred - whole};
}

HELPER int pick(Span span, bool upper, float *weight) {
    *weight *= upper ? span.upper_weight : 1 - span.upper_weight;
    return upper ? span.upper : span.lower;
}

// A loop, so that a call holds one copy of the decoder and not eight.
HELPER float4 blend(Image image, Shape shape, uint sampler, float3 at) {
    Span x = span(sampler, at.x, image->width), y = span(sampler, at.y, image->height);
    Span z = span(sampler, at.z, image->depth);
    float4 sum = 0;
#pragma nounroll
    for (uint corner = 0; corner < 1u << dimensions(shape); corner++) {
        float weight = 1;
        int3 pixel;
        pixel.x = pick(x, corner & 1, &weight);
        pixel.y = has_y(shape) ? pick(y, corner & 2, &weight) : 0;
        pixel.z = shape == SHAPE_3D ? pick(z, corner & 4, &weight) : to_index(rint(at.z));
        sum = fma(weight, decode_float4(image, fetch(image, shape, sampler, pixel)), sum);
    }
    return sum;
}

// The readers leave the channels in the order of memory. Only floats at float coordinates can be filtered.
#define READER(T)                                                                                                      \
    SHARED T read_##T(Image image, Shape shape, uint sampler, int3 at) {                                               \
        return decode_##T(image, fetch(image, shape, sampler, at));                                                    \
    }
#define UNFILTERED_READER(T)                                                                                           \
    READER(T)                                                                                                          \
    SHARED T read_##T(Image image, Shape shape, uint sampler, float3 at) {                                             \
        return read_##T(image, shape, sampler, nearest(image, shape, sampler, at));                                    \
    }
UNFILTERED_READER(int4)
UNFILTERED_READER(uint4)
READER(float4)

SHARED float4 read_float4(Image image, Shape shape, uint sampler, float3 at) {
    if (sampler & CLK_FILTER_LINEAR) return blend(image, shape, sampler, at);
    return read_float4(image, shape, sampler, nearest(image, shape, sampler, at));
}

#define COLOR(Result, T)                                                                                               \
    SHARED Result finish_##Result(Image image, T channels) {                                                           \
        return __builtin_convertvector(to_rgba(image->order, channels), Result);                                       \
    }
COLOR(float4, float4)
COLOR(half4, float4)
COLOR(int4, int4)
COLOR(uint4, uint4)
HELPER float finish_float(Image image, float4 channels) { return channels.x; }

#define READ(Result, T, shape, sampler)                                                                                \
    finish_##Result(DESCRIPTOR(image), read_##T(DESCRIPTOR(image), shape, sampler, widen(shape, at)))

#define SAMPLED(Type, shape, N, name, Result, T)                                                                       \
    INLINE_BUILTIN Result name(read_only Type image, sampler_t sampler, int##N at) {                                   \
        return READ(Result, T, shape, SAMPLER(sampler));                                                               \
    }                                                                                                                  \
    INLINE_BUILTIN Result name(read_only Type image, sampler_t sampler, float##N at) {                                 \
        return READ(Result, T, shape, SAMPLER(sampler));                                                               \
    }

#define UNSAMPLED(Type, shape, N, name, Result, T)                                                                     \
    INLINE_BUILTIN Result name(read_only Type image, int##N at) { return READ(Result, T, shape, CLK_ADDRESS_NONE); }   \
    INLINE_BUILTIN Result name(read_write Type image, int##N at) { return READ(Result, T, shape, CLK_ADDRESS_NONE); }

#define FAMILY(...) FOR_SAMPLED_IMAGES(SAMPLED, __VA_ARGS__) FOR_COLOR_IMAGES(UNSAMPLED, __VA_ARGS__)
FAMILY(read_imagef, float4, float4)
FAMILY(read_imageh, half4, float4)
FAMILY(read_imagei, int4, int4)
FAMILY(read_imageui, uint4, uint4)
FOR_DEPTH_IMAGES(SAMPLED, read_imagef, float, float4)
FOR_DEPTH_IMAGES(UNSAMPLED, read_imagef, float, float4)
