// Reading and sampling images. Every coordinate is clamped to the image before memory is touched.

#include "descriptor.h"

// A sampler has the type of a pointer, but its value is just its CLK_* bits. Clang calls this for
// the samplers that a program declares.
__attribute__((always_inline)) constant void *__translate_sampler_initializer(uint bits) {
    return (constant void *)(ulong)bits;
}

#define SAMPLER(sampler) ((uint)(ulong)__builtin_astype(sampler, constant void *))

HELPER uint addressing(uint sampler) { return sampler & 0xe; }

HELPER int3 clamp_to_image(Image image, int3 at) {
    int3 last = (int3)(image->width, image->height, image->depth) - 1;
    return __builtin_elementwise_min(__builtin_elementwise_max(at, (int3)0), last);
}

// Loads a pixel of up to 8 bytes. The format is the same in every lane, so these are cheap scalar
// branches.
HELPER ulong load_narrow(Image image, global void *pixel) {
    uint size = image->pixel_size;
    if (size >= 4) return size > 4 ? *(global ulong *)pixel : *(global uint *)pixel;
    return size > 1 ? *(global ushort *)pixel : *(global uchar *)pixel;
}

// Extracts the bits of red, green, blue and alpha. A border pixel is passed as all zero bits. It
// then comes out opaque exactly when the format has no alpha, as the specification requires.
HELPER uint4 decode_uint4(Image image, ulong bits) {
    uint4 channels = __builtin_convertvector(
        (ulong4)bits >> __builtin_convertvector(image->shift, ulong4), uint4);
    return (channels & image->read_mask) | (uint4)(0, 0, 0, image->opaque);
}

HELPER int4 decode_int4(Image image, ulong bits) {
    return as_int4(decode_uint4(image, bits) << image->sign_shift) >> image->sign_shift;
}

// The sRGB transfer function, arranged so that 1.0 stays exact.
HELPER float3 from_srgb(float3 c) {
    return c <= 0.04045f ? c * (float)(1 / 12.92)
                         : native_powr((c - 1) * (float)(1 / 1.055) + 1, (float3)2.4f);
}

HELPER float4 decode_float4(Image image, ulong bits) {
    int4 channels = decode_int4(image, bits);
    if (image->type > CLK_HALF_FLOAT) return as_float4(channels);
    if (image->type > CLK_UNORM_INT16)
        return __builtin_convertvector(as_half4(__builtin_convertvector(channels, short4)), float4);
    // This divides with correct rounding, as texture units do. Programs rely on that when they
    // multiply the result back and truncate it.
    float4 whole = __builtin_convertvector(channels, float4);
    float step_error = fma(-image->step, image->one, 1) * image->step;
    float4 color =
        __builtin_elementwise_max(fma(whole, image->step, whole * step_error), (float4)-1);
    return image->order >= CLK_sRGB ? (float4)(from_srgb(color.xyz), color.w) : color;
}

#define READER(T)                                                                              \
    SHARED T read_##T(Image image, Shape shape, uint sampler, int3 at) {                       \
        int3 inside = clamp_to_image(image, at);                                               \
        /* Layers have no border. */                                                           \
        if (shape != SHAPE_3D) at.z = inside.z;                                                \
        bool border = addressing(sampler) == CLK_ADDRESS_CLAMP && !contains(image, shape, at); \
        global void *pixel = pixel_address(image, shape, inside);                              \
        if (image->pixel_size > 8) {                                                           \
            T color = *(global T *)pixel;                                                      \
            return border ? 0 : color;                                                         \
        }                                                                                      \
        ulong bits = load_narrow(image, pixel);                                                \
        return decode_##T(image, border ? 0 : bits);                                           \
    }
READER(float4)
READER(int4)
READER(uint4)

// A coordinate in pixels, folded into the image if the sampler repeats.
HELPER float unnormalize(uint sampler, float coordinate, int size) {
    if (addressing(sampler) == CLK_ADDRESS_REPEAT) coordinate -= floor(coordinate);
    if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT)
        coordinate = fabs(coordinate - 2 * rint(0.5f * coordinate));
    return sampler & CLK_NORMALIZED_COORDS_TRUE ? coordinate * size : coordinate;
}

// Converts a whole number to an index. Huge values and NaN give an index outside the image, to
// which 1 can be added without overflow.
HELPER int to_index(float whole) { return fmin(fmax(whole, -2.0f), 0x1p30f); }

// Wraps an index around if the sampler repeats. The index is at most one pixel outside the image.
HELPER int wrap(uint sampler, int index, int size) {
    return addressing(sampler) != CLK_ADDRESS_REPEAT ? index
           : index < 0                               ? size - 1
           : index >= size                           ? 0
                                                     : index;
}

HELPER int nearest_index(uint sampler, float coordinate, int size) {
    return wrap(sampler, to_index(floor(unnormalize(sampler, coordinate, size))), size);
}

HELPER int3 nearest(Image image, Shape shape, uint sampler, float3 at) {
    return (int3)(nearest_index(sampler, at.x, image->width),
                  nearest_index(sampler, at.y, image->height),
                  shape == SHAPE_3D ? nearest_index(sampler, at.z, image->depth)
                                    : to_index(rint(at.z)));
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

// Linear filtering. The loop stays rolled, so that each call holds one copy of the decoder instead
// of up to eight.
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
        sum = fma(weight, read_float4(image, shape, sampler, pixel), sum);
    }
    return sum;
}

SHARED float4 read_float4(Image image, Shape shape, uint sampler, float3 at) {
    if (sampler & CLK_FILTER_LINEAR) return blend(image, shape, sampler, at);
    return read_float4(image, shape, sampler, nearest(image, shape, sampler, at));
}

// Integers are never filtered.
#define NEAREST_READER(T)                                                           \
    SHARED T read_##T(Image image, Shape shape, uint sampler, float3 at) {          \
        return read_##T(image, shape, sampler, nearest(image, shape, sampler, at)); \
    }
NEAREST_READER(int4)
NEAREST_READER(uint4)

#define read_half4(...) __builtin_convertvector(read_float4(__VA_ARGS__), half4)
#define read_float(...) read_float4(__VA_ARGS__).x

#define READ(T, shape, sampler) read_##T(DESCRIPTOR(image), shape, sampler, widen(shape, at))

#define SAMPLED(Type, shape, N, name, T)                                          \
    INLINE_BUILTIN T name(read_only Type image, sampler_t sampler, int##N at) {   \
        return READ(T, shape, SAMPLER(sampler));                                  \
    }                                                                             \
    INLINE_BUILTIN T name(read_only Type image, sampler_t sampler, float##N at) { \
        return READ(T, shape, SAMPLER(sampler));                                  \
    }

#define UNSAMPLED(Type, shape, N, name, T)                    \
    INLINE_BUILTIN T name(read_only Type image, int##N at) {  \
        return READ(T, shape, CLK_ADDRESS_NONE);              \
    }                                                         \
    INLINE_BUILTIN T name(read_write Type image, int##N at) { \
        return READ(T, shape, CLK_ADDRESS_NONE);              \
    }

#define FAMILY(...) \
    FOR_SAMPLED_IMAGES(SAMPLED, __VA_ARGS__) FOR_COLOR_IMAGES(UNSAMPLED, __VA_ARGS__)
FAMILY(read_imagef, float4)
FAMILY(read_imageh, half4)
FAMILY(read_imagei, int4)
FAMILY(read_imageui, uint4)
FOR_DEPTH_IMAGES(SAMPLED, read_imagef, float)
FOR_DEPTH_IMAGES(UNSAMPLED, read_imagef, float)
