// What programs need beyond opencl-c-base.h.

// Clang defines feature macros only for OpenCL C 3.0, and declares nothing without them. The extension has no such limit.
#if defined(cl_khr_integer_dot_product) && !defined(__opencl_c_integer_dot_product_input_4x8bit)
#define __opencl_c_integer_dot_product_input_4x8bit 1
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
#endif
