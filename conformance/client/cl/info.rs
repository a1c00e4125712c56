use std::ffi::c_void;
use std::ptr::null_mut;

use bytemuck::Pod;

use super::{Result, check};
use crate::sys::cl_int;

/// The answer to a `clGet...Info` query. Reading it as the wrong type panics.
#[derive(Debug, PartialEq, Eq)]
pub struct Info(Vec<u8>);

impl Info {
    /// Asks for the size, then for the value. `query` takes the last three arguments of the call.
    pub fn query(query: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Result<Self> {
        let mut size = 0;
        check(query(0, null_mut(), &mut size))?;
        let mut bytes = vec![0u8; size];
        if size > 0 {
            check(query(size, bytes.as_mut_ptr().cast(), null_mut()))?;
        }
        Ok(Self(bytes))
    }

    #[track_caller]
    pub fn value<T: Pod>(&self) -> T {
        assert_eq!(self.0.len(), size_of::<T>(), "the size of the answer");
        bytemuck::pod_read_unaligned(&self.0)
    }

    pub fn values<T: Pod>(&self) -> Vec<T> {
        self.0.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    #[track_caller]
    pub fn handle(&self) -> *mut c_void {
        self.value::<usize>() as *mut c_void
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.0.strip_suffix(&[0]).expect("a string ends in NUL"))
            .into_owned()
    }
}

/// Defines a method for a `clGet...Info` function that takes the object, any further arguments and
/// a name.
macro_rules! info_method {
    ($method:ident, $function:ident $(, $argument:ident: $type:ty => $raw:expr)?) => {
        pub fn $method(&self, $($argument: $type,)? name: u32) -> super::Result<super::Info> {
            // SAFETY: the object is alive, and `Info::query` passes room for `size` bytes.
            super::Info::query(|size, value, needed| unsafe {
                $function(self.0, $($raw,)? name, size, value, needed)
            })
        }
    };
}
pub(super) use info_method;
