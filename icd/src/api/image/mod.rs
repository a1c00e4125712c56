//! Images.

mod commands;
mod creation;

pub use commands::{copy, copy_from_buffer, copy_to_buffer, fill, map, read, write};
pub(super) use creation::check_support;
pub use creation::{create, create_2d, create_3d, create_with_properties, list_formats};
