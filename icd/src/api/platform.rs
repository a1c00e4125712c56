//! The platform and its devices.

use ochre_runtime::{Device, Result};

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

pub unsafe fn list(
    room: cl_uint,
    platforms: *mut cl_platform_id,
    count: *mut cl_uint,
) -> Result<()> {
    check_places(room, platforms, count)?;
    // SAFETY: the caller's contract.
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

pub unsafe fn list_devices(
    platform: cl_platform_id,
    kind: cl_device_type,
    room: cl_uint,
    devices: *mut cl_device_id,
    count: *mut cl_uint,
) -> Result<()> {
    handle::check_platform(platform)?;
    check_places(room, devices, count)?;
    let found = devices_of_type(kind);
    let handles: Vec<_> = found.iter().flatten().map(|device| handle::of_device(device)).collect();
    // SAFETY: the caller's contract. Applications read the count even when nothing was found.
    unsafe { raw::give_list(&handles, room, devices, count) };
    found.map(drop)
}

/// Root devices have no reference count.
pub fn check_device(device: cl_device_id) -> Result<()> {
    handle::device(device).map(drop)
}

/// The HSA runtime gives the device's times on the host's clock, so the two are one.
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
    // SAFETY: the caller's contract.
    unsafe {
        raw::give(device_time, now);
        raw::give(host_time, now);
    }
    Ok(())
}

pub unsafe fn read_host_timer(device: cl_device_id, host_time: *mut cl_ulong) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { read_timers(device, host_time, host_time) }
}
