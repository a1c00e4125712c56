// cl_khr_integer_dot_product.

#include "library.h"

uint dot_unsigned(uint, uint, uint sum, bool saturate) INTRINSIC("amdgcn.udot4");
int dot_signed(int, int, int sum, bool saturate) INTRINSIC("amdgcn.sdot4");
int dot_mixed(bool a_is_signed, int a, bool b_is_signed, int b, int sum, bool saturate)
    INTRINSIC("amdgcn.sudot4");

// They exist on gfx906, the Instinct parts, gfx1011, gfx1012, and everything from gfx1030. The APUs
// gfx909 and gfx90c lack them.
HELPER bool has_dot_instructions(void) {
    int isa = __ochre_isa;
    return isa == 9006 || isa == 9008 || isa == 9010 || (isa >= 9400 && isa < GFX10) ||
           isa == 10101 || isa == 10102 || isa >= 10300;
}

HELPER int sum_of_products(int4 a, int4 b) {
    int4 products = a * b;
    return products.x + products.y + products.z + products.w;
}

#define PLAIN_DOT(a, b) \
    sum_of_products(__builtin_convertvector(a, int4), __builtin_convertvector(b, int4))

INLINE_BUILTIN uint dot(uchar4 a, uchar4 b) {
    return has_dot_instructions() ? dot_unsigned(as_uint(a), as_uint(b), 0, false)
                                  : PLAIN_DOT(a, b);
}

INLINE_BUILTIN int dot(char4 a, char4 b) {
    if (__ochre_isa >= GFX11) return dot_mixed(true, as_int(a), true, as_int(b), 0, false);
    return has_dot_instructions() ? dot_signed(as_int(a), as_int(b), 0, false) : PLAIN_DOT(a, b);
}

INLINE_BUILTIN int dot(uchar4 a, char4 b) {
    return __ochre_isa >= GFX11 ? dot_mixed(false, as_int(a), true, as_int(b), 0, false)
                                : PLAIN_DOT(a, b);
}

INLINE_BUILTIN int dot(char4 a, uchar4 b) { return dot(b, a); }

#define FORMS(R, signs, A, B)                                                         \
    INLINE_BUILTIN R dot_acc_sat(A a, B b, R sum) { return add_sat(dot(a, b), sum); } \
    INLINE_BUILTIN R dot_4x8packed_##signs##_##R(uint a, uint b) {                    \
        return dot(as_##A(a), as_##B(b));                                             \
    }                                                                                 \
    INLINE_BUILTIN R dot_acc_sat_4x8packed_##signs##_##R(uint a, uint b, R sum) {     \
        return dot_acc_sat(as_##A(a), as_##B(b), sum);                                \
    }
FORMS(uint, uu, uchar4, uchar4)
FORMS(int, ss, char4, char4)
FORMS(int, us, uchar4, char4)
FORMS(int, su, char4, uchar4)
