use std::ffi::c_void;

use bytemuck::Pod;

use super::info::info_method;
use super::{Buffer, Device, Queue, Result, check, create, object};
use crate::sys::*;

object!(Kernel, cl_kernel, clRetainKernel, clReleaseKernel);

/// Something that `clSetKernelArg` takes.
///
/// # Safety
/// The pointer is null, or points to that many bytes for as long as `self` is borrowed.
pub unsafe trait Argument {
    fn size_and_value(&self) -> (usize, *const c_void);
}

/// An argument in local memory, by its size in bytes.
pub struct Local(pub usize);

/// A vector or structure passed by value.
pub struct Value<T>(pub T);

// SAFETY: the pointer is null.
unsafe impl Argument for Local {
    fn size_and_value(&self) -> (usize, *const c_void) {
        (self.0, std::ptr::null())
    }
}

// SAFETY: the pointer and the size are those of the bytes.
unsafe impl Argument for Vec<u8> {
    fn size_and_value(&self) -> (usize, *const c_void) {
        (self.len(), self.as_ptr().cast())
    }
}

macro_rules! by_value {
    ($($(@$generic:ident)? $type:ty),*) => {$(
        // SAFETY: the pointer and the size are those of `self`.
        unsafe impl$(<$generic: Pod>)? Argument for $type {
            fn size_and_value(&self) -> (usize, *const c_void) {
                (size_of::<Self>(), std::ptr::from_ref(self).cast())
            }
        }
    )*};
}
by_value!(Buffer, Queue, @T Value<T>, u8, i8, u16, i16, u32, i32, u64, i64, f32, f64);

impl Kernel {
    pub fn set(&self, index: u32, argument: &dyn Argument) -> Result<()> {
        let (size, value) = argument.size_and_value();
        // SAFETY: an `Argument` gives a pointer that is null or has `size` readable bytes.
        check(unsafe { clSetKernelArg(self.0, index, size, value) })
    }

    pub fn set_all(&self, arguments: &[&dyn Argument]) -> Result<()> {
        for (index, argument) in (0..).zip(arguments) {
            self.set(index, *argument)?;
        }
        Ok(())
    }

    /// A separate kernel with the same arguments (`clCloneKernel`).
    pub fn duplicate(&self) -> Result<Self> {
        // SAFETY: the kernel is alive.
        create(|status| unsafe { clCloneKernel(self.0, status) }).map(Self)
    }

    info_method!(info, clGetKernelInfo);
    info_method!(argument_info, clGetKernelArgInfo, index: u32 => index);
    info_method!(group_info, clGetKernelWorkGroupInfo, device: Device => device.raw());
}
