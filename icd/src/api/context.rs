//! Contexts.

use std::ffi::{CString, c_char};

use ochre_icd_macros::entry_point;
use ochre_runtime::device::Device;
use ochre_runtime::error::Result;
use ochre_runtime::memory::Context;
use ochre_runtime::memory::gl::{ContextName, ShareGroup, Sharing};

use super::{check_user_data, gl, platform};
use crate::cl::*;
use crate::handle;
use crate::info::Answer;
use crate::raw::{self, Opaque, Properties};

type ErrorCallback = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

#[entry_point(clCreateContext)]
pub unsafe fn create(
    properties: *const cl_context_properties,
    count: cl_uint,
    devices: *const cl_device_id,
    notify: ErrorCallback,
    data: *mut c_void,
) -> Result<cl_context> {
    // SAFETY: `properties` is null or a property list, and `devices` is null or has `count`
    // entries.
    unsafe {
        create_on(properties, notify, data, || {
            raw::list(count, devices, "devices")?
                .iter()
                .map(|device| handle::device(*device))
                .collect()
        })
    }
}

#[entry_point(clCreateContextFromType)]
pub unsafe fn create_from_type(
    properties: *const cl_context_properties,
    kind: cl_device_type,
    notify: ErrorCallback,
    data: *mut c_void,
) -> Result<cl_context> {
    // SAFETY: `properties` is null or a property list.
    unsafe { create_on(properties, notify, data, || platform::devices_of_type(kind)) }
}

/// # Safety
/// `properties` is null or a property list, and any display that it names is open.
unsafe fn create_on(
    properties: *const cl_context_properties,
    notify: ErrorCallback,
    data: *mut c_void,
    devices: impl FnOnce() -> Result<Vec<&'static Device>>,
) -> Result<cl_context> {
    // SAFETY: `properties` is null or a property list.
    let properties = unsafe { Properties::read(properties.cast()) };
    let wishes = Wishes::read(&properties)?;
    check_user_data(&notify, data)?;

    let data = Opaque::new(data);
    let on_error = notify.map(|notify| {
        Box::new(move |message: &str| {
            let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
            // SAFETY: the application's callback takes a C string, which outlives the call.
            unsafe { notify(message.as_ptr(), std::ptr::null(), 0, data.get()) }
        }) as Box<_>
    });
    let devices = devices()?;
    // SAFETY: the application's display is open.
    let group = wishes.gl.map(|name| unsafe { ShareGroup::join(name) }).transpose()?;
    let sharing = group.map(|group| Sharing { group, is_synchronized_by_user: wishes.user_sync });
    Ok(handle::publish_with(Context::new(&devices, on_error, sharing)?, properties))
}

/// What a context's properties ask for.
pub struct Wishes {
    pub gl: Option<ContextName>,
    user_sync: bool,
}

impl Wishes {
    pub fn read(properties: &Properties) -> Result<Self> {
        let names = [
            CL_CONTEXT_PLATFORM,
            CL_CONTEXT_INTEROP_USER_SYNC,
            CL_GL_CONTEXT_KHR as _,
            CL_GLX_DISPLAY_KHR as _,
            CL_EGL_DISPLAY_KHR as _,
        ];
        let [platform, user_sync, context, glx, egl] =
            properties.values(names, CL_INVALID_PROPERTY)?;
        let is_ours =
            platform.is_none_or(|platform| platform as usize == handle::platform().addr());
        ensure!(is_ours, CL_INVALID_PLATFORM, "CL_CONTEXT_PLATFORM is not Ochre's platform");
        ensure!(
            user_sync.is_none_or(|flag| flag <= 1),
            CL_INVALID_PROPERTY,
            "CL_CONTEXT_INTEROP_USER_SYNC is no boolean"
        );
        Ok(Self { gl: gl::context_name(context, glx, egl)?, user_sync: user_sync == Some(1) })
    }
}

#[entry_point(clGetContextInfo)]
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
