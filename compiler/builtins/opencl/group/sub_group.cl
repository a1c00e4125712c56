// Sub-group queries, votes, ballots and shuffles.

#include "wave.h"

HELPER uint waves_for(uint items) {
    return (items + __ochre_wave_size - 1) / (uint)__ochre_wave_size;
}

INLINE_BUILTIN uint get_max_sub_group_size(void) { return __ochre_wave_size; }
INLINE_BUILTIN uint get_sub_group_local_id(void) { return this_lane(); }
INLINE_BUILTIN uint get_num_sub_groups(void) { return waves_for(group_items()); }

INLINE_BUILTIN uint get_enqueued_num_sub_groups(void) {
    return waves_for(get_enqueued_local_size(0) * get_enqueued_local_size(1) *
                     get_enqueued_local_size(2));
}

// Hardware fills waves in the order of linear ids. Reading one lane lets the answer live in a
// scalar register.
INLINE_BUILTIN uint get_sub_group_id(void) {
    return __builtin_amdgcn_readfirstlane((uint)get_local_linear_id()) / (uint)__ochre_wave_size;
}

INLINE_BUILTIN uint get_sub_group_size(void) {
    return min(group_items() - get_sub_group_id() * __ochre_wave_size, (uint)__ochre_wave_size);
}

INLINE_BUILTIN int sub_group_all(int predicate) { return !ballot(!predicate); }
INLINE_BUILTIN int sub_group_any(int predicate) { return ballot(predicate) != 0; }
INLINE_BUILTIN int sub_group_non_uniform_all(int predicate) { return sub_group_all(predicate); }
INLINE_BUILTIN int sub_group_non_uniform_any(int predicate) { return sub_group_any(predicate); }
INLINE_BUILTIN int sub_group_elect(void) { return count_below(active_lanes()) == 0; }

HELPER uint4 to_vector(ulong mask) { return (uint4)(as_uint2(mask), 0, 0); }
HELPER ulong within_wave(ulong mask) { return __ochre_wave_size == 32 ? (uint)mask : mask; }
HELPER ulong this_bit(void) { return 1UL << this_lane(); }

INLINE_BUILTIN uint4 sub_group_ballot(int predicate) { return to_vector(ballot(predicate)); }
INLINE_BUILTIN int sub_group_ballot_bit_extract(uint4 mask, uint index) {
    return as_ulong(mask.lo) >> index & 1;
}
INLINE_BUILTIN int sub_group_inverse_ballot(uint4 mask) {
    return sub_group_ballot_bit_extract(mask, this_lane());
}
INLINE_BUILTIN uint sub_group_ballot_bit_count(uint4 mask) {
    return popcount(within_wave(as_ulong(mask.lo)));
}
INLINE_BUILTIN uint sub_group_ballot_exclusive_scan(uint4 mask) {
    return count_below(as_ulong(mask.lo));
}
INLINE_BUILTIN uint sub_group_ballot_inclusive_scan(uint4 mask) {
    return sub_group_ballot_exclusive_scan(mask) + sub_group_inverse_ballot(mask);
}
INLINE_BUILTIN uint sub_group_ballot_find_lsb(uint4 mask) { return ctz(as_ulong(mask.lo)); }
INLINE_BUILTIN uint sub_group_ballot_find_msb(uint4 mask) {
    return 63 - clz(within_wave(as_ulong(mask.lo)));
}

INLINE_BUILTIN uint4 get_sub_group_eq_mask(void) { return to_vector(this_bit()); }
INLINE_BUILTIN uint4 get_sub_group_lt_mask(void) { return to_vector(this_bit() - 1); }
INLINE_BUILTIN uint4 get_sub_group_le_mask(void) { return to_vector(this_bit() * 2 - 1); }
INLINE_BUILTIN uint4 get_sub_group_ge_mask(void) { return to_vector(within_wave(-this_bit())); }
INLINE_BUILTIN uint4 get_sub_group_gt_mask(void) { return to_vector(within_wave(-this_bit() * 2)); }

#define MOVES(T)                                                                                \
    INLINE_BUILTIN T sub_group_broadcast(T value, uint lane) { return read_lane(value, lane); } \
    INLINE_BUILTIN T sub_group_non_uniform_broadcast(T value, uint lane) {                      \
        return read_lane(value, lane);                                                          \
    }                                                                                           \
    VECTORS_WITH_SCALAR(T, sub_group_broadcast, uint)                                           \
    VECTORS_WITH_SCALAR(T, sub_group_non_uniform_broadcast, uint)                               \
    INLINE_BUILTIN T sub_group_broadcast_first(T value) { return read_first_lane(value, 0); }   \
    INLINE_BUILTIN int sub_group_non_uniform_all_equal(T value) {                               \
        return sub_group_all(value == sub_group_broadcast_first(value));                        \
    }                                                                                           \
    INLINE_BUILTIN T sub_group_shuffle(T value, uint lane) { return permute(value, lane); }     \
    INLINE_BUILTIN T sub_group_shuffle_xor(T value, uint mask) {                                \
        return permute(value, this_lane() ^ mask);                                              \
    }                                                                                           \
    INLINE_BUILTIN T sub_group_shuffle_up(T value, uint delta) {                                \
        return permute(value, this_lane() - delta);                                             \
    }                                                                                           \
    INLINE_BUILTIN T sub_group_shuffle_down(T value, uint delta) {                              \
        return permute(value, this_lane() + delta);                                             \
    }                                                                                           \
    INLINE_BUILTIN T sub_group_clustered_rotate(T value, int delta, uint size) {                \
        return permute(value, (this_lane() & -size) | ((this_lane() + delta) & (size - 1)));    \
    }                                                                                           \
    INLINE_BUILTIN T sub_group_rotate(T value, int delta) {                                     \
        return permute(value, (this_lane() + delta) & (__ochre_wave_size - 1));                 \
    }
FOR_SCALARS(MOVES)
