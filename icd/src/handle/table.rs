//! The slots that handles point to.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use ochre_runtime::lock::Mutex;
use opencl_sys::cl_icd::cl_icd_dispatch;

use super::Handle;
use crate::dispatch::DISPATCH;

const FIRST_CHUNK: usize = 64;
/// Each is twice the size of the one before, so these hold more objects than memory does.
const CHUNKS: usize = 32;
/// A freed slot is not used again until this many others have been freed. Until then, a stale
/// handle is refused, and not taken for a new object.
const QUARANTINE: usize = 1024;

/// What loaders expect at the start of every handle.
#[repr(C)]
pub struct Header {
    dispatch: &'static cl_icd_dispatch,
}

impl Header {
    pub fn new() -> Self {
        Self { dispatch: &DISPATCH }
    }
}

#[repr(C)]
pub struct HandleSlot<T> {
    header: Header,
    pub state: Mutex<SlotState<T>>,
}

pub struct SlotState<T> {
    pub object: Weak<T>,
    /// The application's count.
    pub references: u32,
    /// Keeps the object alive while the application has references.
    pub held: Option<Arc<T>>,
}

impl<T> HandleSlot<T> {
    fn new() -> Self {
        let state = SlotState { object: Weak::new(), references: 0, held: None };
        Self { header: Header::new(), state: Mutex::leaf(state) }
    }

    pub fn handle(&self) -> Handle {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

/// The slots for one type of object. It grows by chunks, which never move and are never freed.
pub struct Table<T: 'static> {
    chunks: [OnceLock<Box<[HandleSlot<T>]>>; CHUNKS],
    free: Mutex<FreeSlots<T>>,
}

struct FreeSlots<T: 'static> {
    never_used: &'static [HandleSlot<T>],
    quarantined: VecDeque<&'static HandleSlot<T>>,
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CHUNKS],
            free: Mutex::leaf(FreeSlots { never_used: &[], quarantined: VecDeque::new() }),
        }
    }

    fn chunks(&self) -> impl Iterator<Item = &[HandleSlot<T>]> {
        self.chunks.iter().map_while(|chunk| chunk.get().map(|slots| &**slots))
    }

    pub fn find(&self, handle: Handle) -> Option<&HandleSlot<T>> {
        let size = size_of::<HandleSlot<T>>();
        self.chunks().find_map(|chunk| {
            let offset = handle.addr().checked_sub(chunk.as_ptr().addr())?;
            chunk.get(offset / size).filter(|_| offset.is_multiple_of(size))
        })
    }

    pub fn take_slot(&'static self) -> &'static HandleSlot<T> {
        let mut free = self.free.lock();
        if free.quarantined.len() > QUARANTINE
            && let Some(oldest) = free.quarantined.pop_front()
        {
            return oldest;
        }
        if free.never_used.is_empty() {
            let index = self.chunks().count();
            // When memory is short, a smaller chunk will do.
            let (mut chunk, mut length) = (Vec::new(), FIRST_CHUNK << index);
            while length > FIRST_CHUNK && chunk.try_reserve_exact(length).is_err() {
                length /= 2;
            }
            chunk.resize_with(length, HandleSlot::new);
            free.never_used = self.chunks[index].get_or_init(|| chunk.into());
        }
        free.never_used.split_off_first().expect("the table has just grown")
    }

    pub fn free_slot(&self, slot: &'static HandleSlot<T>) {
        slot.state.lock().object = Weak::new();
        self.free.lock().quarantined.push_back(slot);
    }
}
