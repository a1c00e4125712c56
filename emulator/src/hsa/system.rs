//! Starting and stopping the runtime, and queries about the whole system.

use std::ffi::{c_char, c_void};

use ochre_hsa_abi::*;

use super::runtime::Runtime;
use super::{Out, Status};
use crate::device::{TICKS_PER_SECOND, now};

pub fn hsa_init() -> Status {
    Runtime::open()
}

pub fn hsa_shut_down() -> Status {
    Runtime::close()
}

/// Gives the name of the status's constant as its description.
///
/// # Safety
/// `string` must be null or valid to write.
pub unsafe fn hsa_status_string(status: hsa_status_t, string: *mut *const c_char) -> Status {
    let (name, _) = constants()
        .find(|(name, value)| *value == status && name.to_bytes().starts_with(b"HSA_STATUS_"))
        .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    // SAFETY: `string` is null or valid to write.
    unsafe { Out::new(string) }?.set(name.as_ptr())
}

/// # Safety
/// `value` must be null, or have room for the attribute.
pub unsafe fn hsa_system_get_info(attribute: hsa_system_info_t, value: *mut c_void) -> Status {
    Runtime::get()?;
    // SAFETY: `value` is null or has room for the attribute.
    let out = unsafe { Out::new(value) }?;
    match attribute {
        HSA_SYSTEM_INFO_VERSION_MAJOR | HSA_SYSTEM_INFO_VERSION_MINOR => out.put(1u16),
        HSA_SYSTEM_INFO_TIMESTAMP => out.put(now()),
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => out.put(TICKS_PER_SECOND),
        HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => out.put(u64::MAX),
        HSA_SYSTEM_INFO_ENDIANNESS => out.put(HSA_ENDIANNESS_LITTLE),
        HSA_SYSTEM_INFO_MACHINE_MODEL => out.put(HSA_MACHINE_MODEL_LARGE),
        HSA_SYSTEM_INFO_EXTENSIONS => out.put(super::agents::extensions(true)),
        HSA_AMD_SYSTEM_INFO_BUILD_VERSION => {
            out.put(concat!("ochre ", env!("CARGO_PKG_VERSION"), "\0").as_ptr())
        }
        HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED
        | HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT
        | HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => out.put(false),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

pub fn hsa_amd_register_system_event_handler(
    callback: hsa_amd_system_event_callback_t,
    data: *mut c_void,
) -> Status {
    Runtime::get()?.callbacks.add_system_handler(callback, data)
}
