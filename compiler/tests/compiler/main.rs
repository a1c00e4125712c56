//! The compiler library, loaded and called as the runtime does. What needs a running kernel is in
//! `conformance/`.

mod atomics;
mod builds;
mod built_ins;
mod memory_model;
mod spirv;
mod support;
mod survival;
