//! Tests on code that Clang compiles or assembles.

mod bench;
mod coverage;
mod faults;
mod instructions;
mod kernels;
mod page_table;
mod random;
mod stored;
mod textures;
