//! Images.

pub mod commands;
pub mod creation;

pub(super) use creation::check_support;
