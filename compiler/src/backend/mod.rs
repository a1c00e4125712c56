//! Optimisation, code generation, assembling and linking.

mod machines;
mod metadata;

use inkwell::OptimizationLevel;
use inkwell::module::{Linkage, Module};
use inkwell::targets::{InitializationConfig, Target, TargetData, TargetMachine};
use ochre_compiler_interface::Failure;
use ochre_compiler_interface::binary::{elf, sub_groups};

use crate::job::Job;
use crate::llvm::{ModuleExt, space};
use crate::lower::{self, CodeSettings};
use crate::report::Outcome;
use crate::shim;
pub use machines::BorrowedMachine;
use machines::MachineKey;

/// The passes for `-O0`. The built-in library tests a constant before each instruction that some
/// GPUs lack, and those tests must be folded away even without optimisation.
const MINIMAL_PASSES: &str = "always-inline,\
    function(sroa,instsimplify,simplifycfg,lower-constant-intrinsics),\
    globaldce,amdgpu-attributor";

/// docs/miscompiles.md says how this rate was measured.
pub const GLOBAL_ISEL_CAUTION: &str = "-fglobal-isel is less reliable than the default: \
    LLVM got about 1 in 400 small random functions wrong with it";

/// Runs before the first job.
pub fn initialize() {
    Target::initialize_amd_gpu(&InitializationConfig::default());
    shim::LLVMInitializeAMDGPUDisassembler();
    shim::ochre_initialize_optimizer();
}

#[derive(Clone, Copy, PartialEq)]
enum FileType {
    Assembly,
    Object,
}

/// LLVM's optimiser, code generator and assembler, set up for one job.
pub struct Backend<'a> {
    job: &'a Job<'a>,
    machine: &'a TargetMachine,
    optimization: u8,
}

impl<'a> Backend<'a> {
    pub fn new(job: &'a Job<'a>, settings: &CodeSettings) -> Self {
        let level = match settings.optimization {
            // With no optimisation at all, LLVM spills every value and large kernels run out of
            // stack.
            0 | 1 => OptimizationLevel::Less,
            2 => OptimizationLevel::Default,
            _ => OptimizationLevel::Aggressive,
        };
        let features = settings.target_features(&job.target).join(",");
        let key = MachineKey {
            processor: job.target.processor,
            features,
            level,
            global_isel: settings.global_isel,
        };
        Self {
            job,
            machine: job.machine.get_or_init(|| BorrowedMachine::new(key)),
            optimization: settings.optimization,
        }
    }

    pub fn data_layout(&self) -> TargetData {
        self.machine.get_target_data()
    }

    /// Gives the module this machine's triple, data layout and code object version. Hand-written IR
    /// may leave them out.
    pub fn set_target(&self, module: &Module) {
        module.set_triple(&self.machine.get_triple());
        module.set_data_layout(&self.data_layout().get_data_layout());
        // SAFETY: the module is alive.
        unsafe { shim::ochre_set_code_object_version(module.as_mut_ptr(), 500) };
    }

    pub fn optimize(&self, module: &Module) -> Outcome<()> {
        let passes = match self.optimization {
            0 => MINIMAL_PASSES.into(),
            level => format!("default<O{level}>"),
        };
        let (machine, vectorizes) = (self.machine.as_mut_ptr(), self.optimization > 1);
        // SAFETY: machine and module are alive.
        unsafe {
            shim::ochre_optimize(machine, module.as_mut_ptr(), passes.as_bytes().into(), vectorizes)
        };
        self.job.llvm.check()
    }

    pub fn emit_assembly(&self, module: Module) -> Outcome<Vec<u8>> {
        self.emit(module, FileType::Assembly)
    }

    pub fn emit_object(&self, module: Module<'a>) -> Outcome<Vec<u8>> {
        let notes = [elf::blank_note(), sub_groups::note(&lower::required_sub_groups(&module))];
        let content = self.job.llvm.context().const_string(&notes.concat(), false);
        let note = module.add_global(content.get_type(), Some(space::CONSTANT.into()), "");
        note.set_initializer(&content);
        note.set_constant(true);
        note.set_linkage(Linkage::Private);
        note.set_section(Some(elf::NOTE_SECTION));
        note.set_alignment(4);
        self.emit(module, FileType::Object)
    }

    fn emit(&self, module: Module, output: FileType) -> Outcome<Vec<u8>> {
        for text in module.assembly_texts() {
            self.note_included_files(text);
        }
        self.job.llvm.track_assembly(&module);
        // Only register allocation can tell that a budget is too small, so try it on a copy.
        if lower::has_register_budget(&module) {
            if let Some(code) =
                self.job.llvm.unless_out_of_registers(|| self.generate(module.duplicate(), output))
            {
                self.job.llvm.check()?;
                return Ok(code);
            }
            self.job
                .llvm
                .warn("the budget of registers is too small for this program, and is ignored");
            lower::remove_register_budget(&module);
        }
        let code = self.generate(module, output);
        self.job.llvm.check()?;
        Ok(code)
    }

    /// Takes the module by value, because code generation changes it.
    fn generate(&self, module: Module, output: FileType) -> Vec<u8> {
        let (machine, as_text) = (self.machine.as_mut_ptr(), output == FileType::Assembly);
        // SAFETY: machine and module are alive.
        shim::collect(|code| unsafe {
            shim::ochre_generate_code(machine, module.as_mut_ptr(), as_text, code)
        })
        .1
    }

    pub fn assemble(&self, text: &[u8]) -> Outcome<Vec<u8>> {
        self.note_included_files(text);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let note: Vec<_> = elf::blank_note().iter().map(u8::to_string).collect();
        let note = format!(
            "\n.section {},\"a\",@note\n.p2align 2\n.byte {}\n",
            elf::NOTE_SECTION,
            note.join(",")
        );
        let text = [text, note.as_bytes()].concat();
        let options = &self.job.options;
        let (machine, name) = (self.machine.as_mut_ptr(), options.source_name.as_bytes().into());
        // SAFETY: the machine is alive.
        let assemble = |object: shim::Sink| unsafe {
            shim::ochre_assemble(machine, name, text[..].into(), options.debug, object)
        };
        let (assembled, object) = shim::collect(assemble);
        if assembled { Ok(object) } else { Err(Failure::Program) }
    }

    /// Forbids caching if the text may hold `.include` or `.incbin`. The assembler reads those
    /// files by itself, so the cache would not notice a change in them.
    fn note_included_files(&self, assembly: &[u8]) {
        if assembly.windows(4).any(|start| start.eq_ignore_ascii_case(b".inc")) {
            self.job.report.forbid_caching();
        }
    }
}

/// Links a relocatable code object, and seals it if it is ours.
pub fn link(
    job: &Job,
    object: &[u8],
    silent_kernels: &[Vec<u8>],
    conventions: u32,
) -> Outcome<Vec<u8>> {
    let (linked, mut executable) =
        shim::collect(|executable| shim::ochre_link(object.into(), executable));
    if !linked {
        return Err(Failure::Program);
    }
    if !silent_kernels.is_empty() {
        metadata::remove_printf_buffer(&mut executable, silent_kernels);
    }
    elf::seal(&mut executable, conventions);
    job.temps.save("hsaco", || Ok(executable.clone()))?;
    Ok(executable)
}
