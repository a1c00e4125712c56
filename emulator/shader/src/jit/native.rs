//! From LLVM IR to executable memory.

use std::ptr::NonNull;
use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::llvm_sys::target;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetTriple};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};

use crate::decode::initialize_llvm;
use crate::host::Vectors;

/// The code that GPU compilers emit is optimised already. More passes cost time and gain nothing.
const PASSES: &str = "mem2reg,early-cse,adce";

pub type Error = Box<dyn std::error::Error>;

fn initialize_back_end() {
    static ONCE: Once = Once::new();
    initialize_llvm();
    // Sinking moves arithmetic below the checks of later accesses, and everything that they load then spills.
    let options = [c"ochre".as_ptr(), c"-disable-machine-sink".as_ptr()];
    // SAFETY: nothing compiles until this has run, and the strings are NUL-terminated. This copy of LLVM is ours alone.
    ONCE.call_once(|| unsafe {
        target::LLVMInitializeX86TargetMC();
        target::LLVMInitializeX86Target();
        target::LLVMInitializeX86AsmPrinter();
        LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), c"".as_ptr());
    });
}

/// One function in memory of its own. It refers to nothing outside but by absolute address.
pub struct NativeCode {
    memory: NonNull<u8>,
    size: usize,
    entry: usize,
}

// SAFETY: it owns its memory, which never changes.
unsafe impl Send for NativeCode {}

impl NativeCode {
    pub fn compile(module: &str, host: Vectors) -> Result<Self, Error> {
        initialize_back_end();
        let triple = TargetTriple::create("x86_64-unknown-linux-gnu");
        let (cpu, features) = if host == Vectors::Avx512 { ("x86-64-v4", "") } else { ("x86-64-v3", "+fast-gather") };
        let machine = Target::from_triple(&triple)?
            .create_target_machine(&triple, cpu, features, OptimizationLevel::Less, RelocMode::PIC, CodeModel::Small)
            .ok_or("LLVM has no x86 back end")?;
        let context = Context::create();
        // The parser reads one byte past its input, and expects a NUL there.
        let terminated = format!("{module}\0");
        let source = MemoryBuffer::create_from_memory_range(&terminated.as_bytes()[..module.len()], "wave");
        let module = context.create_module_from_ir(source)?;
        module.set_triple(&triple);
        module.set_data_layout(&machine.get_target_data().get_data_layout());
        if cfg!(test) {
            module.verify()?;
        }
        module.run_passes(PASSES, &machine, PassBuilderOptions::create())?;
        Self::load(machine.write_to_memory_buffer(&module, FileType::Object)?.as_slice())
    }

    fn load(object: &[u8]) -> Result<Self, Error> {
        let file = object::File::parse(object)?;
        let is_loaded =
            |section: &object::Section| matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData);
        let mut image = Vec::new();
        let mut starts = vec![None; file.sections().count() + 1];
        for section in file.sections().filter(is_loaded) {
            image.resize(image.len().next_multiple_of(64), 0);
            starts[section.index().0] = Some(image.len());
            image.extend(section.data()?);
        }
        let locate = |symbol: object::Symbol| -> Result<usize, Error> {
            let start = symbol.section_index().and_then(|section| starts[section.0]);
            Ok(start.ok_or_else(|| format!("the code needs {:?}", symbol.name()))? + symbol.address() as usize)
        };
        for (section, start) in
            file.sections().filter_map(|section| starts[section.index().0].map(|start| (section, start)))
        {
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationKind::Relative, 32) =
                    (relocation.target(), relocation.kind(), relocation.size())
                else {
                    return Err(format!("unexpected {relocation:?}").into());
                };
                let place = start + offset as usize;
                let distance = locate(file.symbol_by_index(symbol)?)? as i64 + relocation.addend() - place as i64;
                image[place..][..4].copy_from_slice(&(distance as i32).to_le_bytes());
            }
        }
        let entry = locate(file.symbols().find(ObjectSymbol::is_global).ok_or("there is no function")?)?;
        Ok(Self::map(&image, entry)?)
    }

    fn map(image: &[u8], entry: usize) -> std::io::Result<Self> {
        let (size, flags) = (image.len(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new and has room for the image.
        unsafe {
            let memory = libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            let memory = NonNull::new(memory).filter(|_| memory != libc::MAP_FAILED);
            let code = Self { memory: memory.ok_or_else(std::io::Error::last_os_error)?.cast(), size, entry };
            code.memory.as_ptr().copy_from(image.as_ptr(), size);
            match libc::mprotect(code.memory.as_ptr().cast(), size, libc::PROT_READ | libc::PROT_EXEC) {
                0 => Ok(code),
                _ => Err(std::io::Error::last_os_error()),
            }
        }
    }

    pub fn entry(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.entry)
    }
}

impl Drop for NativeCode {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its routine, which is being dropped, is not running.
        unsafe { libc::munmap(self.memory.as_ptr().cast(), self.size) };
    }
}
