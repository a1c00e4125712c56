use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use super::info::info_method;
use super::{Device, Result, create, list, object};
use crate::sys::*;

object!(shared Context, cl_context, clRetainContext, clReleaseContext);

extern "C" fn keep_message(message: *const c_char, _: *const c_void, _: usize, log: *mut c_void) {
    // SAFETY: the message is a C string, and `log` is the static reference given to `with_log`.
    let (message, log) = unsafe { (CStr::from_ptr(message), &*log.cast::<Mutex<Vec<String>>>()) };
    log.lock().unwrap().push(message.to_string_lossy().into_owned());
}

impl Context {
    pub fn new(devices: &[Device]) -> Result<Self> {
        let (count, devices) = list(devices);
        // SAFETY: a `Device` is a device handle.
        create(|status| unsafe {
            clCreateContext(null(), count, devices.cast(), None, null_mut(), status)
        })
        .map(Self)
    }

    /// A context whose error callback appends to `log`.
    pub fn with_log(devices: &[Device], log: &'static Mutex<Vec<String>>) -> Result<Self> {
        let (count, devices) = list(devices);
        let log = std::ptr::from_ref(log).cast_mut().cast();
        // SAFETY: a `Device` is a device handle, and the log outlives the context.
        create(|status| unsafe {
            clCreateContext(null(), count, devices.cast(), Some(keep_message), log, status)
        })
        .map(Self)
    }

    /// Runs `callback` when the context is destroyed.
    pub fn on_destruction(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        let data = Box::into_raw(Box::new(Box::new(callback) as Destructor));
        // SAFETY: `run_destructor` takes the box back.
        super::check(unsafe {
            clSetContextDestructorCallback(self.0, Some(run_destructor), data.cast())
        })
    }

    info_method!(info, clGetContextInfo);
}

pub(super) type Destructor = Box<dyn FnOnce() + Send>;

pub(super) extern "C" fn run_destructor(_object: *mut c_void, data: *mut c_void) {
    // SAFETY: `data` is a leaked `Box<Destructor>`, and OpenCL calls a destructor callback once.
    let callback = unsafe { Box::from_raw(data.cast::<Destructor>()) };
    callback();
}
