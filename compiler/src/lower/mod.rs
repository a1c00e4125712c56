//! Prepares a program's module for the optimiser: checks it, defines everything that it calls, and
//! hides all but its kernels.

mod builtins;
mod calls;
mod enqueue;
mod groups;
mod hazards;
mod printf;
mod settings;

use inkwell::module::{Linkage, Module};
use inkwell::{AddressSpace, GlobalVisibility};
use ochre_compiler_interface::Failure;
use ochre_compiler_interface::image::ImageDescriptor;
use ochre_compiler_interface::options::Analysis;

use crate::backend::Backend;
use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt, space};
use crate::report::Outcome;
use crate::shim;
pub use builtins::define_controls;
pub use groups::required_sub_groups;
pub use printf::support as printf_support;
pub use settings::{CodeSettings, has_register_budget, remove_register_budget};

/// Stores the job's options in a new module, since a job with other options may link it later.
pub fn record_options(job: &Job, module: &Module) {
    for function in module.definitions() {
        settings::record(job, function);
        // An `inline` function in a header is defined by every object that includes it. Weak
        // linkage lets those objects link.
        let is_inline = function.has_flag("inlinehint");
        let linkage = function.get_linkage();
        if linkage == Linkage::AvailableExternally
            || is_inline && linkage == Linkage::External && !function.is_kernel()
        {
            function.set_linkage(Linkage::WeakAny);
        }
    }
}

/// Prepares a linked program for the optimiser. If the program prints, returns the names of the
/// kernels that never do.
pub fn complete<'a>(
    job: &'a Job,
    module: &Module<'a>,
    settings: &CodeSettings,
    backend: &Backend,
) -> Outcome<Vec<Vec<u8>>> {
    backend.set_target(module);
    // SAFETY: the module is alive.
    unsafe { shim::ochre_gather_constructors(module.as_mut_ptr()) };
    let enqueues_blocks = enqueue::lower_blocks(job, module, settings);
    calls::check(job, module)?;
    hazards::check(job, module)?;
    // SPIR-V's `ContractionOff` also holds in what a kernel imports. The built-ins, not linked yet,
    // keep their own rule.
    if module
        .definitions()
        .any(|function| function.attribute(ochre_spirv::CONTRACTION_OFF).is_some())
    {
        // SAFETY: the module is alive.
        unsafe { shim::ochre_forbid_contraction(module.as_mut_ptr()) };
    }
    // A block may capture an image, whose descriptor must then outlast the kernarg segment.
    if !enqueues_blocks {
        // SAFETY: the module is alive.
        unsafe {
            shim::ochre_place_descriptors(module.as_mut_ptr(), size_of::<ImageDescriptor>() as u64)
        };
    }
    calls::remove_unused(module);
    builtins::mark_own_functions(module);
    let silent_kernels = printf::lower(job, module, backend)?;
    if job.options.analysis == Some(Analysis::Check) {
        link_check_support(job, module, backend)?;
    }
    builtins::link(job, module, settings)?;
    settings.apply(job, module);
    enqueue::mark_users(module);
    hide_all_but_kernels(module);
    groups::fit_sub_groups(job, module, settings.wave_size)?;
    job.llvm.check()?;
    Ok(silent_kernels)
}

/// The optimiser adds the checks to a module that has these functions.
fn link_check_support<'a>(job: &'a Job, module: &Module<'a>, backend: &Backend) -> Outcome<()> {
    let support =
        job.llvm.parse(include_bytes!("checks.ll"), c"checks.ll").expect("our own IR is valid");
    backend.set_target(&support);
    job.llvm.link(module, support)
}

fn hide_all_but_kernels(module: &Module) {
    let functions =
        module.definitions().filter(|function| !function.is_kernel()).map(|f| f.as_global_value());
    let variables = module.get_globals().filter(|variable| !variable.is_declaration());
    for symbol in functions.chain(variables) {
        if !matches!(symbol.get_linkage(), Linkage::Appending | Linkage::Private) {
            symbol.set_linkage(Linkage::Internal);
        }
    }
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        kernel.set_linkage(Linkage::External);
        kernel.as_global_value().set_visibility(GlobalVisibility::Protected);
    }
}

/// Refuses functions and variables that are used but not defined. This runs after optimisation, so
/// that a call in dead code does no harm.
pub fn refuse_undefined(job: &Job, module: &Module) -> Outcome<()> {
    let mut outcome = Ok(());
    let mut refuse = |location: &str, what: String| {
        job.report.message(location, "error", format!("{what} is used but never defined"));
        outcome = Err(Failure::Program);
    };
    for function in module.get_functions() {
        if function.as_global_value().is_declaration()
            && function.get_intrinsic_id() == 0
            && function.is_used()
        {
            refuse(&function.location(), format!("function '{}'", function.source_name()));
        }
    }
    for variable in module.get_globals().filter(|variable| variable.is_declaration()) {
        // An external array in local memory is LLVM's name for the part that is sized at launch.
        if variable.as_pointer_value().get_type().get_address_space()
            != AddressSpace::from(space::LOCAL)
        {
            refuse("", format!("variable '{}'", variable.get_name().to_string_lossy()));
        }
    }
    outcome
}
