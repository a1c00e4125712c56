// cl_khr_kernel_clock.

#include "library.h"

ulong steady_counter(void) INTRINSIC("readsteadycounter");
ulong cycle_counter(void) INTRINSIC("readcyclecounter");

#define CLOCK(scope, value)                                         \
    INLINE_BUILTIN ulong clock_read_##scope(void) { return value; } \
    INLINE_BUILTIN uint2 clock_read_hilo_##scope(void) { return as_uint2(value); }

CLOCK(device, steady_counter())
CLOCK(work_group, steady_counter())
// On RDNA 2 and 3 the cycle counter has only 20 bits.
CLOCK(sub_group, __ochre_isa < 10300 || __ochre_isa >= GFX12 ? cycle_counter() : steady_counter())
