//! The types in which bytes pass into the compiler library, and on into its C++. `shim/shim.h`
//! mirrors them.

use std::ffi::c_void;
use std::marker::PhantomData;

/// A `&[u8]` with a C layout.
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
        // C++ may give a null pointer for an empty string.
        if self.size == 0 {
            return &[];
        }
        // SAFETY: Rust and C++ both make a `Bytes<'a>` only from bytes that live for `'a`.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

/// A `&mut dyn FnMut(&[u8])` with a C layout. The bytes that it receives live only for the call.
#[repr(C)]
pub struct Sink<'a> {
    context: *mut c_void,
    receive: unsafe extern "C" fn(*mut c_void, Bytes),
    lifetime: PhantomData<&'a mut ()>,
}

impl<'a> Sink<'a> {
    pub fn new<F: FnMut(&[u8])>(receiver: &'a mut F) -> Self {
        /// # Safety
        /// `context` points to an `F` that nothing else is using.
        unsafe extern "C" fn receive<F: FnMut(&[u8])>(context: *mut c_void, bytes: Bytes) {
            // SAFETY: `context` points to an `F`, and this call has it to itself.
            (unsafe { &mut *context.cast::<F>() })(bytes.get());
        }
        Self { context: (&raw mut *receiver).cast(), receive: receive::<F>, lifetime: PhantomData }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        // SAFETY: `new` paired the function with its closure, which the sink borrows mutably.
        unsafe { (self.receive)(self.context, bytes.into()) }
    }
}

/// Calls `produce`, and returns its result with what it gave the sink.
pub fn collect<T>(produce: impl FnOnce(Sink) -> T) -> (T, Vec<u8>) {
    let mut collected = Vec::new();
    let result = produce(Sink::new(&mut |bytes| collected.extend_from_slice(bytes)));
    (result, collected)
}
