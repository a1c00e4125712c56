// Moving values between the lanes of a wave. A sub-group is a wave, and its local id is the lane
// number.
#pragma once

#include "library.h"

uint ballot_32(bool) INTRINSIC("amdgcn.ballot.i32");
ulong ballot_64(bool) INTRINSIC("amdgcn.ballot.i64");
uint backward_permute(uint byte_address, uint) INTRINSIC("amdgcn.ds.bpermute");
uint update_dpp(uint old, uint, uint control, uint rows, uint banks, bool zero)
    INTRINSIC("amdgcn.update.dpp.i32");

// One bit for each active lane whose predicate holds.
HELPER ulong ballot(bool predicate) {
    return __ochre_wave_size == 32 ? ballot_32(predicate) : ballot_64(predicate);
}
HELPER ulong active_lanes(void) { return ballot(true); }

// How many bits of the mask belong to lower lanes.
HELPER uint count_below(ulong mask) {
    uint count = __builtin_amdgcn_mbcnt_lo(mask, 0);
    return __ochre_wave_size == 32 ? count : __builtin_amdgcn_mbcnt_hi(mask >> 32, count);
}

HELPER uint this_lane(void) { return count_below(~0UL); }
HELPER uint last_active_lane(void) { return 63 - __builtin_clzl(active_lanes()); }

// Runs a statement once for each set bit of `mask`, which must be the same in every lane.
#define FOR_EACH_LANE(lane, mask) \
    for (ulong left = mask, lane; left && (lane = __builtin_ctzl(left), true); left &= left - 1)

// Reads a word from the lane `source`, which must be the same in every lane.
HELPER uint read_word(uint word, uint source) { return __builtin_amdgcn_readlane(word, source); }
HELPER uint read_first_word(uint word, uint unused) { return __builtin_amdgcn_readfirstlane(word); }

// Reads a word from the lane `source`, which may differ between lanes. The instruction for that is
// missing on gfx7, and from gfx10 on it cannot cross between the halves of a 64-lane wave. Those
// cases take a loop.
HELPER uint permute_word(uint word, uint source) {
    bool split = __ochre_isa >= GFX10 && __ochre_wave_size == 64;
    if (__ochre_isa >= GFX8 && !(split && ballot((source ^ this_lane()) & 32)))
        return backward_permute(source * 4, word);
    uint result = 0;
    FOR_EACH_LANE(lane, active_lanes()) {
        uint offered = read_word(word, lane);
        result = (source & 63) == lane ? offered : result;
    }
    return result;
}

// Fixed patterns in which lanes read each other's words, as DPP encodes them. A row has 16 lanes.
// gfx7 has none of these, and those that cross rows end with gfx9.
typedef enum {
    ROW_SHIFT_1 = 0x111,
    ROW_SHIFT_2 = 0x112,
    ROW_SHIFT_4 = 0x114,
    ROW_SHIFT_8 = 0x118,
    WAVE_SHIFT_1 = 0x138,
    // Rows 1 and 3 read the last lane of the row below.
    FROM_ROW_BELOW = 0x142,
    // Rows 2 and 3 read lane 31.
    FROM_HALF_BELOW = 0x143,
} Shift;

// Reads the word of a lower lane, or gives `fill` in the lanes that have none to read.
HELPER uint shift_word(uint word, uint fill, Shift shift) {
#define CASE(shift, rows) \
    case shift: return update_dpp(fill, word, shift, rows, 0xf, false);
    switch (shift) {
        CASE(ROW_SHIFT_1, 0xf)
        CASE(ROW_SHIFT_2, 0xf)
        CASE(ROW_SHIFT_4, 0xf)
        CASE(ROW_SHIFT_8, 0xf)
        CASE(WAVE_SHIFT_1, 0xf)
        CASE(FROM_ROW_BELOW, 0xa)
        CASE(FROM_HALF_BELOW, 0xc)
    }
#undef CASE
}

// The instructions move 32 bits, so other scalar types are moved a word at a time.
#define WORDS(T, Bits)                                                       \
    HELPER uint low_word(T value) { return as_##Bits(value); }               \
    HELPER uint high_word(T value) { return (ulong)as_##Bits(value) >> 32; } \
    HELPER T T##_from_words(uint low, uint high) { return as_##T((Bits)((ulong)high << 32 | low)); }
WORDS(char, uchar)
WORDS(uchar, uchar)
WORDS(short, ushort)
WORDS(ushort, ushort)
WORDS(half, ushort)
WORDS(int, uint)
WORDS(uint, uint)
WORDS(float, uint)
WORDS(long, ulong)
WORDS(ulong, ulong)
WORDS(double, ulong)

#define MOVE(T, name, move_word)                                                        \
    HELPER T name(T value, uint source) {                                               \
        return T##_from_words(move_word(low_word(value), source),                       \
                              sizeof(T) > 4 ? move_word(high_word(value), source) : 0); \
    }
FOR_SCALARS(MOVE, read_lane, read_word)
FOR_SCALARS(MOVE, read_first_lane, read_first_word)
FOR_SCALARS(MOVE, permute, permute_word)

#define SHIFT(T)                                                                       \
    HELPER T shifted(T value, T fill, Shift shift) {                                   \
        return T##_from_words(                                                         \
            shift_word(low_word(value), low_word(fill), shift),                        \
            sizeof(T) > 4 ? shift_word(high_word(value), high_word(fill), shift) : 0); \
    }
FOR_SCALARS(SHIFT)
