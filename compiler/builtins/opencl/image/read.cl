// The built-ins that read images.

#include "software_read.h"
#include "texture_units.h"

// Clang calls this for the samplers that a program declares.
__attribute__((always_inline)) constant void *__translate_sampler_initializer(uint bits) {
    return (constant void *)(ulong)bits;
}

// `allowed` has the sampler's bits that count for this type of colour.
#define FETCHERS(T, allowed)                                                          \
    HELPER T fetch_##T(Image image, Shape shape, int3 at) {                           \
        if (__ochre_texture_units) return as_##T(load_texel(image, shape, at));       \
        return read_##T(image, shape, CLK_ADDRESS_NONE, at);                          \
    }                                                                                 \
    SAMPLED_FETCHER(T, allowed, int3)                                                 \
    SAMPLED_FETCHER(T, allowed, float3)
#define SAMPLED_FETCHER(T, allowed, Coordinates)                                      \
    HELPER T fetch_##T(Image image, Shape shape, Coordinates at, uint sampler) {      \
        sampler &= allowed;                                                           \
        if (__ochre_texture_units) return as_##T(sample_texel(image, shape, sampler, at)); \
        return read_##T(image, shape, sampler, at);                                   \
    }
FETCHERS(float4, ~0)
// Integers are never filtered.
FETCHERS(int4, ~CLK_FILTER_LINEAR)
FETCHERS(uint4, ~CLK_FILTER_LINEAR)

#define fetch_half4(...) __builtin_convertvector(fetch_float4(__VA_ARGS__), half4)
#define fetch_float(...) fetch_float4(__VA_ARGS__).x

#define FETCH(T, shape, ...) fetch_##T(DESCRIPTOR(image), shape, widen(shape, at), ##__VA_ARGS__)

#define SAMPLED(Type, shape, N, name, T)                                          \
    INLINE_BUILTIN T name(read_only Type image, sampler_t sampler, int##N at) {   \
        return FETCH(T, shape, SAMPLER(sampler));                                 \
    }                                                                             \
    INLINE_BUILTIN T name(read_only Type image, sampler_t sampler, float##N at) { \
        return FETCH(T, shape, SAMPLER(sampler));                                 \
    }

#define UNSAMPLED(Type, shape, N, name, T)                                             \
    INLINE_BUILTIN T name(read_only Type image, int##N at) { return FETCH(T, shape); } \
    INLINE_BUILTIN T name(read_write Type image, int##N at) { return FETCH(T, shape); }

#define FAMILY(...) \
    FOR_SAMPLED_IMAGES(SAMPLED, __VA_ARGS__) FOR_COLOR_IMAGES(UNSAMPLED, __VA_ARGS__)
FAMILY(read_imagef, float4)
FAMILY(read_imageh, half4)
FAMILY(read_imagei, int4)
FAMILY(read_imageui, uint4)
FOR_DEPTH_IMAGES(SAMPLED, read_imagef, float)
FOR_DEPTH_IMAGES(UNSAMPLED, read_imagef, float)
