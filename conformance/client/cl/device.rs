use std::ptr::null_mut;

use super::info::info_method;
use super::{Result, check};
use crate::sys::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform(cl_platform_id);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Device(cl_device_id);

// SAFETY: a root device is immutable and lives as long as the process.
unsafe impl Send for Device {}
// SAFETY: a root device is immutable, so threads may share it.
unsafe impl Sync for Device {}

/// Calls a `clGet...IDs` function twice: for the count, and then for the handles.
fn handles<T>(list: impl Fn(cl_uint, *mut *mut T, *mut cl_uint) -> cl_int) -> Result<Vec<*mut T>> {
    let mut count = 0;
    check(list(0, null_mut(), &mut count))?;
    let mut handles = vec![null_mut(); count as usize];
    check(list(count, handles.as_mut_ptr(), null_mut()))?;
    Ok(handles)
}

impl Platform {
    pub fn all() -> Result<Vec<Self>> {
        // SAFETY: `handles` passes room for `room` handles.
        let handles =
            handles(|room, platforms, count| unsafe { clGetPlatformIDs(room, platforms, count) })?;
        Ok(handles.into_iter().map(Self).collect())
    }

    /// The platform under test: the first that the loader lists.
    pub fn first() -> Self {
        Self::all().expect("no OpenCL platform: run `make`, or check OCL_ICD_VENDORS")[0]
    }

    pub fn raw(&self) -> cl_platform_id {
        self.0
    }

    pub fn devices(&self, kind: cl_device_type) -> Result<Vec<Device>> {
        // SAFETY: `handles` passes room for `room` handles.
        let handles = handles(|room, devices, count| unsafe {
            clGetDeviceIDs(self.0, kind, room, devices, count)
        })?;
        Ok(handles.into_iter().map(Device).collect())
    }

    pub fn name(&self) -> String {
        self.info(CL_PLATFORM_NAME).expect("a platform has a name").text()
    }

    info_method!(info, clGetPlatformInfo);
}

impl Device {
    pub fn raw(&self) -> cl_device_id {
        self.0
    }

    pub fn name(&self) -> String {
        self.info(CL_DEVICE_NAME).expect("a device has a name").text()
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.info(CL_DEVICE_EXTENSIONS)
            .expect("a device lists its extensions")
            .text()
            .split(' ')
            .any(|has| has == name)
    }

    /// The alignment, in bytes, of a sub-buffer's origin.
    pub fn alignment(&self) -> usize {
        let bits = self.info(CL_DEVICE_MEM_BASE_ADDR_ALIGN).expect("a device has an alignment");
        bits.value::<u32>() as usize / 8
    }

    info_method!(info, clGetDeviceInfo);
}
