//! What the compiler library and its callers agree on. This crate links no LLVM.

pub mod binary;
pub mod family;
pub mod features;
pub mod foreign;
pub mod hidden;
pub mod image;
mod library;
pub mod listing;
pub mod options;
pub mod pipe;
pub mod printf;
mod request;
mod target;
pub mod toolkit;

pub use library::{Compiler, EntryPoint, LIBRARY_NAME};
pub use request::{Action, Dependency, Failure, Form, Header, Language, Request, Response};
pub use target::Target;
