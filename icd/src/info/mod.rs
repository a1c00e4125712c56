//! The `clGet*Info` queries. Each is one `match` that gives an [`Answer`].

pub mod device;
mod extensions;
mod identity;
pub mod kernel;
pub mod memory;
pub mod platform;
pub mod program;

use std::sync::Arc;

use bytemuck::NoUninit;
use ochre_compiler_interface::features::Feature;
use ochre_runtime::device::Gpu;
use ochre_runtime::error::Result;
use opencl_sys::CL_NAME_VERSION_MAX_NAME_SIZE;
use smallvec::SmallVec;

use crate::cl::*;
use crate::handle::{self, Object};
use crate::raw;

pub enum Answer {
    Bytes(SmallVec<[u8; 32]>),
    /// Two sizes, of which an application may leave room for only the first.
    OneOrTwoSizes([usize; 2]),
    /// Goes to where the pointers that the application passes point.
    Binaries(Vec<Arc<[u8]>>),
}

impl Answer {
    pub fn list<T: NoUninit>(values: &[T]) -> Self {
        Self::Bytes(bytemuck::cast_slice(values).into())
    }

    pub fn none() -> Self {
        Self::Bytes(SmallVec::new())
    }

    pub fn uint(value: cl_uint) -> Self {
        Self::list(&[value])
    }

    pub fn ulong(value: cl_ulong) -> Self {
        Self::list(&[value])
    }

    pub fn size(value: usize) -> Self {
        Self::list(&[value])
    }

    pub fn boolean(value: bool) -> Self {
        Self::uint(value.into())
    }

    pub fn text(text: impl AsRef<[u8]>) -> Self {
        let mut bytes = SmallVec::from_slice(text.as_ref());
        bytes.push(0);
        Self::Bytes(bytes)
    }

    /// Its handle, or null.
    pub fn object<T: Object>(object: Option<&Arc<T>>) -> Self {
        Self::size(object.map_or(0, |object| handle::of(object).expose_provenance()))
    }

    pub fn devices(gpus: &[&Gpu]) -> Self {
        Self::list(
            &gpus
                .iter()
                .map(|gpu| handle::of_device(gpu.device()).expose_provenance())
                .collect::<Vec<_>>(),
        )
    }

    pub fn references<T: Object>(object: &Arc<T>) -> Self {
        Self::uint(handle::record(object).references())
    }

    pub fn properties<T: Object>(object: &Arc<T>) -> Self {
        Self::list(&handle::record(object).properties.0)
    }

    pub fn version([major, minor, patch]: [u32; 3]) -> Self {
        Self::uint(opencl_sys::make_version(major, minor, patch))
    }

    fn names(features: impl IntoIterator<Item = Feature>) -> Self {
        Self::text(features.into_iter().map(|feature| feature.name).collect::<Vec<_>>().join(" "))
    }

    /// An array of `cl_name_version`.
    fn names_with_versions(features: impl IntoIterator<Item = Feature>) -> Self {
        let entry = |Feature { name, version: [major, minor, patch] }| {
            let padded =
                name.bytes().chain(std::iter::repeat(0)).take(CL_NAME_VERSION_MAX_NAME_SIZE);
            opencl_sys::make_version(major, minor, patch).to_ne_bytes().into_iter().chain(padded)
        };
        Self::Bytes(features.into_iter().flat_map(entry).collect())
    }

    pub fn unknown(name: cl_uint) -> Result<Self> {
        refuse!(CL_INVALID_VALUE, "{name:#x} is not a query that Ochre knows for this object")
    }

    /// # Safety
    /// `value` is null or has `room` bytes, and `size_ret` is null or has room for a size. For
    /// binaries, `value` holds pointers that are null or have room for them.
    pub unsafe fn give(self, room: usize, value: *mut c_void, size_ret: *mut usize) -> Result<()> {
        let size = match &self {
            Self::Bytes(bytes) => bytes.len(),
            Self::OneOrTwoSizes(_) if !value.is_null() && room < size_of::<[usize; 2]>() => {
                size_of::<usize>()
            }
            Self::OneOrTwoSizes(sizes) => size_of_val(sizes),
            Self::Binaries(binaries) => binaries.len() * size_of::<*mut u8>(),
        };
        ensure!(
            value.is_null() || room >= size,
            CL_INVALID_VALUE,
            "the answer has {size} bytes, and there is room for {room}"
        );
        // SAFETY: `value` has room for the answer, and each pointer that is not null has room for
        // its binary.
        unsafe {
            match self {
                _ if value.is_null() => {}
                Self::Bytes(bytes) => {
                    value.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), size)
                }
                Self::OneOrTwoSizes(sizes) => {
                    value.copy_from_nonoverlapping(sizes.as_ptr().cast(), size)
                }
                Self::Binaries(binaries) => {
                    for (index, binary) in binaries.iter().enumerate() {
                        let place = value.cast::<*mut u8>().add(index).read_unaligned();
                        if !place.is_null() {
                            place.copy_from_nonoverlapping(binary.as_ptr(), binary.len());
                        }
                    }
                }
            }
            raw::give(size_ret, size);
        }
        Ok(())
    }
}
