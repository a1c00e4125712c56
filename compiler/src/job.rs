//! Takes one request through the stages that it needs.

use std::cell::OnceCell;

use inkwell::module::Module;
use ochre_compiler_interface::binary::{self, Kind, Unfinished};
use ochre_compiler_interface::options::Options;
use ochre_compiler_interface::{Action, Failure, Form, Header, Language, Request, Target};
use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::backend::{self, Lease, Machine};
use crate::llvm::{ModuleExt, Session};
use crate::lower::{self, Mode};
use crate::report::{Outcome, Report};
use crate::temps::Temps;
use crate::{disassemble, export, frontend, input, shim};

pub struct Job<'a> {
    pub target: Target,
    pub options: Options,
    pub report: &'a Report,
    pub llvm: Session<'a>,
    pub temps: Temps<'a>,
    pub machine: OnceCell<Lease>,
}

/// A program on its way to a code object.
enum Stage<'a> {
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
    if let Some(unknown) = options
        .disabled_guards
        .iter()
        .find(|name| !shim::ochre_disable_guard(name.as_bytes().into()))
    {
        let names = shim::collect(|names| shim::ochre_list_guards(names)).1;
        return Err(invalid(format!(
            "no guard is called '{unknown}'; there are: {}",
            String::from_utf8_lossy(&names)
        )));
    }
    let temps = Temps::new(request, &options, &target, report);
    let llvm = Session::new(report, !options.clang.iter().any(|argument| **argument == *c"-w"));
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
            } => self.vet(
                self.finish(self.read_binary(binary)?, Form::CodeObject)?,
                std::slice::from_ref(binary),
            ),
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
                match self.options.create_library {
                    true => Ok(self.seal_bitcode(&module)),
                    false => self.vet(self.finish_module(module, Form::CodeObject)?, inputs),
                }
            }
        }
    }

    fn read_source<'a>(&'a self, source: &'a [u8]) -> Outcome<Stage<'a>> {
        Ok(if binary::is_assembly(source) {
            Stage::Assembly(source)
        } else {
            Stage::Module(self.compile(source, &[])?)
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

    fn read_binary<'a>(&'a self, bytes: &'a [u8]) -> Outcome<Stage<'a>> {
        let inspected = binary::inspect(bytes)
            .and_then(|binary| binary.check_target(&self.target.to_string()).map(|()| binary))
            .map_err(|fault| self.report.fail(Failure::InvalidBinary, fault))?;
        Ok(match inspected.kind {
            Kind::Object | Kind::Library => Stage::Module(input::read_own(self, bytes)?),
            Kind::Unfinished(Unfinished::Bitcode | Unfinished::IrText) => {
                let module = input::read_foreign(self, bytes)?;
                lower::record_options(self, &module);
                Stage::Module(module)
            }
            Kind::Unfinished(Unfinished::Assembly) => Stage::Assembly(bytes),
            Kind::Unfinished(Unfinished::Relocatable) => Stage::Relocatable(bytes),
            Kind::Executable => Stage::Executable(bytes),
        })
    }

    /// Stock libclc can be recognised only in machine code, so foreign inputs are judged by what
    /// they became.
    fn vet(&self, executable: Vec<u8>, inputs: &[ByteBuf]) -> Outcome<Vec<u8>> {
        if inputs.iter().any(|input| binary::inspect(input).is_ok_and(|binary| !binary.sealed)) {
            let checked = binary::stock_libclc::check(&executable, &self.target);
            checked.map_err(|fault| self.report.fail(Failure::InvalidBinary, fault))?;
        }
        Ok(executable)
    }

    fn link<'a>(&'a self, inputs: &'a [ByteBuf]) -> Outcome<Module<'a>> {
        let mut modules = inputs.iter().map(|input| match self.read_binary(input)? {
            Stage::Module(module) => Ok(module),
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

    fn finish<'a>(&'a self, stage: Stage<'a>, form: Form) -> Outcome<Vec<u8>> {
        let object = match (stage, form) {
            (Stage::Module(module), _) => return self.finish_module(module, form),
            (Stage::Executable(bytes), Form::CodeObject) => return Ok(bytes.to_vec()),
            (Stage::Relocatable(object), Form::CodeObject) => {
                let advice = "Ochre adds built-in functions to bitcode (-emit-llvm), but cannot to machine code";
                return backend::link(self, object, &[])
                    .inspect_err(|_| self.report.message("", "note", advice));
            }
            (Stage::Assembly(text), Form::CodeObject) => {
                Machine::new(self, &Mode::requested(self)).assemble(text)?
            }
            _ => {
                return Err(self
                    .report
                    .fail(Failure::InvalidBinary, "only OpenCL C and LLVM IR can take that form"));
            }
        };
        backend::link(self, &object, &[])
    }

    fn finish_module<'a>(&'a self, module: Module<'a>, form: Form) -> Outcome<Vec<u8>> {
        let mode = Mode::of_program(self, &module)?;
        let machine = Machine::new(self, &mode);
        if mode.global_isel {
            self.report.message("", "note", backend::GLOBAL_ISEL_CAUTION);
        }
        self.temps.save("ll", || Ok(module.to_text()))?;
        let silent_kernels = lower::complete(self, &module, &mode, &machine)?;
        machine.optimize(&module)?;
        lower::refuse_undefined(self, &module)?;
        self.temps.save("opt.ll", || Ok(module.to_text()))?;
        self.temps.save("s", || machine.emit_assembly(module.duplicate()))?;
        match form {
            Form::Ir => Ok(module.to_text()),
            Form::Assembly => machine.emit_assembly(module),
            Form::CodeObject => backend::link(self, &machine.emit_object(module)?, &silent_kernels),
        }
    }
}
