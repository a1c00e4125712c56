//! Handles: what applications hold for runtime objects.
//!
//! A handle points to a slot in its type's table. Slots are never freed, so the loader can always
//! read a stale handle's dispatch pointer, and a handle is looked up by address, never
//! dereferenced, so junk is only an error. The application's reference count lives in the slot,
//! apart from the object's own: a release too many cannot free an object that something still uses.

mod table;

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use ochre_runtime::attachment::Attachment;
use ochre_runtime::device::Device;
use ochre_runtime::error::{Error, Result};
use ochre_runtime::kernel::{Kernel, Sampler};
use ochre_runtime::lock::Mutex;
use ochre_runtime::memory::{Context, DeviceQueue, Memory};
use ochre_runtime::process;
use ochre_runtime::program::Program;
use ochre_runtime::scheduler::{CommandBuffer, Event, MutableCommand, Queue};
use table::{HandleSlot, Header, Table};

use crate::cl::*;
use crate::raw::Properties;

pub type Handle = *mut c_void;

/// A runtime object that has handles.
pub trait Object: Send + Sync + Sized + 'static {
    const NAME: &'static str;
    /// The error for a handle that is not one of these.
    const INVALID: cl_int;
    fn table() -> &'static Table<Self>;
    fn attachment(&self) -> &Attachment;
}

macro_rules! objects {
    ($($type:ident, $name:literal, $invalid:ident;)*) => {
        $(impl Object for $type {
            const NAME: &'static str = $name;
            const INVALID: cl_int = $invalid;

            fn table() -> &'static Table<Self> {
                static TABLE: Table<$type> = Table::new();
                &TABLE
            }

            fn attachment(&self) -> &Attachment {
                &self.attachment
            }
        })*
    };
}

objects! {
    Context, "context", CL_INVALID_CONTEXT;
    Queue, "command queue", CL_INVALID_COMMAND_QUEUE;
    DeviceQueue, "device queue", CL_INVALID_COMMAND_QUEUE;
    Memory, "memory object", CL_INVALID_MEM_OBJECT;
    Sampler, "sampler", CL_INVALID_SAMPLER;
    Program, "program", CL_INVALID_PROGRAM;
    Kernel, "kernel", CL_INVALID_KERNEL;
    Event, "event", CL_INVALID_EVENT;
    CommandBuffer, "command buffer", CL_INVALID_COMMAND_BUFFER_KHR;
    MutableCommand, "mutable command", CL_INVALID_MUTABLE_COMMAND_KHR;
}

/// What this layer keeps with an object. The handle stays valid until the object is gone.
pub struct Record<T: Object> {
    slot: &'static HandleSlot<T>,
    /// As given at creation.
    pub properties: Properties,
    on_drop: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl<T: Object> Record<T> {
    fn new(object: &Arc<T>, properties: Properties) -> Self {
        let slot = T::table().take_slot();
        slot.state.lock().object = Arc::downgrade(object);
        Self { slot, properties, on_drop: Mutex::leaf(Vec::new()) }
    }

    pub fn references(&self) -> u32 {
        self.slot.state.lock().references
    }

    /// The actions run in reverse order, as the specification wants of destructor callbacks.
    pub fn on_drop(&self, action: impl FnOnce() + Send + 'static) {
        self.on_drop.lock().push(Box::new(action));
    }
}

impl<T: Object> Drop for Record<T> {
    fn drop(&mut self) {
        for action in self.on_drop.get_mut().drain(..).rev() {
            action();
        }
        T::table().free_slot(self.slot);
    }
}

pub fn record<T: Object>(object: &Arc<T>) -> &Record<T> {
    object.attachment().get_or_init(|| Record::new(object, Properties::default()))
}

/// The object's handle, with no reference added.
pub fn of<T: Object>(object: &Arc<T>) -> Handle {
    record(object).slot.handle()
}

/// The same, for an object that may be new and has properties.
pub fn lend_with<T: Object>(object: &Arc<T>, properties: Properties) -> Handle {
    object.attachment().get_or_init(|| Record::new(object, properties)).slot.handle()
}

/// Gives the application a new object, with one reference.
pub fn publish<T: Object>(object: Arc<T>) -> Handle {
    publish_with(object, Properties::default())
}

pub fn publish_with<T: Object>(object: Arc<T>, properties: Properties) -> Handle {
    let record = object.attachment().get_or_init(|| Record::new(&object, properties));
    let slot = record.slot;
    let mut state = slot.state.lock();
    (state.references, state.held) = (1, Some(object));
    slot.handle()
}

fn invalid<T: Object>(handle: Handle) -> Error {
    Error {
        code: T::INVALID,
        message: format!("{handle:?} is not a {}, or has been released", T::NAME),
    }
}

pub fn find<T: Object>(handle: Handle) -> Option<Arc<T>> {
    T::table().find(handle)?.state.lock().object.upgrade()
}

pub fn get<T: Object>(handle: Handle) -> Result<Arc<T>> {
    find(handle).ok_or_else(|| invalid::<T>(handle))
}

pub fn retain<T: Object>(handle: Handle) -> Result<()> {
    let object = get::<T>(handle)?;
    let mut state = record(&object).slot.state.lock();
    ensure!(
        state.references < u32::MAX,
        CL_OUT_OF_RESOURCES,
        "the {} has too many references",
        T::NAME
    );
    state.references += 1;
    state.held = Some(object.clone());
    Ok(())
}

pub fn release<T: Object>(handle: Handle) -> Result<()> {
    // A forked child may run its parent's exit handlers. It owns nothing on the GPU to give back.
    if process::is_forked() {
        return Ok(());
    }
    let mut state = T::table().find(handle).ok_or_else(|| invalid::<T>(handle))?.state.lock();
    if state.held.is_none() {
        return Err(invalid::<T>(handle));
    }
    state.references -= 1;
    if state.references == 0 {
        let object = state.held.take();
        // Dropping the object frees this very slot.
        drop(state);
        drop(object);
    }
    Ok(())
}

/// The context of whichever object this is.
pub fn context_of(handle: Handle) -> Option<Arc<Context>> {
    find::<Context>(handle)
        .or_else(|| Some(find::<Queue>(handle)?.context.clone()))
        .or_else(|| Some(find::<DeviceQueue>(handle)?.context.clone()))
        .or_else(|| Some(find::<Memory>(handle)?.context.clone()))
        .or_else(|| Some(find::<Sampler>(handle)?.context.clone()))
        .or_else(|| Some(find::<Program>(handle)?.context.clone()))
        .or_else(|| Some(find::<Kernel>(handle)?.program.context.clone()))
        .or_else(|| Some(find::<CommandBuffer>(handle)?.queue.context.clone()))
        .or_else(|| Some(find::<Event>(handle)?.context().clone()))
}

/// The handle of something that lasts for ever.
#[repr(C)]
struct Permanent<T> {
    header: Header,
    object: T,
}

impl<T> Permanent<T> {
    fn handle(&self) -> Handle {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

static PLATFORM: LazyLock<Permanent<()>> =
    LazyLock::new(|| Permanent { header: Header::new(), object: () });

static DEVICES: LazyLock<Vec<Permanent<&'static Device>>> = LazyLock::new(|| {
    Device::all().map(|object| Permanent { header: Header::new(), object }).collect()
});

pub fn platform() -> Handle {
    PLATFORM.handle()
}

/// Null stands for the only platform that there is.
pub fn check_platform(handle: Handle) -> Result<()> {
    ensure!(
        handle.is_null() || handle == platform(),
        CL_INVALID_PLATFORM,
        "{handle:?} is not Ochre's platform"
    );
    Ok(())
}

pub fn devices() -> impl Iterator<Item = &'static Device> {
    DEVICES.iter().map(|device| device.object)
}

pub fn device(handle: Handle) -> Result<&'static Device> {
    let found = DEVICES.iter().find(|device| device.handle() == handle);
    found
        .map(|device| device.object)
        .ok_or_else(|| error!(CL_INVALID_DEVICE, "{handle:?} is not one of Ochre's devices"))
}

pub fn of_device(device: &Device) -> Handle {
    DEVICES
        .iter()
        .find(|known| std::ptr::eq(known.object, device))
        .map_or(std::ptr::null_mut(), Permanent::handle)
}
