//! Turns one of our source files into bitcode that suits every processor.

use std::path::Path;
use std::process::{Command, Stdio};

use inkwell::OptimizationLevel;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetTriple};
use inkwell::values::CallSiteValue;

use crate::{Result, split};

const TRIPLE: &str = "amdgcn-amd-amdhsa";

const CLANG_OPTIONS: &[&str] = &[
    "-cl-std=CL3.0",
    "-cl-ext=+all",
    "-Iopencl/include",
    "-O2",
    "-disable-llvm-passes",
    "-fconvergent-functions",
    "-fdenormal-fp-math=dynamic",
    "-fdenormal-fp-math-f32=dynamic",
    "-ffp-contract=off",
    "-fno-ident",
    "-fvisibility=hidden",
    "-mcode-object-version=none",
    // Images and vloadn view one piece of memory as several types.
    "-relaxed-aliasing",
    "-Wall",
    "-Werror",
    "-Wno-override-module",
];

/// These only tidy the IR. Real optimisation waits until the library is linked into a program,
/// whose processor and options decide most branches.
const PASSES: &str = "always-inline,function(sroa,early-cse,instsimplify,simplifycfg),globaldce";

/// A source file, compiled one way.
pub struct CompileUnit<'a> {
    source: &'a Path,
    definition: Option<&'static str>,
}

impl<'a> CompileUnit<'a> {
    /// Files in a directory named `real` serve for both `float` and `double`, and are compiled once
    /// for each.
    pub fn all_of(source: &'a Path) -> Vec<Self> {
        let for_both = source.parent().is_some_and(|directory| directory.ends_with("real"));
        let definitions =
            if for_both { vec![Some("-DSINGLE=1"), Some("-DSINGLE=0")] } else { vec![None] };
        definitions.into_iter().map(|definition| Self { source, definition }).collect()
    }

    pub fn name(&self) -> String {
        format!("{}{}", self.source.display(), self.definition.unwrap_or_default())
    }

    /// The preprocessed source, which holds everything that the bitcode depends on.
    pub fn preprocess(&self) -> Result<Vec<u8>> {
        if self.source.extension().is_some_and(|extension| extension == "ll") {
            return Ok(std::fs::read(self.source)?);
        }
        self.clang(&["-E", "-P"])
    }

    pub fn to_bitcode(&self) -> Result<Vec<u8>> {
        let context = Context::create();
        let module = split::read(&context, &self.clang(&["-emit-llvm-bc"])?)?;
        Target::initialize_amd_gpu(&InitializationConfig::default());
        let triple = TargetTriple::create(TRIPLE);
        let machine = Target::from_triple(&triple)?
            .create_target_machine(
                &triple,
                "",
                "",
                OptimizationLevel::Default,
                RelocMode::PIC,
                CodeModel::Default,
            )
            .ok_or("LLVM has no AMDGPU target")?;
        relax_intrinsic_calls(&module);
        module.run_passes(PASSES, &machine, PassBuilderOptions::create())?;
        Ok(split::write(&module))
    }

    fn clang(&self, action: &[&str]) -> Result<Vec<u8>> {
        let output = Command::new("clang-22")
            .args(["-cc1", "-triple", TRIPLE, "-o", "-"])
            .args(CLANG_OPTIONS)
            .args(self.definition)
            .args(action)
            .arg(self.source)
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| format!("clang-22: {error}"))?;
        if !output.status.success() {
            return Err(format!("{} did not compile", self.name()).into());
        }
        Ok(output.stdout)
    }
}

/// Clang marks every call as convergent, which forbids LLVM to move it. LLVM takes the mark off
/// again for functions that are not, but not for intrinsics. Their declarations say it anyway.
fn relax_intrinsic_calls(module: &Module) {
    let convergent = Attribute::get_named_enum_kind_id("convergent");
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    let instructions = blocks.flat_map(|block| block.get_instructions());
    for call in instructions.filter_map(|instruction| CallSiteValue::try_from(instruction).ok()) {
        if call.get_called_fn_value().is_some_and(|callee| callee.get_intrinsic_id() != 0) {
            call.remove_enum_attribute(AttributeLoc::Function, convergent);
        }
    }
}
