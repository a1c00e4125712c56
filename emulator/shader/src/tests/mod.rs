//! Tests on code that Clang compiles or assembles.

mod bench;
mod kernels;
