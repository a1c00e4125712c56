// Writing images. A write outside the image does nothing.

#include "format.h"

#define WRITER(T)                                                                                                      \
    SHARED void write(Image image, Shape shape, int3 at, T color) {                                                    \
        if (!contains(image, shape, at)) return;                                                                       \
        store_pixel(image, pixel_address(image, shape, at), encode(image->type, from_rgba(image->order, color)));      \
    }
WRITER(float4)
WRITER(int4)
WRITER(uint4)

HELPER void write(Image image, Shape shape, int3 at, half4 color) {
    write(image, shape, at, __builtin_convertvector(color, float4));
}

HELPER void write(Image image, Shape shape, int3 at, float depth) { write(image, shape, at, (float4)depth); }

#define WRITE(access, Type, shape, N, name, T)                                                                         \
    INLINE_BUILTIN void name(access Type image, int##N at, T color) {                                                  \
        write(DESCRIPTOR(image), shape, widen(shape, at), color);                                                      \
    }
#define WRITES(...) WRITE(write_only, __VA_ARGS__) WRITE(read_write, __VA_ARGS__)

FOR_COLOR_IMAGES(WRITES, write_imagef, float4)
FOR_COLOR_IMAGES(WRITES, write_imageh, half4)
FOR_COLOR_IMAGES(WRITES, write_imagei, int4)
FOR_COLOR_IMAGES(WRITES, write_imageui, uint4)
FOR_DEPTH_IMAGES(WRITES, write_imagef, float)
