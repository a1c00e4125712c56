// Functions whose result is exact or correctly rounded.

#include "library.h"

#define FMA(T) INLINE_BUILTIN T fma(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }
FOR_FLOATS(FOR_WIDTHS, FMA)
