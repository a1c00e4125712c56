//! Handles: what applications hold for runtime objects.
//!
//! A handle points to a slot in its type's table. Slots are never freed, so the loader can always
//! read a stale handle's dispatch pointer, and a handle is looked up by address, never
//! dereferenced, so junk is only an error. The application's reference count lives in the slot,
//! apart from the object's own: a release too many cannot free an object that something still uses.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use ochre_runtime::{
    Attachment, BriefLock, Context, Device, Error, Event, Kernel, Memory, Program, Queue,
    Recording, Result, Sampler, prefetch, process,
};
use opencl_sys::cl_icd::cl_icd_dispatch;
use parking_lot::Mutex;

use crate::cl::*;
use crate::dispatch::LOADER_TABLE;
use crate::raw::{Opaque, Properties};

pub type Handle = *mut c_void;

const FIRST_CHUNK: usize = 64;
/// Each is twice the one before, so these hold more objects than memory does.
const CHUNKS: usize = 32;
/// A slot rests while this many others are used, so that a stale handle is refused and not taken
/// for a new object.
const QUARANTINE: usize = 1024;

/// What loaders expect at the start of every handle.
#[repr(C)]
struct Header {
    dispatch: &'static cl_icd_dispatch,
    /// The loader's own, from `cl_khr_icd` 2.0. It sets this while it starts, before any object but
    /// a device exists.
    dispatch_data: AtomicPtr<c_void>,
}

impl Header {
    fn new() -> Self {
        Self {
            dispatch: &LOADER_TABLE,
            dispatch_data: DISPATCH_DATA.load(Ordering::Relaxed).into(),
        }
    }
}

static DISPATCH_DATA: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

pub fn set_dispatch_data(platform: Handle, data: *mut c_void) -> Result<()> {
    check_platform(platform)?;
    DISPATCH_DATA.store(data, Ordering::Relaxed);
    let headers = DEVICES.iter().map(|device| &device.header).chain([&PLATFORM.header]);
    headers.for_each(|header| header.dispatch_data.store(data, Ordering::Relaxed));
    Ok(())
}

#[repr(C)]
struct Slot<T> {
    header: Header,
    state: BriefLock<SlotState<T>>,
}

struct SlotState<T> {
    object: Weak<T>,
    references: u32,
    /// Present while the application has references.
    held: Option<Arc<T>>,
}

pub struct Table<T: 'static> {
    chunks: [OnceLock<Box<[Slot<T>]>>; CHUNKS],
    free: BriefLock<FreeSlots<T>>,
}

struct FreeSlots<T: 'static> {
    unused: &'static [Slot<T>],
    resting: VecDeque<&'static Slot<T>>,
}

impl<T> Table<T> {
    const fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CHUNKS],
            free: BriefLock::new(FreeSlots { unused: &[], resting: VecDeque::new() }),
        }
    }

    fn find(&self, handle: Handle) -> Option<&Slot<T>> {
        self.chunks.iter().map_while(OnceLock::get).find_map(|chunk| {
            let offset = handle.addr().checked_sub(chunk.as_ptr().addr())?;
            chunk
                .get(offset / size_of::<Slot<T>>())
                .filter(|_| offset.is_multiple_of(size_of::<Slot<T>>()))
        })
    }

    fn take_slot(&'static self) -> &'static Slot<T> {
        let mut free = self.free.lock();
        if free.resting.len() > QUARANTINE
            && let Some(rested) = free.resting.pop_front()
        {
            free.resting.front().inspect(|next| prefetch(&next.state));
            return rested;
        }
        if free.unused.is_empty() {
            let index = self.chunks.iter().map_while(OnceLock::get).count();
            // When memory is short, a smaller chunk will do.
            let (mut chunk, mut length) = (Vec::new(), FIRST_CHUNK << index);
            while length > FIRST_CHUNK && chunk.try_reserve_exact(length).is_err() {
                length /= 2;
            }
            let state = || SlotState { object: Weak::new(), references: 0, held: None };
            let slot = |_| Slot { header: Header::new(), state: BriefLock::new(state()) };
            chunk.extend((0..length).map(slot));
            free.unused = self.chunks[index].get_or_init(|| chunk.into());
        }
        free.unused.split_off_first().expect("the table has just grown")
    }
}

/// A runtime object that has handles.
pub trait Object: Send + Sync + Sized + 'static {
    const NAME: &'static str;
    /// The error for a handle that is not one of these.
    const INVALID: cl_int;
    fn table() -> &'static Table<Self>;
    fn attachment(&self) -> &Attachment;
}

macro_rules! objects {
    ($($type:ident, $name:literal, $invalid:ident;)*) => {$(
        impl Object for $type {
            const NAME: &'static str = $name;
            const INVALID: cl_int = $invalid;

            fn table() -> &'static Table<Self> {
                static TABLE: Table<$type> = Table::new();
                &TABLE
            }

            fn attachment(&self) -> &Attachment {
                &self.attachment
            }
        }
    )*};
}

objects! {
    Context, "context", CL_INVALID_CONTEXT;
    Queue, "command queue", CL_INVALID_COMMAND_QUEUE;
    Memory, "memory object", CL_INVALID_MEM_OBJECT;
    Sampler, "sampler", CL_INVALID_SAMPLER;
    Program, "program", CL_INVALID_PROGRAM;
    Kernel, "kernel", CL_INVALID_KERNEL;
    Event, "event", CL_INVALID_EVENT;
    Recording, "command buffer", CL_INVALID_COMMAND_BUFFER_KHR;
}

type Destructor = Box<dyn FnOnce(Handle) + Send>;

/// What this layer keeps with an object. The handle stays valid until the object is gone.
pub struct Record<T: Object> {
    slot: &'static Slot<T>,
    /// As given at creation.
    pub properties: Properties,
    pub destructors: Mutex<Vec<Destructor>>,
}

impl<T: Object> Record<T> {
    fn new(object: &Arc<T>, properties: Properties) -> Self {
        let slot = T::table().take_slot();
        slot.state.lock().object = Arc::downgrade(object);
        Self { slot, properties, destructors: Mutex::default() }
    }

    fn handle(&self) -> Handle {
        std::ptr::from_ref(self.slot).cast_mut().cast()
    }

    pub fn references(&self) -> u32 {
        self.slot.state.lock().references
    }
}

impl<T: Object> Drop for Record<T> {
    fn drop(&mut self) {
        let handle = Opaque::new(self.handle());
        for destructor in self.destructors.get_mut().drain(..).rev() {
            ochre_runtime::call_back(move || destructor(handle.get()));
        }
        self.slot.state.lock().object = Weak::new();
        T::table().free.lock().resting.push_back(self.slot);
    }
}

pub fn record<T: Object>(object: &Arc<T>) -> &Record<T> {
    object.attachment().get_or_init(|| Record::new(object, Properties::default()))
}

/// The object's handle, with no reference added.
pub fn of<T: Object>(object: &Arc<T>) -> Handle {
    record(object).handle()
}

/// Gives the application a new object, with one reference.
pub fn publish<T: Object>(object: Arc<T>) -> Handle {
    publish_with(object, Properties::default())
}

pub fn publish_with<T: Object>(object: Arc<T>, properties: Properties) -> Handle {
    let record = object.attachment().get_or_init(|| Record::new(&object, properties));
    let (slot, handle) = (record.slot, record.handle());
    let mut state = slot.state.lock();
    (state.references, state.held) = (1, Some(object));
    handle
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

/// Returns the object if that was the application's last reference.
pub fn release<T: Object>(handle: Handle) -> Result<Option<Arc<T>>> {
    // A forked child may run its parent's exit handlers. It owns nothing on the GPU to give back.
    if process::is_forked() {
        return Ok(None);
    }
    let mut state = T::table().find(handle).ok_or_else(|| invalid::<T>(handle))?.state.lock();
    if state.held.is_none() {
        return Err(invalid::<T>(handle));
    }
    state.references -= 1;
    Ok(if state.references == 0 { state.held.take() } else { None })
}

/// For an object whose last release needs nothing more.
pub fn release_plain<T: Object>(handle: Handle) -> Result<()> {
    release::<T>(handle).map(drop)
}

/// The context of whichever object this is.
pub fn context_of(handle: Handle) -> Option<Arc<Context>> {
    find::<Context>(handle)
        .or_else(|| Some(find::<Queue>(handle)?.context.clone()))
        .or_else(|| Some(find::<Memory>(handle)?.context.clone()))
        .or_else(|| Some(find::<Sampler>(handle)?.context.clone()))
        .or_else(|| Some(find::<Program>(handle)?.context.clone()))
        .or_else(|| Some(find::<Kernel>(handle)?.program.context.clone()))
        .or_else(|| Some(find::<Recording>(handle)?.queue.context.clone()))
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
