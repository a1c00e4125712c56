//! Takes one request through the stages that it needs.

use std::cell::OnceCell;

use inkwell::module::Module;
use ochre_compiler_interface::binary::{
    self, ASSEMBLY_CONVENTIONS, CONVENTIONS, Kind, USES_TEXTURE_UNITS, Unfinished,
};
use ochre_compiler_interface::options::Options;
use ochre_compiler_interface::{Action, Failure, Form, Header, Language, Request, Target};
use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::backend::{self, Backend, BorrowedMachine};
use crate::llvm::{LlvmContext, ModuleExt};
use crate::lower::{self, CodeSettings};
use crate::report::{Outcome, Report};
use crate::temps::Temps;
use crate::{disassemble, export, frontend, input, shim};

/// One request, with what every stage needs to carry it out.
pub struct Job<'a> {
    pub target: Target,
    pub options: Options,
    pub report: &'a Report,
    pub llvm: LlvmContext<'a>,
    pub temps: Temps<'a>,
    pub machine: OnceCell<BorrowedMachine>,
}

/// A program on its way to a code object.
enum Intermediate<'a> {
    Module(Module<'a>),
    Assembly(&'a [u8]),
    Relocatable(&'a [u8]),
    Executable(&'a [u8]),
}

pub fn run(request: &Request, report: &Report) -> Outcome<Vec<u8>> {
    let invalid = |fault| report.fail(Failure::InvalidOptions, fault);
    let target: Target =
        request.target.parse().map_err(|fault| report.fail(Failure::Program, fault))?;
    let options = Options::parse(&request.options).map_err(invalid)?;
    if options.create_library && !matches!(request.action, Action::Link { .. }) {
        return Err(invalid("'-create-library' is an option of clLinkProgram".into()));
    }
    if options.wave_size == Some(32) && target.default_wave_size() == 64 {
        return Err(invalid(format!("{} has only waves of 64", target.processor)));
    }
    for name in &options.disabled_guards {
        if !shim::ochre_disable_guard(name.as_bytes().into()) {
            let (_, names) = shim::collect(|names| shim::ochre_list_guards(names));
            let names = String::from_utf8_lossy(&names);
            return Err(invalid(format!("no guard is called '{name}'; there are: {names}")));
        }
    }
    let temps = Temps::new(request, &options, &target, report);
    let shows_warnings = !options.clang.iter().any(|argument| **argument == *c"-w");
    let llvm = LlvmContext::new(report, shows_warnings);
    Job { target, options, report, llvm, temps, machine: OnceCell::new() }.perform(&request.action)
}

pub fn serialize(answer: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(answer).expect("plain data serialises into a vector")
}

impl Job<'_> {
    fn perform(&self, action: &Action) -> Outcome<Vec<u8>> {
        match action {
            Action::Build { source } => self.finish(self.read_source(source)?, Form::CodeObject),
            Action::Finish { binary }
            | Action::Translate {
                input: binary,
                language: Language::Binary,
                form: Form::CodeObject,
            } => {
                let executable = self.finish(self.read_binary(binary)?, Form::CodeObject)?;
                self.refuse_stock_libclc(&executable, std::slice::from_ref(binary))?;
                Ok(executable)
            }
            Action::Translate { input, language: Language::Source, form } => {
                self.finish(self.read_source(input)?, *form)
            }
            Action::Translate { input, language: Language::Binary, form } => {
                self.finish(self.read_binary(input)?, *form)
            }
            Action::Translate { input, language: Language::Spirv, form } => {
                self.finish_module(self.compile_il(input, &[])?, *form)
            }
            Action::BuildIl { il, constants } => {
                self.finish_module(self.compile_il(il, constants)?, Form::CodeObject)
            }
            Action::CompileIl { il, constants } => {
                Ok(self.seal_bitcode(&self.compile_il(il, constants)?))
            }
            Action::Compile { source, headers } => {
                Ok(self.seal_bitcode(&self.compile(source, headers)?))
            }
            Action::Disassemble { executable } => {
                Ok(serialize(&disassemble::list(self, executable)?))
            }
            Action::ExportBuiltins => Ok(serialize(&export::toolkit(self)?)),
            Action::Link { inputs } => {
                let module = self.link(inputs)?;
                if self.options.create_library {
                    return Ok(self.seal_bitcode(&module));
                }
                let executable = self.finish_module(module, Form::CodeObject)?;
                self.refuse_stock_libclc(&executable, inputs)?;
                Ok(executable)
            }
        }
    }

    fn read_source<'a>(&'a self, source: &'a [u8]) -> Outcome<Intermediate<'a>> {
        Ok(if binary::is_assembly(source) {
            Intermediate::Assembly(source)
        } else {
            Intermediate::Module(self.compile(source, &[])?)
        })
    }

    fn compile(&self, source: &[u8], headers: &[Header]) -> Outcome<Module<'_>> {
        let module = frontend::compile(self, source, headers)?;
        lower::record_options(self, &module);
        Ok(module)
    }

    fn compile_il(&self, il: &[u8], constants: &[(u32, ByteBuf)]) -> Outcome<Module<'_>> {
        let module = input::read_spirv(self, il, constants)?;
        lower::record_options(self, &module);
        Ok(module)
    }

    fn read_binary<'a>(&'a self, bytes: &'a [u8]) -> Outcome<Intermediate<'a>> {
        let invalid = |fault| self.report.fail(Failure::InvalidBinary, fault);
        let inspected = binary::inspect(bytes).map_err(invalid)?;
        inspected.check_target(&self.target.to_string()).map_err(invalid)?;
        Ok(match inspected.kind {
            Kind::Object | Kind::Library => Intermediate::Module(input::read_own(self, bytes)?),
            Kind::Unfinished(Unfinished::Bitcode | Unfinished::IrText) => {
                let module = input::read_foreign(self, bytes)?;
                lower::record_options(self, &module);
                Intermediate::Module(module)
            }
            Kind::Unfinished(Unfinished::Assembly) => Intermediate::Assembly(bytes),
            Kind::Unfinished(Unfinished::Relocatable) => Intermediate::Relocatable(bytes),
            Kind::Executable => Intermediate::Executable(bytes),
        })
    }

    /// Stock libclc can be recognised only in machine code. So if any input came from another
    /// compiler, this checks the finished executable.
    fn refuse_stock_libclc(&self, executable: &[u8], inputs: &[ByteBuf]) -> Outcome<()> {
        if inputs.iter().any(|input| binary::inspect(input).is_ok_and(|binary| !binary.sealed)) {
            let checked = binary::stock_libclc::check(executable, &self.target);
            checked.map_err(|fault| self.report.fail(Failure::InvalidBinary, fault))?;
        }
        Ok(())
    }

    fn link<'a>(&'a self, inputs: &'a [ByteBuf]) -> Outcome<Module<'a>> {
        let mut modules = inputs.iter().map(|input| match self.read_binary(input)? {
            Intermediate::Module(module) => Ok(module),
            _ => Err(self.report.fail(
                Failure::InvalidBinary,
                "machine code cannot be linked; give source or LLVM IR",
            )),
        });
        let whole = modules
            .next()
            .ok_or_else(|| self.report.fail(Failure::InvalidBinary, "nothing to link"))??;
        for module in modules {
            self.llvm.link(&whole, module?)?;
        }
        Ok(whole)
    }

    fn seal_bitcode(&self, module: &Module) -> Vec<u8> {
        binary::bitcode::seal(&module.to_bitcode(), &self.target, self.options.create_library)
    }

    fn finish<'a>(&'a self, stage: Intermediate<'a>, form: Form) -> Outcome<Vec<u8>> {
        let object = match (stage, form) {
            (Intermediate::Module(module), _) => return self.finish_module(module, form),
            (Intermediate::Executable(bytes), Form::CodeObject) => return Ok(bytes.to_vec()),
            (Intermediate::Relocatable(object), Form::CodeObject) => {
                let linked = backend::link(self, object, &[], ASSEMBLY_CONVENTIONS);
                if linked.is_err() {
                    let advice = "Ochre adds built-in functions to bitcode (-emit-llvm), \
                                  but cannot to machine code";
                    self.report.message("", "note", advice);
                }
                return linked;
            }
            (Intermediate::Assembly(text), Form::CodeObject) => {
                Backend::new(self, &CodeSettings::requested(self)).assemble(text)?
            }
            _ => {
                return Err(self
                    .report
                    .fail(Failure::InvalidBinary, "only OpenCL C and LLVM IR can take that form"));
            }
        };
        backend::link(self, &object, &[], ASSEMBLY_CONVENTIONS)
    }

    fn finish_module<'a>(&'a self, module: Module<'a>, form: Form) -> Outcome<Vec<u8>> {
        let settings = CodeSettings::of_program(self, &module)?;
        let backend = Backend::new(self, &settings);
        if settings.global_isel {
            self.report.message("", "note", backend::GLOBAL_ISEL_CAUTION);
        }
        self.temps.save("ll", || Ok(module.to_text()))?;
        let silent_kernels = lower::complete(self, &module, &settings, &backend)?;
        backend.optimize(&module)?;
        lower::refuse_undefined(self, &module)?;
        self.temps.save("opt.ll", || Ok(module.to_text()))?;
        self.temps.save("s", || backend.emit_assembly(module.duplicate()))?;
        match form {
            Form::Ir => Ok(module.to_text()),
            Form::Assembly => backend.emit_assembly(module),
            Form::CodeObject => {
                let flag = if settings.texture_units { USES_TEXTURE_UNITS } else { 0 };
                backend::link(
                    self,
                    &backend.emit_object(module)?,
                    &silent_kernels,
                    CONVENTIONS | flag,
                )
            }
        }
    }
}
