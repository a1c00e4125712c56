//! An ICD loader that is unloaded and loaded again, while Ochre stays in the process.

use std::process::Command;

use ochre_conformance::child::output_within;

use crate::support::*;

/// `OPENCL_LOADER` names another loader than the system's, such as Khronos's.
#[test]
fn loader_can_be_unloaded_and_loaded_again() {
    let loader = std::env::var_os("OPENCL_LOADER").unwrap_or("libOpenCL.so.1".into());
    let program = compile_c(include_str!("hosts/reloads_loader.c"), &["-ldl"]);
    let (status, output) = output_within(Command::new(&program).arg(loader), HANG_LIMIT);
    assert!(status.is_some_and(|status| status.success()), "{status:?}: {}", output.stderr);
}
