// Declarations that programs need and that Clang's opencl-c-base.h lacks.

// The extension is for every version of the language, but Clang defines its feature macros only
// from 3.0.
#if defined(cl_khr_integer_dot_product) && !defined(__opencl_c_integer_dot_product_input_4x8bit)
#define __opencl_c_integer_dot_product_input_4x8bit 1
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
#endif

// So is this one.
#if defined(cl_khr_kernel_clock) && !defined(__opencl_c_kernel_clock_scope_device)
#define __opencl_c_kernel_clock_scope_device 1
#define __opencl_c_kernel_clock_scope_work_group 1
#define __opencl_c_kernel_clock_scope_sub_group 1
#endif

// Clang's header declares it only from 1.2, and programs for older versions use it too.
#if __OPENCL_C_VERSION__ < 120
int printf(__constant const char *format, ...) __attribute__((format(printf, 1, 2)));
#endif
