use std::ffi::c_void;
use std::ptr::{null, null_mut};

use bytemuck::Pod;

use super::{Buffer, Command, Kernel, Queue, Receipt, Result, check, create, list};
use crate::sys::*;

/// Calls a `clCommand...KHR` function, adding the parameters that all of them have before and after
/// the given ones. Gives the command's sync point.
macro_rules! record {
    ($commands:ident, $after:ident, $function:ident($($argument:expr),*)) => {{
        let (count, after) = list($after);
        let mut point = 0;
        // SAFETY: the handles are alive and the list has that length. Any other pointer is to a
        // value that is read during the call, or the method's caller vouches for it.
        check(unsafe {
            $function(
                $commands.0, null_mut(), null(), $($argument,)* count, after, &mut point, null_mut()
            )
        })?;
        Ok(point)
    }};
}

/// A command buffer of the first platform. Each method that records takes the sync points that its
/// command waits for, and returns the command's own.
pub struct CommandBuffer(*mut c_void);

impl CommandBuffer {
    pub fn new(queue: &Queue) -> Result<Self> {
        Self::with_flags(queue, 0)
    }

    pub fn with_flags(queue: &Queue, flags: u64) -> Result<Self> {
        let properties = [CL_COMMAND_BUFFER_FLAGS_KHR, flags, 0];
        // SAFETY: the list holds one live queue, and the properties end with 0.
        create(|status| unsafe {
            clCreateCommandBufferKHR(1, &queue.raw(), properties.as_ptr(), status)
        })
        .map(Self)
    }

    pub fn raw(&self) -> *mut c_void {
        self.0
    }

    pub fn launch(&self, after: &[u32], kernel: &Kernel, items: usize) -> Result<u32> {
        record!(self, after, clCommandNDRangeKernelKHR(kernel.raw(), 1, null(), &items, null()))
    }

    pub fn launch_groups<const N: usize>(
        &self,
        after: &[u32],
        kernel: &Kernel,
        global: [usize; N],
        local: [usize; N],
    ) -> Result<u32> {
        let (global, local) = (global.as_ptr(), local.as_ptr());
        record!(
            self,
            after,
            clCommandNDRangeKernelKHR(kernel.raw(), N as u32, null(), global, local)
        )
    }

    /// Fills the whole buffer.
    pub fn fill<T: Pod>(&self, after: &[u32], buffer: &Buffer, value: T) -> Result<u32> {
        let (pattern, size) = ((&raw const value).cast(), buffer.size());
        record!(self, after, clCommandFillBufferKHR(buffer.raw(), pattern, size_of::<T>(), 0, size))
    }

    /// Copies the whole of `from`.
    pub fn copy(&self, after: &[u32], from: &Buffer, to: &Buffer) -> Result<u32> {
        record!(self, after, clCommandCopyBufferKHR(from.raw(), to.raw(), 0, 0, from.size()))
    }

    /// Copies between any two of host memory, SVM and USM.
    ///
    /// # Safety
    /// Both ranges stay valid until the last replay has ended.
    pub unsafe fn copy_memory(
        &self,
        after: &[u32],
        from: *const c_void,
        to: *mut c_void,
        size: usize,
    ) -> Result<u32> {
        record!(self, after, clCommandSVMMemcpyKHR(to, from, size))
    }

    /// Fills SVM or USM.
    ///
    /// # Safety
    /// The range stays valid until the last replay has ended.
    pub unsafe fn fill_memory(
        &self,
        after: &[u32],
        to: *mut c_void,
        value: u32,
        size: usize,
    ) -> Result<u32> {
        record!(self, after, clCommandSVMMemFillKHR(to, (&raw const value).cast(), 4, size))
    }

    pub fn finalize(&self) -> Result<()> {
        // SAFETY: the command buffer is alive.
        check(unsafe { clFinalizeCommandBufferKHR(self.0) })
    }

    pub fn replay<R: Receipt>(&self, command: Command<'_, R>) -> Result<R> {
        // SAFETY: the handles are alive, and `submit` gives a valid wait list and event.
        command.submit(|queue, count, wait_list, event| unsafe {
            clEnqueueCommandBufferKHR(1, &queue, self.0, count, wait_list, event)
        })
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        // SAFETY: `self` owns this reference.
        let released = check(unsafe { clReleaseCommandBufferKHR(self.0) });
        assert!(
            released.is_ok() || std::thread::panicking(),
            "clReleaseCommandBufferKHR: {released:?}"
        );
    }
}
