// Reading and sampling images with ordinary instructions. Every coordinate is clamped to the image
// before memory is touched.
#pragma once

#include "descriptor.h"
#include "sampler.h"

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

// Divides by the integer that stands for 1.0 with correct rounding, as texture units do. Programs
// rely on that when they multiply the result back and truncate it.
HELPER float4 scale_down(float4 whole, float one, float step) {
    return fma(whole, step, whole * (fma(-step, one, 1) * step));
}

HELPER float4 decode_rgba8(ulong bits) {
    return scale_down(__builtin_convertvector(as_uchar4((uint)bits), float4), 255, 1.0f / 255);
}

HELPER float4 decode_float4(Image image, ulong bits) {
    if (is_rgba8(image)) return decode_rgba8(bits);
    if (is_red32(image)) return (float4)(as_float((uint)bits), 0, 0, 1);
    int4 channels = decode_int4(image, bits);
    if (image->type > CLK_HALF_FLOAT) return as_float4(channels);
    if (image->type > CLK_UNORM_INT16)
        return __builtin_convertvector(as_half4(__builtin_convertvector(channels, short4)), float4);
    float4 whole = __builtin_convertvector(channels, float4);
    float4 color =
        __builtin_elementwise_max(scale_down(whole, image->one, image->step), (float4)-1);
    return image->order >= CLK_sRGB ? (float4)(from_srgb(color.xyz), color.w) : color;
}

HELPER bool is_border(Image image, Shape shape, uint sampler, int3 at) {
    // Layers have no border.
    if (shape != SHAPE_3D) at.z = 0;
    return addressing(sampler) == CLK_ADDRESS_CLAMP && !contains(image, shape, at);
}

HELPER global void *nearest_address(Image image, Shape shape, int3 at) {
    return pixel_address(image, shape, clamp_to_image(image, at));
}

#define READER(T)                                                        \
    SHARED T read_##T(Image image, Shape shape, uint sampler, int3 at) { \
        bool border = is_border(image, shape, sampler, at);              \
        global void *pixel = nearest_address(image, shape, at);          \
        if (image->pixel_size > 8) {                                     \
            T color = *(global T *)pixel;                                \
            return border ? 0 : color;                                   \
        }                                                                \
        ulong bits = load_narrow(image, pixel);                          \
        return decode_##T(image, border ? 0 : bits);                     \
    }
READER(float4)
READER(int4)
READER(uint4)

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

// Loads the pixels at up to four addresses, with one choice of size for all, so that the loads are
// in flight together.
HELPER ulong4 load_narrow(Image image, global void *pixels[4], uint count) {
    ulong4 bits = 0;
#define LOAD_ALL(T) \
    _Pragma("unroll") for (uint i = 0; i < count; i++) bits[i] = *(global T *)pixels[i]
    switch (image->pixel_size) {
    case 8: LOAD_ALL(ulong); break;
    case 4: LOAD_ALL(uint); break;
    case 2: LOAD_ALL(ushort); break;
    default: LOAD_ALL(uchar);
    }
    return bits;
}

// Filters within one slice or layer, and multiplies the result by `scale`.
HELPER float4 blend_slice(Image image, Shape shape, uint sampler, Span x, Span y, int z,
                          float scale) {
    uint count = has_y(shape) ? 4 : 2;
    global void *pixels[4];
    bool border[4];
    float4 weights = scale, sum = 0;
#pragma unroll
    for (uint i = 0; i < count; i++) {
        float weight = scale;
        int3 at = (int3)(pick(x, i & 1, &weight), has_y(shape) ? pick(y, i & 2, &weight) : 0, z);
        pixels[i] = nearest_address(image, shape, at);
        border[i] = is_border(image, shape, sampler, at);
        weights[i] = weight;
    }
    if (image->pixel_size > 8) {
#pragma unroll
        for (uint i = 0; i < count; i++) {
            float4 color = *(global float4 *)pixels[i];
            sum = fma(weights[i], border[i] ? 0 : color, sum);
        }
        return sum;
    }
    ulong4 bits = load_narrow(image, pixels, count);
#pragma unroll
    for (uint i = 0; i < count; i++) bits[i] = border[i] ? 0 : bits[i];
    if (is_rgba8(image)) {
#pragma unroll
        for (uint i = 0; i < count; i++) sum = fma(weights[i], decode_rgba8(bits[i]), sum);
        return sum;
    }
    // This loop stays rolled, so that each call holds one copy of the general decoder.
#pragma nounroll
    for (uint i = 0; i < count; i++) {
        sum = fma(weights.x, decode_float4(image, bits.x), sum);
        weights = weights.yzwx;
        bits = bits.yzwx;
    }
    return sum;
}

HELPER float4 blend(Image image, Shape shape, uint sampler, float3 at) {
    Span x = span(sampler, at.x, image->width), y = span(sampler, at.y, image->height);
    if (shape != SHAPE_3D) return blend_slice(image, shape, sampler, x, y, to_index(rint(at.z)), 1);
    Span z = span(sampler, at.z, image->depth);
    float4 sum = 0;
#pragma nounroll
    for (uint upper = 0; upper < 2; upper++) {
        float weight = 1;
        int slice = pick(z, upper, &weight);
        sum += blend_slice(image, shape, sampler, x, y, slice, weight);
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
