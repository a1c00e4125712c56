//! `ochre run --check` and `--profile`, around programs that use the system's ICD loader.

mod check;
mod profile;
mod programs;
mod support;
