//! Contexts.

use std::ffi::{CString, c_char};

use ochre_runtime::{Context, Device, Result};

use super::{Notify, check_user_data, platform};
use crate::cl::*;
use crate::handle::{self, Handle, Object};
use crate::info::Answer;
use crate::raw::{self, Opaque, Properties};

type ErrorCallback = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

pub unsafe fn create(
    properties: *const cl_context_properties,
    count: cl_uint,
    devices: *const cl_device_id,
    notify: ErrorCallback,
    data: *mut c_void,
) -> Result<cl_context> {
    // SAFETY: the caller's contract.
    unsafe {
        create_on(properties, notify, data, || {
            raw::list(count, devices, "devices")?
                .iter()
                .map(|device| handle::device(*device))
                .collect()
        })
    }
}

pub unsafe fn create_from_type(
    properties: *const cl_context_properties,
    kind: cl_device_type,
    notify: ErrorCallback,
    data: *mut c_void,
) -> Result<cl_context> {
    // SAFETY: the caller's contract.
    unsafe { create_on(properties, notify, data, || platform::devices_of_type(kind)) }
}

unsafe fn create_on(
    properties: *const cl_context_properties,
    notify: ErrorCallback,
    data: *mut c_void,
    devices: impl FnOnce() -> Result<Vec<&'static Device>>,
) -> Result<cl_context> {
    // SAFETY: the caller's contract.
    let properties = unsafe { Properties::read(properties.cast()) };
    let [platform, user_sync] = properties
        .values([CL_CONTEXT_PLATFORM, CL_CONTEXT_INTEROP_USER_SYNC], CL_INVALID_PROPERTY)?;
    let is_ours = platform.is_none_or(|platform| platform as usize == handle::platform().addr());
    ensure!(is_ours, CL_INVALID_PLATFORM, "CL_CONTEXT_PLATFORM is not Ochre's platform");
    ensure!(
        user_sync.is_none_or(|flag| flag <= 1),
        CL_INVALID_PROPERTY,
        "CL_CONTEXT_INTEROP_USER_SYNC is no boolean"
    );
    check_user_data(&notify, data)?;

    let data = Opaque::new(data);
    let on_error = notify.map(|notify| {
        Box::new(move |message: &str| {
            let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
            // SAFETY: the application's callback takes a C string, which outlives the call.
            unsafe { notify(message.as_ptr(), std::ptr::null(), 0, data.get()) }
        }) as Box<_>
    });
    Ok(handle::publish_with(Context::new(&devices()?, on_error)?, properties))
}

pub fn release(context: cl_context) -> Result<()> {
    if let Some(context) = handle::release::<Context>(context)? {
        context.retire_in_background();
    }
    Ok(())
}

pub fn on_destruction<T: Object>(object: Handle, notify: Notify, data: *mut c_void) -> Result<()> {
    let (object, data) = (handle::get::<T>(object)?, Opaque::new(data));
    let Some(notify) = notify else { refuse!(CL_INVALID_VALUE, "the callback is null") };
    // SAFETY: the application's callback takes the handle and its own data.
    handle::record(&object)
        .destructors
        .lock()
        .push(Box::new(move |handle| unsafe { notify(handle, data.get()) }));
    Ok(())
}

pub fn query(context: cl_context, name: cl_context_info) -> Result<Answer> {
    let context = handle::get::<Context>(context)?;
    Ok(match name {
        CL_CONTEXT_REFERENCE_COUNT => Answer::references(&context),
        CL_CONTEXT_NUM_DEVICES => Answer::uint(context.gpus().len() as u32),
        CL_CONTEXT_DEVICES => Answer::devices(context.gpus()),
        CL_CONTEXT_PROPERTIES => Answer::properties(&context),
        _ => return Answer::unknown(name),
    })
}
