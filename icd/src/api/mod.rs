//! The entry points, by the object that they act on.
#![allow(clippy::too_many_arguments, reason = "the specification sets the parameters")]

pub mod buffer;
pub mod command_buffer;
pub mod context;
pub mod device_queue;
pub mod enqueue;
pub mod event;
mod flags;
pub mod gl;
pub mod image;
pub mod kernel;
pub mod launch;
pub mod memory;
pub mod mutable_dispatch;
pub mod pipe;
pub mod platform;
pub mod program;
pub mod queue;
pub mod references;
pub mod sampler;
pub mod svm;
pub mod unsupported;
pub mod usm;

use std::ffi::c_void;

use ochre_runtime::error::Result;

use crate::handle::Handle;

/// The callback of a destructor or a build.
pub type Notify = Option<unsafe extern "C" fn(Handle, *mut c_void)>;

fn check_user_data<F>(callback: &Option<F>, data: *mut c_void) -> Result<()> {
    ensure!(
        callback.is_some() || data.is_null(),
        CL_INVALID_VALUE,
        "there is user data but no callback"
    );
    Ok(())
}
