//! What the compiler library and its callers agree on. This crate links no LLVM.

pub mod features;
pub mod image;
mod library;
mod request;

pub use library::{Compiler, ENTRY_POINT, EntryPoint, LIBRARY_NAME, Reply};
pub use request::{Action, Dependency, Failure, Header, Request, Response};
