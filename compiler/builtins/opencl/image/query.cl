// An image's size and format.

#include "descriptor.h"

#define QUERY(Result, name, Type, answer)                   \
    INLINE_BUILTIN Result get_image_##name(Type argument) { \
        Image image = DESCRIPTOR(argument);                 \
        return answer;                                      \
    }

#define ANY(Type)                                    \
    QUERY(int, width, Type, image->width)            \
    QUERY(int, channel_data_type, Type, image->type) \
    QUERY(int, channel_order, Type, image->order)
#define HEIGHT(Type) ANY(Type) QUERY(int, height, Type, image->height)
#define FLAT(Type) HEIGHT(Type) QUERY(int2, dim, Type, (int2)(image->width, image->height))
#define LAYERS(Type) QUERY(size_t, array_size, Type, image->depth)

#define QUERIES(access)                               \
    ANY(access image1d_t)                             \
    ANY(access image1d_buffer_t)                      \
    ANY(access image1d_array_t)                       \
    FLAT(access image2d_t)                            \
    FLAT(access image2d_depth_t)                      \
    FLAT(access image2d_array_t)                      \
    FLAT(access image2d_array_depth_t)                \
    LAYERS(access image1d_array_t)                    \
    LAYERS(access image2d_array_t)                    \
    LAYERS(access image2d_array_depth_t)              \
    HEIGHT(access image3d_t)                          \
    QUERY(int, depth, access image3d_t, image->depth) \
    QUERY(int4, dim, access image3d_t, (int4)(image->width, image->height, image->depth, 0))

QUERIES(read_only)
QUERIES(write_only)
QUERIES(read_write)
