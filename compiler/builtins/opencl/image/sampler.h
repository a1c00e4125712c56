// Samplers, and the arithmetic on coordinates that the specification gives for them.
#pragma once

#include "library.h"

// A sampler has the type of a pointer, but its value is just its CLK_* bits.
#define SAMPLER(sampler) ((uint)(ulong)__builtin_astype(sampler, constant void *))

HELPER uint addressing(uint sampler) { return sampler & 0xe; }

// A coordinate in pixels, folded into the image if the sampler repeats.
HELPER float unnormalize(uint sampler, float coordinate, int size) {
    if (addressing(sampler) == CLK_ADDRESS_REPEAT) coordinate -= floor(coordinate);
    if (addressing(sampler) == CLK_ADDRESS_MIRRORED_REPEAT)
        coordinate = fabs(coordinate - 2 * rint(0.5f * coordinate));
    return sampler & CLK_NORMALIZED_COORDS_TRUE ? coordinate * size : coordinate;
}
