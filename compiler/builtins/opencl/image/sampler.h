// Samplers, and the arithmetic on coordinates that the specification gives for them.
#pragma once

#include "library.h"

// A sampler has the type of a pointer, but its value is just its CLK_* bits. Only a code object
// that another compiler made gets a real pointer as an argument, and finds the bits in the last
// word.
HELPER uint sampler_bits(constant uint *value) {
    return __ochre_exported && (ulong)value > UCHAR_MAX ? value[7] : (uint)(ulong)value;
}
#define SAMPLER(sampler) sampler_bits(__builtin_astype(sampler, constant uint *))

HELPER uint addressing(uint sampler) { return sampler & 0xe; }

// A coordinate in pixels, folded into the image if the sampler repeats.
HELPER float unnormalize(uint sampler, float coordinate, int size) {
    if (addressing(sampler) == CLK_ADDRESS_REPEAT) coordinate -= floor(coordinate);
    if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT)
        coordinate = fabs(coordinate - 2 * rint(0.5f * coordinate));
    return sampler & CLK_NORMALIZED_COORDS_TRUE ? coordinate * size : coordinate;
}
