// cl_amd_media_ops and cl_amd_media_ops2. Where no intrinsic is named, LLVM finds the instruction
// by itself.

#include "library.h"

#define TERNARY(R, name, A, B, C, result)                   \
    INLINE_BUILTIN R name(A a, B b, C c) { return result; } \
    VECTORS_3(R, name, A, B, C)
#define WORDS(name, result) TERNARY(uint, name, uint, uint, uint, result)

uint average_bytes(uint, uint, uint) INTRINSIC("amdgcn.lerp");
uint sad_u8(uint, uint, uint) INTRINSIC("amdgcn.sad.u8");
uint sad_hi_u8(uint, uint, uint) INTRINSIC("amdgcn.sad.hi.u8");
uint sad_u16(uint, uint, uint) INTRINSIC("amdgcn.sad.u16");
uint msad_u8(uint, uint, uint) INTRINSIC("amdgcn.msad.u8");
ulong quad_sad(ulong, uint, ulong) INTRINSIC("amdgcn.qsad.pk.u16.u8");
ulong masked_quad_sad(ulong, uint, ulong) INTRINSIC("amdgcn.mqsad.pk.u16.u8");

WORDS(amd_bitalign, __builtin_amdgcn_alignbit(a, b, c))
WORDS(amd_bytealign, __builtin_amdgcn_alignbyte(a, b, c & 3))
WORDS(amd_lerp, average_bytes(a, b, c))
WORDS(amd_sad, sad_u8(a, b, c))
WORDS(amd_sadhi, sad_hi_u8(a, b, c))
WORDS(amd_sadw, sad_u16(a, b, c))
WORDS(amd_sadd, max(a, b) - min(a, b) + c)
WORDS(amd_msad, msad_u8(a, b, c))
WORDS(amd_bfe, __builtin_amdgcn_ubfe(a, b, c))
TERNARY(int, amd_bfe, int, uint, uint, __builtin_amdgcn_sbfe(a, b, c))
TERNARY(ulong, amd_qsad, ulong, uint, ulong, quad_sad(a, b, c))
TERNARY(ulong, amd_mqsad, ulong, uint, ulong, masked_quad_sad(a, b, c))

#define ORDER(T, low, high)                          \
    TERNARY(T, amd_min3, T, T, T, low(low(a, b), c)) \
    TERNARY(T, amd_max3, T, T, T, high(high(a, b), c))
ORDER(int, min, max)
ORDER(uint, min, max)
ORDER(float, fmin, fmax)
TERNARY(int, amd_median3, int, int, int, max(min(a, b), min(max(a, b), c)))
WORDS(amd_median3, max(min(a, b), min(max(a, b), c)))
TERNARY(float, amd_median3, float, float, float, __builtin_amdgcn_fmed3f(a, b, c))

// LLVM has neither an intrinsic nor a pattern for v_bfm_b32, so it takes assembly. A constant width
// uses plain C, since the optimiser cannot see through assembly.
INLINE_BUILTIN uint amd_bfm(uint width, uint offset) {
    if (__builtin_constant_p(width)) return ((1u << width) - 1) << offset;
    uint mask;
    __asm("v_bfm_b32 %0, %1, %2" : "=v"(mask) : "v"(width), "v"(offset));
    return mask;
}
VECTORS_2(uint, amd_bfm, uint, uint)

INLINE_BUILTIN uint amd_sad4(uint4 a, uint4 b, uint sum) {
    return amd_sad(a.w, b.w, amd_sad(a.z, b.z, amd_sad(a.y, b.y, amd_sad(a.x, b.x, sum))));
}

INLINE_BUILTIN uint amd_pack(float4 bytes) {
    uint packed = __builtin_amdgcn_cvt_pk_u8_f32(bytes.x, 0, 0);
    packed = __builtin_amdgcn_cvt_pk_u8_f32(bytes.y, 1, packed);
    packed = __builtin_amdgcn_cvt_pk_u8_f32(bytes.z, 2, packed);
    return __builtin_amdgcn_cvt_pk_u8_f32(bytes.w, 3, packed);
}

#define UNPACK(byte)                                                                     \
    INLINE_BUILTIN float amd_unpack##byte(uint word) { return word >> 8 * byte & 0xff; } \
    VECTORS_1(float, amd_unpack##byte, uint)
UNPACK(0)
UNPACK(1)
UNPACK(2)
UNPACK(3)
