//! The C++ shim's functions and types. Each is described where it is defined, under `shim/`.

use std::ffi::{c_char, c_void};

use llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef, LLVMModuleRef, LLVMValueRef};
use llvm_sys::target_machine::LLVMTargetMachineRef;
pub use ochre_compiler_interface::foreign::{Bytes, Sink, collect};

#[repr(C)]
pub struct JobLimits {
    pub memory: usize,
    pub largest_block: usize,
    pub stack: usize,
    pub log: usize,
    pub seconds: u64,
}

#[repr(C)]
pub struct BlockSettings {
    pub largest_group: u32,
    pub wave_size: u32,
    pub has_uniform_groups: bool,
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
    pub safe fn ochre_initialize_optimizer();
    pub safe fn ochre_initialize_process();
    pub safe fn ochre_run_job(
        initialize: extern "C" fn(),
        work: extern "C" fn(Bytes, Sink),
        request: Bytes,
        limits: JobLimits,
        log: Sink,
        answer: Sink,
    );

    // The rest need a job's thread. All of this crate runs on one, except for its entry point and
    // `initialize`.
    pub safe fn ochre_log(text: Bytes);
    pub safe fn ochre_abandon(reason: Bytes) -> !;
    pub safe fn ochre_disable_guard(name: Bytes) -> bool;
    pub safe fn ochre_list_guards(names: Sink);
    pub safe fn ochre_link(object: Bytes, executable: Sink) -> bool;

    /// # Safety
    /// The pointers in `job` are valid, its callbacks accept its `context`, and the LLVM context is
    /// alive.
    pub fn ochre_generate_module(job: &FrontEndJob, context: LLVMContextRef) -> LLVMModuleRef;
    /// # Safety
    /// The pointers in `job` are valid, and its callbacks accept its `context`.
    pub fn ochre_preprocess(job: &FrontEndJob, output: Sink);
    /// # Safety
    /// The diagnostic is alive.
    pub fn ochre_describe_diagnostic(diagnostic: LLVMDiagnosticInfoRef, message: Sink) -> u64;
    /// # Safety
    /// The machine is alive.
    pub fn ochre_assemble(
        machine: LLVMTargetMachineRef,
        name: Bytes,
        text: Bytes,
        debug: bool,
        object: Sink,
    ) -> bool;
    /// # Safety
    /// The module is alive.
    pub fn ochre_set_code_object_version(module: LLVMModuleRef, version: u32);
    /// # Safety
    /// The module is alive.
    pub fn ochre_forbid_contraction(module: LLVMModuleRef);
    /// # Safety
    /// The module is alive.
    pub fn ochre_place_descriptors(module: LLVMModuleRef, descriptor_size: u64);
    /// # Safety
    /// The module is alive.
    pub fn ochre_gather_constructors(module: LLVMModuleRef);
    /// # Safety
    /// The module is alive.
    pub fn ochre_lower_blocks(module: LLVMModuleRef, settings: BlockSettings) -> bool;
    /// # Safety
    /// `kernels` points to `count` functions of one live module, and there is at least one.
    pub fn ochre_change_wave_size(kernels: *const LLVMValueRef, count: usize, size: u32);
    /// # Safety
    /// The machine and the module are alive.
    pub fn ochre_optimize(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        pipeline: Bytes,
        vectorizes: bool,
    );
    /// # Safety
    /// The machine and the module are alive.
    pub fn ochre_generate_code(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        as_text: bool,
        output: Sink,
    );
    /// # Safety
    /// `receive` may be called with `context`.
    pub fn ochre_read_lines(
        executable: Bytes,
        start: u64,
        size: u64,
        context: *mut c_void,
        receive: unsafe extern "C" fn(*mut c_void, LineRow),
    );
}
