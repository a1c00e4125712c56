//! `libochre.so`: the OpenCL API over Ochre's runtime.
//!
//! This layer owns everything that is C: handles, pointers with sizes, property lists and error
//! codes. An entry point is a plain function that returns a `Result`; the list in [`dispatch`]
//! gives each its C wrapper.
//!
//! An `unsafe fn` here has one contract: its pointers are null or as the OpenCL specification
//! demands of that call.

#[macro_use]
extern crate ochre_runtime;

mod api;
mod boundary;
mod cl;
mod dispatch;
mod handle;
mod info;
mod raw;

#[global_allocator]
static ALLOCATOR: ochre_runtime::reserve::Allocator = ochre_runtime::reserve::Allocator;
