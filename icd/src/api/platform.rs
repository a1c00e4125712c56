//! The platform and its devices.

use ochre_icd_macros::entry_point;
use ochre_runtime::device::Device;
use ochre_runtime::error::Result;

use crate::cl::*;
use crate::{handle, raw};

fn check_places<T>(room: cl_uint, list: *mut T, count: *mut cl_uint) -> Result<()> {
    ensure!(room > 0 || list.is_null(), CL_INVALID_VALUE, "the list has room for 0 entries");
    ensure!(
        !list.is_null() || !count.is_null(),
        CL_INVALID_VALUE,
        "both the list and the count are null"
    );
    Ok(())
}

#[entry_point(clGetPlatformIDs, works_without_memory)]
pub unsafe fn list(
    room: cl_uint,
    platforms: *mut cl_platform_id,
    count: *mut cl_uint,
) -> Result<()> {
    check_places(room, platforms, count)?;
    // SAFETY: `platforms` is null or has `room` entries, and `count` is null or has room.
    unsafe { raw::give_list(&[handle::platform()], room, platforms, count) };
    Ok(())
}

pub fn type_of(device: &Device) -> cl_device_type {
    if device.is_gpu() { CL_DEVICE_TYPE_GPU } else { CL_DEVICE_TYPE_CPU }
}

pub(super) fn devices_of_type(kind: cl_device_type) -> Result<Vec<&'static Device>> {
    let known = CL_DEVICE_TYPE_DEFAULT
        | CL_DEVICE_TYPE_CPU
        | CL_DEVICE_TYPE_GPU
        | CL_DEVICE_TYPE_ACCELERATOR
        | CL_DEVICE_TYPE_CUSTOM;
    // Applications that pass -1 as an int mean all too.
    let is_all = kind == CL_DEVICE_TYPE_ALL || kind == cl_device_type::MAX;
    ensure!(
        is_all || (kind != 0 && kind & !known == 0),
        CL_INVALID_DEVICE_TYPE,
        "{kind:#x} is no device type"
    );
    let matches = |(index, device): &(usize, &Device)| {
        kind & type_of(device) != 0 || (*index == 0 && kind & CL_DEVICE_TYPE_DEFAULT != 0)
    };
    let devices: Vec<_> =
        handle::devices().enumerate().filter(matches).map(|(_, device)| device).collect();
    ensure!(!devices.is_empty(), CL_DEVICE_NOT_FOUND, "there is no device of type {kind:#x}");
    Ok(devices)
}

#[entry_point(clGetDeviceIDs, works_without_memory)]
pub unsafe fn list_devices(
    platform: cl_platform_id,
    kind: cl_device_type,
    room: cl_uint,
    devices: *mut cl_device_id,
    count: *mut cl_uint,
) -> Result<()> {
    handle::check_platform(platform)?;
    check_places(room, devices, count)?;
    // Applications read the count even when nothing was found.
    let found = devices_of_type(kind);
    let handles: Vec<_> = found.iter().flatten().map(|device| handle::of_device(device)).collect();
    // SAFETY: `devices` is null or has `room` entries, and `count` is null or has room.
    unsafe { raw::give_list(&handles, room, devices, count) };
    found.map(drop)
}

/// Root devices have no reference count.
#[entry_point(clRetainDevice, works_without_memory)]
#[entry_point(clReleaseDevice, releases)]
#[entry_point(clRetainDeviceEXT, works_without_memory)]
#[entry_point(clReleaseDeviceEXT, releases)]
pub fn check_device(device: cl_device_id) -> Result<()> {
    handle::device(device).map(drop)
}

/// The HSA runtime gives the device's times on the host's clock, so the two are one.
#[entry_point(clGetDeviceAndHostTimer, works_without_memory)]
pub unsafe fn read_timers(
    device: cl_device_id,
    device_time: *mut cl_ulong,
    host_time: *mut cl_ulong,
) -> Result<()> {
    let now = handle::device(device)?.gpu()?.now();
    ensure!(
        !device_time.is_null() && !host_time.is_null(),
        CL_INVALID_VALUE,
        "there is no place for the time"
    );
    // SAFETY: each of the two has room for a time.
    unsafe {
        raw::give(device_time, now);
        raw::give(host_time, now);
    }
    Ok(())
}

#[entry_point(clGetHostTimer, works_without_memory)]
pub unsafe fn read_host_timer(device: cl_device_id, host_time: *mut cl_ulong) -> Result<()> {
    // SAFETY: `host_time` is null or has room for a time.
    unsafe { read_timers(device, host_time, host_time) }
}

/// The compiler stays loaded, since the specification makes this only a hint.
#[entry_point(clUnloadPlatformCompiler)]
fn unload_platform_compiler(platform: cl_platform_id) -> Result<()> {
    handle::check_platform(platform)
}

#[entry_point(clUnloadCompiler, releases)]
fn unload_compiler() -> Result<()> {
    Ok(())
}
