//! What every call passes through: panics stop here, and errors become codes and messages.

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use ochre_runtime::{Error, Result, process, reserve, trace};

use crate::cl::*;
use crate::handle::{self, Handle};
use crate::raw;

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

#[inline]
pub fn run<T>(
    name: &'static str,
    subject: impl Subject,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if process::is_forked() && !name.starts_with("clRelease") {
        // Reporting would take locks that a thread of the parent may have held.
        refuse!(CL_OUT_OF_RESOURCES, "the GPU cannot be used in a forked child");
    }
    let body = || {
        if !reserve::is_full() && takes_memory(name) {
            reserve::refill()?;
        }
        body()
    };
    catch_unwind(AssertUnwindSafe(|| trace::span("api", name, body)))
        .unwrap_or_else(|_| {
            Err(error!(
                CL_OUT_OF_RESOURCES,
                "Ochre has a bug: see the panic on stderr, and please report it"
            ))
        })
        .inspect_err(|error| report(name, subject.handle(), error))
}

/// The calls that only ask, wait or give memory back still work when the host has none left.
#[cold]
fn takes_memory(name: &str) -> bool {
    let harmless = [
        "clGet",
        "clIcd",
        "Retain",
        "Release",
        "Free",
        "Unmap",
        "clFlush",
        "clFinish",
        "clWait",
        "UserEventStatus",
    ];
    !harmless.iter().any(|words| name.contains(words))
}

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

pub unsafe fn created(result: Result<impl Into<Created>>, errcode_ret: *mut cl_int) -> *mut c_void {
    let Created(object, code) =
        result.map_or_else(|error| Created(ptr::null_mut(), error.code), Into::into);
    // SAFETY: the caller's contract.
    unsafe { raw::give(errcode_ret, code) };
    object
}

/// Makes a C function from a closure that captures nothing. Its types come from where the result is
/// put.
macro_rules! c_function {
    (|$($parameter:ident),*| $body:expr) => {{
        #[allow(non_camel_case_types, clippy::too_many_arguments)]
        unsafe extern "C" fn call<F: Fn($($parameter),*) -> R + Copy, R, $($parameter),*>($($parameter: $parameter),*) -> R {
            const { assert!(size_of::<F>() == 0) };
            // SAFETY: the type has no bytes and is `Copy`, and `wrap` was given a value of it.
            let closure: F = unsafe { std::mem::zeroed() };
            closure($($parameter),*)
        }
        #[allow(non_camel_case_types, clippy::type_complexity)]
        const fn wrap<F: Fn($($parameter),*) -> R + Copy, R, $($parameter),*>(_: F) -> Option<unsafe extern "C" fn($($parameter),*) -> R> {
            Some(call::<F, R, $($parameter),*>)
        }
        // SAFETY: the application passes what the specification demands, which is every entry
        // point's contract.
        #[allow(unused_unsafe, unused_variables)]
        wrap(|$($parameter),*| unsafe { $body })
    }};
}
pub(crate) use c_function;

/// Makes the C function for one line of the list of entry points.
///
/// The first word gives the shape, and the parameters that all calls of that shape end with are
/// left out: `status` returns a code; `create` ends with `errcode_ret`; `query` ends with the three
/// of `clGet*Info`; `enqueue` and `map` end with a wait list and an event; `record` has those of a
/// command buffer's calls. `refuse` and `refuse_create` only return their error.
macro_rules! entry_point {
    (status $name:ident($first:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$first $(, $rest)*| status(run(stringify!($name), $first, || $function($first $(, $rest)*))))
    };
    (create $name:ident($first:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$first $(, $rest)*, errcode_ret| {
            created(run(stringify!($name), $first, || $function($first $(, $rest)*)), errcode_ret)
        })
    };
    (pointer $name:ident($first:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$first $(, $rest)*| run(stringify!($name), $first, || $function($first $(, $rest)*)).unwrap_or_default())
    };
    (void $name:ident($first:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$first $(, $rest)*| drop(run(stringify!($name), $first, || $function($first $(, $rest)*))))
    };
    (query $name:ident($first:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$first $(, $rest)*, room, value, size_ret| {
            status(run(stringify!($name), $first, || Answer::give($function($first $(, $rest)*)?, room, value, size_ret)))
        })
    };
    (enqueue $name:ident($queue:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$queue $(, $rest)*, count, wait_list, event| {
            status(run(stringify!($name), $queue, || $function(Enqueue::new($queue, count, wait_list, event)? $(, $rest)*)))
        })
    };
    (map $name:ident($queue:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$queue $(, $rest)*, count, wait_list, event, errcode_ret| {
            let map = || $function(Enqueue::new($queue, count, wait_list, event)? $(, $rest)*);
            created(run(stringify!($name), $queue, map), errcode_ret)
        })
    };
    (record $name:ident($buffer:ident $(, $rest:ident)*) = $function:expr) => {
        c_function!(|$buffer, queue, properties $(, $rest)*, count, sync_points, sync_point, mutable| {
            let recorder = || command_buffer::recorder(($buffer, queue, properties), (count, sync_points), (sync_point, mutable));
            status(run(stringify!($name), $buffer, || $function(recorder()? $(, $rest)*)))
        })
    };
    (refuse $name:ident($first:ident $(, $rest:ident)*) = $error:expr) => {
        c_function!(|$first $(, $rest)*| status(run(stringify!($name), $first, || Err($error))))
    };
    (refuse_create $name:ident($first:ident $(, $rest:ident)*) = $error:expr) => {
        c_function!(|$first $(, $rest)*, errcode_ret| created(run::<Handle>(stringify!($name), $first, || Err($error)), errcode_ret))
    };
    (succeed $name:ident() = $code:expr) => {
        c_function!(| | $code)
    };
}
pub(crate) use entry_point;
