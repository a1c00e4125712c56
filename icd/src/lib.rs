//! `libochre.so`: the OpenCL API over Ochre's runtime.
//!
//! This layer owns everything that is C: handles, pointers with sizes, property lists and error
//! codes. An entry point is a Rust function that returns a `Result`. Its `#[entry_point]` attribute
//! names the OpenCL call and makes the C function, and [`dispatch`] lists those for the loader.
//!
//! # Safety
//!
//! The contract of an unsafe entry point is the specification of the call that it names: each of
//! its pointers is null, or is as the specification demands. Other unsafe functions state their
//! own.

#[macro_use]
extern crate ochre_runtime;

mod api;
mod boundary;
mod cl;
mod dispatch;
mod handle;
mod info;
mod raw;
