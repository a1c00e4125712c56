//! Retaining and releasing objects, and hearing of their end.

use std::sync::Arc;

use ochre_icd_macros::entry_point;
use ochre_runtime::error::Result;
use ochre_runtime::kernel::{Kernel, Sampler};
use ochre_runtime::memory::{Context, DeviceQueue, Memory};
use ochre_runtime::program::Program;
use ochre_runtime::scheduler::{CommandBuffer, Event, Queue};

use super::Notify;
use crate::cl::*;
use crate::handle::{self, Handle, Object};
use crate::raw::Opaque;

macro_rules! retain_and_release {
    ($($object:ty: $retain:ident, $release:ident;)*) => {$(
        #[entry_point($retain, works_without_memory)]
        fn $retain(object: Handle) -> Result<()> {
            handle::retain::<$object>(object)
        }

        #[entry_point($release, releases)]
        fn $release(object: Handle) -> Result<()> {
            handle::release::<$object>(object)
        }
    )*};
}

retain_and_release! {
    Context: clRetainContext, clReleaseContext;
    Memory: clRetainMemObject, clReleaseMemObject;
    Sampler: clRetainSampler, clReleaseSampler;
    Program: clRetainProgram, clReleaseProgram;
    Kernel: clRetainKernel, clReleaseKernel;
    Event: clRetainEvent, clReleaseEvent;
    CommandBuffer: clRetainCommandBufferKHR, clReleaseCommandBufferKHR;
}

#[entry_point(clRetainCommandQueue, works_without_memory)]
fn retain_queue(queue: cl_command_queue) -> Result<()> {
    handle::retain::<Queue>(queue)
        .or_else(|error| handle::retain::<DeviceQueue>(queue).or(Err(error)))
}

#[entry_point(clReleaseCommandQueue, releases)]
fn release_queue(queue: cl_command_queue) -> Result<()> {
    handle::release::<Queue>(queue)
        .or_else(|error| handle::release::<DeviceQueue>(queue).or(Err(error)))
}

#[entry_point(clSetContextDestructorCallback)]
fn on_context_destruction(context: cl_context, notify: Notify, data: *mut c_void) -> Result<()> {
    let object = handle::get::<Context>(context)?;
    add_destructor(&object, &object, notify, data)
}

#[entry_point(clSetMemObjectDestructorCallback)]
fn on_memory_destruction(memory: cl_mem, notify: Notify, data: *mut c_void) -> Result<()> {
    let object = handle::get::<Memory>(memory)?;
    add_destructor(&object, &object.context, notify, data)
}

fn add_destructor<T: Object>(
    object: &Arc<T>,
    context: &Context,
    notify: Notify,
    data: *mut c_void,
) -> Result<()> {
    let Some(notify) = notify else { refuse!(CL_INVALID_VALUE, "the callback is null") };
    let (handle, data) = (Opaque::new(handle::of(object)), Opaque::new(data));
    let callbacks = context.callbacks.clone();
    handle::record(object).on_drop(move || {
        // SAFETY: the application's callback takes the handle and its own data.
        callbacks.push(move || unsafe { notify(handle.get(), data.get()) });
    });
    Ok(())
}
