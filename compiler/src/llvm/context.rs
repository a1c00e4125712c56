//! A job's LLVM context, with its diagnostics going to the log.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::rc::Rc;

use inkwell::context::Context;
use inkwell::module::Module;
use llvm_sys::LLVMDiagnosticSeverity::{LLVMDSError, LLVMDSWarning};
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMDiagnosticInfoRef;
use llvm_sys::{bit_reader, ir_reader, linker};
use ochre_compiler_interface::Failure;

use super::values::{self, ModuleExt, take_message};
use crate::report::{Outcome, Report};
use crate::shim;

/// How LLVM's register allocator says that it has too few.
const LACK_OF_REGISTERS: [&str; 3] =
    ["ran out of registers", "more registers than", "no registers from class"];

pub struct LlvmContext<'a> {
    context: Context,
    diagnostics: Rc<Diagnostics<'a>>,
}

struct Diagnostics<'a> {
    report: &'a Report,
    shows_warnings: bool,
    failed: Cell<bool>,
    /// `Some` only during `unless_out_of_registers`. It then says whether the registers have run
    /// out.
    lacks_registers: Cell<Option<bool>>,
    /// The source location of each line of inline assembly. A line's `srcloc` is its index here
    /// plus one.
    assembly_lines: RefCell<Vec<String>>,
}

impl<'a> LlvmContext<'a> {
    pub fn new(report: &'a Report, shows_warnings: bool) -> Self {
        let context = Context::create();
        let diagnostics = Rc::new(Diagnostics {
            report,
            shows_warnings,
            failed: Cell::new(false),
            lacks_registers: Cell::new(None),
            assembly_lines: RefCell::default(),
        });
        // SAFETY: the diagnostics are dropped after the context.
        unsafe {
            LLVMContextSetDiagnosticHandler(
                context.raw(),
                Some(diagnose),
                Rc::as_ptr(&diagnostics).cast_mut().cast(),
            );
        }
        Self { context, diagnostics }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Fails if LLVM has reported an error. LLVM carries on after most errors, so each stage must
    /// ask.
    pub fn check(&self) -> Outcome<()> {
        if self.diagnostics.failed.get() { Err(Failure::Program) } else { Ok(()) }
    }

    pub fn warn(&self, message: &str) {
        if self.diagnostics.shows_warnings {
            self.diagnostics.report.message("", "warning", message);
        }
    }

    /// Runs the code generator, and gives `None` in place of an error if it runs out of registers.
    pub fn unless_out_of_registers<T>(&self, generate: impl FnOnce() -> T) -> Option<T> {
        self.diagnostics.lacks_registers.set(Some(false));
        let code = generate();
        (self.diagnostics.lacks_registers.take() == Some(false)).then_some(code)
    }

    /// Reads bitcode or IR text.
    pub fn parse(&self, bytes: &[u8], name: &CStr) -> Result<Module<'_>, String> {
        let (mut module, mut message) = (null_mut(), null_mut());
        // SAFETY: the buffer is a copy with a final zero. On success the module is ours, else the
        // message is.
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                bytes.as_ptr().cast(),
                bytes.len(),
                name.as_ptr(),
            );
            // The parser of IR text needs value names. After parsing they would only cost time.
            LLVMContextSetDiscardValueNames(self.context.raw(), 0);
            let failed = ir_reader::LLVMParseIRInContext2(
                self.context.raw(),
                buffer,
                &mut module,
                &mut message,
            );
            LLVMContextSetDiscardValueNames(self.context.raw(), 1);
            LLVMDisposeMemoryBuffer(buffer);
            if failed == 0 {
                Ok(Module::new(module))
            } else {
                Err(String::from_utf8_lossy(&take_message(message)).into())
            }
        }
    }

    /// Opens our own bitcode. A function's body is read only if linking copies it.
    pub fn open_lazily(&self, bitcode: &'static [u8]) -> Outcome<Module<'_>> {
        let mut module = null_mut();
        // SAFETY: the bytes outlive the buffer, which the module takes.
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRange(
                bitcode.as_ptr().cast(),
                bitcode.len(),
                c"".as_ptr(),
                0,
            );
            let failed =
                bit_reader::LLVMGetBitcodeModuleInContext2(self.context.raw(), buffer, &mut module);
            if failed == 0 { Ok(Module::new(module)) } else { Err(Failure::Program) }
        }
    }

    /// Links `source` into `destination`. Inkwell's function for this would replace our diagnostic
    /// handler.
    pub fn link(&self, destination: &Module, source: Module) -> Outcome<()> {
        let source = ManuallyDrop::new(source);
        // SAFETY: both modules are valid, and LLVM frees the source.
        let failed =
            unsafe { linker::LLVMLinkModules2(destination.as_mut_ptr(), source.as_mut_ptr()) };
        if failed == 0 { self.check() } else { Err(Failure::Program) }
    }

    /// Numbers the lines of inline assembly, so that errors in them can be traced to the source.
    pub fn track_assembly(&self, module: &Module) {
        let kind = self.context.get_kind_id("srcloc");
        let mut lines = self.diagnostics.assembly_lines.borrow_mut();
        for call in
            module.instructions().filter(|&instruction| values::is_inline_assembly(instruction))
        {
            let locations = super::metadata::assembly_locations(&self.context, call);
            let first = lines.len() as u64 + 1;
            let numbers = first..first + locations.len() as u64;
            let numbers: Vec<_> = numbers
                .map(|number| self.context.i64_type().const_int(number, false).into())
                .collect();
            call.set_metadata(self.context.metadata_node(&numbers), kind).expect("it is a node");
            lines.extend(locations);
        }
    }
}

extern "C" fn diagnose(diagnostic: LLVMDiagnosticInfoRef, diagnostics: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `LlvmContext::new` gave it.
    let (diagnostics, severity) =
        unsafe { (&*diagnostics.cast::<Diagnostics>(), LLVMGetDiagInfoSeverity(diagnostic)) };
    let severity = match severity {
        LLVMDSError => "error",
        LLVMDSWarning if diagnostics.shows_warnings => "warning",
        _ => return,
    };
    // SAFETY: the diagnostic is alive until this handler returns.
    let (line, message) =
        shim::collect(|sink| unsafe { shim::ochre_describe_diagnostic(diagnostic, sink) });
    let lines = diagnostics.assembly_lines.borrow();
    let location = lines.get((line as usize).wrapping_sub(1)).map_or("", String::as_str);
    let message = String::from_utf8_lossy(&message);
    if let Some(lacks_registers) = diagnostics.lacks_registers.get()
        && (lacks_registers || LACK_OF_REGISTERS.iter().any(|words| message.contains(words)))
    {
        // Any later error is a consequence of this one, and is dropped too.
        diagnostics.lacks_registers.set(Some(true));
        return;
    }
    if severity == "error" {
        diagnostics.failed.set(true);
    }
    diagnostics.report.message(location, severity, message.trim_start_matches("<unknown>:0:0: "));
}
