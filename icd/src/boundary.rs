//! What every call passes through: panics stop here, and errors become codes and messages.

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use ochre_guest::float_mode::DefaultMode;
use ochre_runtime::error::{Error, Result};
use ochre_runtime::{process, reserve, trace};

use crate::cl::*;
use crate::handle::{self, Handle};
use crate::raw;

/// What a call cannot do without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// It only releases. A forked child's exit handlers do that, and it does no harm.
    Nothing,
    /// It only asks, waits or gives memory back, which must work when the host has none left.
    Device,
    DeviceAndMemory,
}

/// A call's first argument, which usually leads to the context whose callback hears of an error.
pub trait Subject: Copy {
    fn handle(self) -> Handle {
        ptr::null_mut()
    }
}

impl Subject for Handle {
    fn handle(self) -> Handle {
        self
    }
}
impl Subject for cl_uint {}
impl Subject for *const cl_context_properties {}
impl Subject for *const c_char {}
impl Subject for () {}

/// Runs the body of an entry point.
#[inline]
pub fn call<T>(
    name: &'static str,
    needs: Needs,
    subject: impl Subject,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if needs != Needs::Nothing && process::is_forked() {
        // This is not reported, since a thread of the parent may have held the locks for that.
        refuse!(CL_OUT_OF_RESOURCES, "the GPU cannot be used in a forked child");
    }
    let _mode = DefaultMode::enter();
    let body = || {
        if needs == Needs::DeviceAndMemory {
            reserve::check()?;
        }
        body()
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| trace::span("api", name, body)));
    let outcome = outcome.unwrap_or_else(|_| {
        let advice = "see the panic on stderr, and please report it";
        Err(error!(CL_OUT_OF_RESOURCES, "Ochre has a bug: {advice}"))
    });
    if let Err(error) = &outcome {
        report(name, subject.handle(), error);
    }
    outcome
}

/// Gives an error's sentence to the log, and to the error callback of the subject's context.
#[cold]
pub fn report(name: &str, subject: Handle, error: &Error) {
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let message = format!("{name}: {error}");
        tracing::warn!("{message} ({})", error.code);
        if let Some(context) = handle::context_of(subject) {
            context.report(&message);
        }
    }));
}

pub fn status(result: Result<()>) -> cl_int {
    result.map_or_else(|error| error.code, |()| CL_SUCCESS)
}

/// A new object or pointer. A failed link has both an object and an error code.
pub struct Created(pub *mut c_void, pub cl_int);

impl From<*mut c_void> for Created {
    fn from(object: *mut c_void) -> Self {
        Self(object, CL_SUCCESS)
    }
}

/// # Safety
/// `errcode_ret` is null, or has room for a code.
pub unsafe fn created(result: Result<impl Into<Created>>, errcode_ret: *mut cl_int) -> *mut c_void {
    let Created(object, code) =
        result.map_or_else(|error| Created(ptr::null_mut(), error.code), Into::into);
    // SAFETY: `errcode_ret` is null or has room.
    unsafe { raw::give(errcode_ret, code) };
    object
}
