// Writing images with ordinary instructions. A write outside the image does nothing.
#pragma once

#include "descriptor.h"

// Converts a colour to the channels of a pixel of up to 8 bytes. The bits above each channel may
// hold anything, since `store_narrow` masks them.
HELPER uint4 encode(Image image, float4 color) {
    if (image->type > CLK_HALF_FLOAT) return as_uint4(color);
    if (image->type > CLK_UNORM_INT16)
        return __builtin_convertvector(as_ushort4(__builtin_convertvector(color, half4)), uint4);
    float lowest = image->sign_shift ? -image->one - 1 : 0;
    float4 scaled = color == color ? rint(color * image->one) : 0;
    return as_uint4(__builtin_convertvector(fmin(fmax(scaled, lowest), image->one), int4));
}

HELPER uint4 encode(Image image, int4 color) {
    int highest = INT_MAX >> image->sign_shift;
    return as_uint4(clamp(color, ~highest, highest));
}

HELPER uint4 encode(Image image, uint4 color) { return min(color, image->write_mask); }

HELPER void store_narrow(Image image, global void *pixel, uint4 channels) {
    ulong4 placed = __builtin_convertvector(channels & image->write_mask, ulong4)
                    << __builtin_convertvector(image->shift, ulong4);
    ulong bits = placed.x | placed.y | placed.z | placed.w;
    uint size = image->pixel_size;
    if (size >= 4) {
        if (size > 4) *(global ulong *)pixel = bits;
        else *(global uint *)pixel = bits;
    } else {
        if (size > 1) *(global ushort *)pixel = bits;
        else *(global uchar *)pixel = bits;
    }
}

// Writes a colour if its format has a short route. Says whether it has.
HELPER bool store_directly(Image image, global void *pixel, float4 color) {
    if (is_red32(image)) {
        *(global float *)pixel = color.x;
    } else if (is_rgba8(image)) {
        // `fmax` turns NaN into 0.
        float4 scaled = rint(fmin(fmax(color, 0), 1) * 255);
        *(global uchar4 *)pixel = __builtin_convertvector(scaled, uchar4);
    } else {
        return false;
    }
    return true;
}
HELPER bool store_directly(Image image, global void *pixel, int4 color) { return false; }
HELPER bool store_directly(Image image, global void *pixel, uint4 color) { return false; }

#define WRITER(T)                                                   \
    SHARED void write(Image image, Shape shape, int3 at, T color) { \
        if (!contains(image, shape, at)) return;                    \
        global void *pixel = pixel_address(image, shape, at);       \
        if (image->pixel_size > 8) *(global T *)pixel = color;      \
        else if (!store_directly(image, pixel, color))              \
            store_narrow(image, pixel, encode(image, color));       \
    }
WRITER(float4)
WRITER(int4)
WRITER(uint4)
