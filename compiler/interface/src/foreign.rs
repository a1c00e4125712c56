//! How bytes cross into the compiler library, and on into its C++. `shim/shim.h` mirrors these
//! types.

use std::ffi::c_void;
use std::marker::PhantomData;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    data: *const u8,
    size: usize,
    lifetime: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len(), lifetime: PhantomData }
    }
}

impl<'a> Bytes<'a> {
    pub fn get(self) -> &'a [u8] {
        // SAFETY: both sides make these only from bytes that outlive them. An empty one may be
        // null.
        if self.size == 0 {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(self.data, self.size) }
        }
    }
}

/// Receives bytes that live only for the call.
#[repr(C)]
pub struct Sink<'a> {
    context: *mut c_void,
    receive: unsafe extern "C" fn(*mut c_void, Bytes),
    lifetime: PhantomData<&'a mut ()>,
}

impl<'a> Sink<'a> {
    pub fn new<F: FnMut(&[u8])>(receiver: &'a mut F) -> Self {
        unsafe extern "C" fn receive<F: FnMut(&[u8])>(context: *mut c_void, bytes: Bytes) {
            // SAFETY: the context is the closure that the sink borrows.
            (unsafe { &mut *context.cast::<F>() })(bytes.get());
        }
        Self { context: (&raw mut *receiver).cast(), receive: receive::<F>, lifetime: PhantomData }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        // SAFETY: whoever made the sink paired the function with its context.
        unsafe { (self.receive)(self.context, bytes.into()) }
    }
}

/// Calls `produce`, and returns its result with what it gave the sink.
pub fn collect<T>(produce: impl FnOnce(Sink) -> T) -> (T, Vec<u8>) {
    let mut collected = Vec::new();
    let result = produce(Sink::new(&mut |bytes| collected.extend_from_slice(bytes)));
    (result, collected)
}
