// Between a pixel's bytes and its colour.
//
// The format is known only at run time, but it is the same in every lane, so its branches are scalar ones. The steps
// (pixel size, channel type, channel order) are independent, which keeps the code the sum of their cases and not the
// product.
#pragma once

#include "descriptor.h"

// Whether the type is in a set. The types lie within 32 of the first.
#define TYPE_BIT(type) (1u << ((type) - CLK_SNORM_INT8))
HELPER bool is_among(int type, uint set) { return set >> (type - CLK_SNORM_INT8) & 1; }

HELPER bool is_8_bit(int type) {
    return is_among(type, TYPE_BIT(CLK_SNORM_INT8) | TYPE_BIT(CLK_UNORM_INT8) | TYPE_BIT(CLK_SIGNED_INT8) |
                              TYPE_BIT(CLK_UNSIGNED_INT8));
}
HELPER bool is_32_bit(int type) { return type == CLK_SIGNED_INT32 || type == CLK_UNSIGNED_INT32; }
HELPER bool is_signed_normalized(int type) { return type <= CLK_SNORM_INT16; }

// These two are for types of 8 or 16 bits.
HELPER uint channel_bits(int type) { return is_8_bit(type) ? 8 : 16; }
HELPER uint channel_mask(int type) { return is_8_bit(type) ? 0xff : 0xffff; }

// The stored integer that stands for 1.0.
HELPER float normalized_one(int type) {
    return is_signed_normalized(type) ? (is_8_bit(type) ? 127.0f : 32767.0f) : (is_8_bit(type) ? 255.0f : 65535.0f);
}

// Each of these, times the integer for 1.0, rounds to exactly 1.0.
HELPER float normalized_step(int type) {
    return is_signed_normalized(type) ? (is_8_bit(type) ? (float)(1.0 / 127) : (float)(1.0 / 32767))
                                      : (is_8_bit(type) ? (float)(1.0 / 255) : (float)(1.0 / 65535));
}

HELPER uint4 load_pixel(Image image, global void *pixel) {
    uint size = image->pixel_size;
    if (size == 16) return *(global uint4 *)pixel;
    if (size == 4) return (uint4)(*(global uint *)pixel, 0, 0, 0);
    if (size == 8) return (uint4)(*(global uint2 *)pixel, 0, 0);
    return (uint4)(size == 1 ? *(global uchar *)pixel : *(global ushort *)pixel, 0, 0, 0);
}

HELPER void store_pixel(Image image, global void *pixel, uint4 bits) {
    uint size = image->pixel_size;
    if (size == 16) *(global uint4 *)pixel = bits;
    else if (size == 4) *(global uint *)pixel = bits.x;
    else if (size == 8) *(global uint2 *)pixel = bits.lo;
    else if (size == 2) *(global ushort *)pixel = bits.x;
    else *(global uchar *)pixel = bits.x;
}

// Separates channels of 8 or 16 bits, and extends their signs.
HELPER int4 unpack(int type, uint4 bits) {
    uint width = channel_bits(type), upper = is_8_bit(type) ? bits.x >> 16 : bits.y;
    return (int4)(__builtin_amdgcn_sbfe(bits.x, 0, width), __builtin_amdgcn_sbfe(bits.x, width, width),
                  __builtin_amdgcn_sbfe(upper, 0, width), __builtin_amdgcn_sbfe(upper, width, width));
}

HELPER uint4 pack(int type, int4 channels) {
    uint4 narrow = as_uint4(channels) & channel_mask(type);
    uint2 pairs = narrow.even | narrow.odd << channel_bits(type);
    return (uint4)(is_8_bit(type) ? pairs.x | pairs.y << 16 : pairs.x, pairs.y, 0, 0);
}

// The transfer function, arranged so that 1.0 stays exact.
HELPER float from_srgb(float c) {
    float curve = __builtin_amdgcn_exp2f(2.4f * __builtin_amdgcn_logf(fma(c - 1.0f, (float)(1 / 1.055), 1.0f)));
    return c <= 0.04045f ? c * (float)(1 / 12.92) : curve;
}

// The decoders leave the channels in the order of memory.
HELPER float4 decode_float4(Image image, uint4 bits) {
    int type = image->type;
    if (type == CLK_FLOAT) return as_float4(bits);
    if (type == CLK_HALF_FLOAT) return __builtin_convertvector(as_half4(bits.lo), float4);
    int4 integers = unpack(type, bits) & (is_signed_normalized(type) ? -1 : (int)channel_mask(type));
    float4 channels = __builtin_elementwise_max(__builtin_convertvector(integers, float4) * normalized_step(type),
                                                (float4)-1.0f);
    if (image->order >= CLK_sRGB) channels.xyz = (float3)(from_srgb(channels.x), from_srgb(channels.y), from_srgb(channels.z));
    return channels;
}

HELPER int4 decode_int4(Image image, uint4 bits) {
    return is_32_bit(image->type) ? as_int4(bits) : unpack(image->type, bits);
}

HELPER uint4 decode_uint4(Image image, uint4 bits) {
    return is_32_bit(image->type) ? bits : as_uint4(unpack(image->type, bits)) & channel_mask(image->type);
}

HELPER uint4 encode(int type, float4 channels) {
    if (type == CLK_FLOAT) return as_uint4(channels);
    if (type == CLK_HALF_FLOAT) return (uint4)(as_uint2(__builtin_convertvector(channels, half4)), 0, 0);
    float one = normalized_one(type), lowest = is_signed_normalized(type) ? -one - 1 : 0;
    float4 scaled = channels == channels ? rint(channels * one) : 0;
    return pack(type, __builtin_convertvector(fmin(fmax(scaled, lowest), one), int4));
}

HELPER uint4 encode(int type, int4 channels) {
    int highest = channel_mask(type) / 2;
    return is_32_bit(type) ? as_uint4(channels) : pack(type, clamp(channels, -highest - 1, highest));
}

HELPER uint4 encode(int type, uint4 channels) {
    return is_32_bit(type) ? channels : pack(type, as_int4(min(channels, channel_mask(type))));
}

// Channels that a pixel lacks arrive as zero. So does the whole of a border pixel, which then comes out opaque exactly
// when the order has no alpha, as the specification wants.
#define ORDERS(T)                                                                                                      \
    HELPER T##4 to_rgba(int order, T##4 c) {                                                                           \
        if (order == CLK_RGBA || order == CLK_sRGBA) return c;                                                         \
        bool swapped = order == CLK_BGRA || order == CLK_sBGRA, rotated = order == CLK_ARGB;                           \
        bool grey = order == CLK_INTENSITY || order == CLK_LUMINANCE;                                                  \
        if (order == CLK_R || order == CLK_RG) return (T##4)(c.xyz, 1);                                                \
        if (swapped || rotated) return swapped ? c.zyxw : c.yzwx;                                                      \
        if (grey) return (T##4)(c.xxx, order == CLK_LUMINANCE ? 1 : c.x);                                              \
        return order == CLK_A ? c.wwwx : c.xwwy;                                                                       \
    }                                                                                                                  \
    HELPER T##4 from_rgba(int order, T##4 c) {                                                                         \
        if (order == CLK_BGRA) return c.zyxw;                                                                          \
        if (order == CLK_ARGB) return c.wxyz;                                                                          \
        return (T##4)(order == CLK_A ? c.w : c.x, order == CLK_RA ? c.w : c.y, c.zw);                                  \
    }
ORDERS(float)
ORDERS(int)
ORDERS(uint)
