// The built-ins that write images.

#include "software_write.h"
#include "texture_units.h"

#define PUTTER(T)                                                                   \
    HELPER void put(Image image, Shape shape, int3 at, T color) {                   \
        if (__ochre_texture_units) store_texel(image, shape, at, as_float4(color)); \
        else write(image, shape, at, color);                                        \
    }
PUTTER(float4)
PUTTER(int4)
PUTTER(uint4)

HELPER void put(Image image, Shape shape, int3 at, half4 color) {
    put(image, shape, at, __builtin_convertvector(color, float4));
}

HELPER void put(Image image, Shape shape, int3 at, float depth) {
    put(image, shape, at, (float4)depth);
}

#define WRITE(access, Type, shape, N, name, T)                        \
    INLINE_BUILTIN void name(access Type image, int##N at, T color) { \
        put(DESCRIPTOR(image), shape, widen(shape, at), color);       \
    }
#define WRITES(...) WRITE(write_only, __VA_ARGS__) WRITE(read_write, __VA_ARGS__)

FOR_COLOR_IMAGES(WRITES, write_imagef, float4)
FOR_COLOR_IMAGES(WRITES, write_imageh, half4)
FOR_COLOR_IMAGES(WRITES, write_imagei, int4)
FOR_COLOR_IMAGES(WRITES, write_imageui, uint4)
FOR_DEPTH_IMAGES(WRITES, write_imagef, float)
