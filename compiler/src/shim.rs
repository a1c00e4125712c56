//! The C++ shim's functions and types. Each is described where it is defined, under `shim/`.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;

use llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef, LLVMModuleRef};
use llvm_sys::target_machine::LLVMTargetMachineRef;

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
        // SAFETY: both sides make these only from bytes that outlive them. An empty one may be null.
        if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.size) } }
    }
}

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
}

/// Calls `produce`, and returns its result with what it gave the sink.
pub fn collect<T>(produce: impl FnOnce(Sink) -> T) -> (T, Vec<u8>) {
    let mut collected = Vec::new();
    let result = produce(Sink::new(&mut |bytes| collected.extend_from_slice(bytes)));
    (result, collected)
}

#[repr(C)]
pub struct Budget {
    pub memory: usize,
    pub largest_block: usize,
    pub stack: usize,
}

#[repr(C)]
pub struct FileContent<'a> {
    pub text: Bytes<'a>,
    pub device: u64,
    pub inode: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TokenSummary {
    pub length: u32,
    pub punctuator: u8,
    pub parsed: bool,
    pub from_macro: bool,
    pub reads_clock: bool,
}

#[repr(C)]
pub struct FrontEndJob<'a> {
    pub arguments: *const *const c_char,
    pub argument_count: usize,
    pub name: Bytes<'a>,
    /// Followed by a zero byte.
    pub source: Bytes<'a>,
    pub context: *mut c_void,
    pub read_file: unsafe extern "C" fn(*mut c_void, Bytes, *mut FileContent) -> bool,
    pub watch_token: unsafe extern "C" fn(*mut c_void, TokenSummary) -> *const c_char,
}

#[repr(C)]
pub struct LineRow<'a> {
    pub address: u64,
    pub line: u32,
    pub file: Bytes<'a>,
    pub source: Bytes<'a>,
}

unsafe extern "C" {
    /// Inkwell and llvm-sys leave this out.
    pub safe fn LLVMInitializeAMDGPUDisassembler();
    pub safe fn ochre_initialize_tuning();
    pub safe fn ochre_initialize_guard();
    pub safe fn ochre_populate_heap();
    pub safe fn ochre_initialize_linker();
    pub fn ochre_guard(
        work: unsafe extern "C" fn(*mut c_void),
        context: *mut c_void,
        _: Budget,
        log: Sink,
        failure: Sink,
    );

    // These run only under `ochre_guard`.
    pub fn ochre_generate_module(job: &FrontEndJob, context: LLVMContextRef) -> LLVMModuleRef;
    pub fn ochre_preprocess(job: &FrontEndJob, output: Sink);
    pub fn ochre_describe_diagnostic(diagnostic: LLVMDiagnosticInfoRef, message: Sink) -> u64;
    pub fn ochre_assemble(machine: LLVMTargetMachineRef, name: Bytes, text: Bytes, debug: bool, object: Sink) -> bool;
    pub fn ochre_set_code_object_version(module: LLVMModuleRef, version: u32);

    pub fn ochre_branch_on_shifts(module: LLVMModuleRef);
    pub fn ochre_read_lines(
        executable: Bytes,
        start: u64,
        size: u64,
        context: *mut c_void,
        receive: unsafe extern "C" fn(*mut c_void, LineRow),
    );
    pub fn ochre_link(object: Bytes, executable: Sink) -> bool;
}
