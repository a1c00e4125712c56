//! OpenCL C's built-in functions, run through the system's ICD loader and compared with the host's
//! arithmetic.

mod atomics;
mod conversions;
mod groups;
mod images;
mod integers;
mod math;
mod shared_atomics;
mod spirv;
mod support;
