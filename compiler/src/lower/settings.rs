//! The settings that all of a program's code must share.
//!
//! Each function carries its settings as attributes, so that they survive in a compiled object. IR
//! from other compilers states them in the same way.

use inkwell::attributes::AttributeLoc;
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;
use ochre_compiler_interface::{Failure, Target};

use super::groups;
use crate::job::Job;
use crate::llvm::{FunctionExt, ModuleExt};
use crate::report::Outcome;

const FEATURES: &str = "target-features";
const DENORMALS: &str = "denormal-fp-math-f32";
const FLUSH: &str = "preserve-sign,preserve-sign";
const UNSAFE_MATH: &str = "ochre-unsafe-math";
const CORRECTLY_ROUNDED: &str = "ochre-correctly-rounded";
const DEBUG: &str = "ochre-debug";
const GLOBAL_ISEL: &str = "ochre-global-isel";
const SOFTWARE_IMAGES: &str = "ochre-software-images";
const VGPRS: &str = "amdgpu-num-vgpr";
const SGPRS: &str = "amdgpu-num-sgpr";
const OPTIMIZATION: &str = "ochre-optimization";

/// LLVM's default of 300 is just too low to unroll 32 rounds of a dozen instructions, and unrolling
/// turns the counters of such loops into constants.
const UNROLL_THRESHOLD: (&str, &str) = ("amdgpu-unroll-threshold", "400");

/// Attributes that turn off services of AMD's own runtimes. Ochre does not fill in their hidden
/// arguments.
const UNUSED_SERVICES: &[&str] = &[
    "amdgpu-no-completion-action",
    "amdgpu-no-default-queue",
    "amdgpu-no-heap-ptr",
    "amdgpu-no-hostcall-ptr",
    "amdgpu-no-multigrid-sync-arg",
];

pub struct CodeSettings {
    pub optimization: u8,
    pub global_isel: bool,
    pub wave_size: u32,
    pub texture_units: bool,
    /// Whether the built-ins are for use with stock Clang.
    pub is_exported: bool,
    cu_mode: bool,
    flush_denormals: bool,
    unsafe_math: bool,
    correctly_rounded: bool,
    pub uniform_groups: bool,
    debug: bool,
}

/// Writes the job's options on a function that was just compiled or read.
pub fn record(job: &Job, function: FunctionValue) {
    let options = &job.options;
    for (wanted, key, value) in [
        (options.flush_denormals, DENORMALS, FLUSH),
        (options.unsafe_math, UNSAFE_MATH, "true"),
        (options.correctly_rounded, CORRECTLY_ROUNDED, "true"),
        (options.debug, DEBUG, "true"),
        (options.global_isel, GLOBAL_ISEL, "true"),
        (options.software_images, SOFTWARE_IMAGES, "true"),
        (options.optimization < 3, OPTIMIZATION, &options.optimization.to_string()),
    ] {
        if wanted {
            function.set_attribute(key, value);
        }
    }
    record_budget(job, function);
    groups::record_largest(job, function);
}

pub fn has_register_budget(module: &Module) -> bool {
    module
        .definitions()
        .any(|function| [VGPRS, SGPRS].iter().any(|key| function.attribute(key).is_some()))
}

pub fn remove_register_budget(module: &Module) {
    for function in module.definitions() {
        function.remove_string_attribute(AttributeLoc::Function, VGPRS);
        function.remove_string_attribute(AttributeLoc::Function, SGPRS);
    }
}

/// Applies the options that limit a kernel's registers and waves, unless it has attributes of its
/// own for them.
fn record_budget(job: &Job, function: FunctionValue) {
    let options = &job.options;
    let waves = options.waves_per_simd.as_ref().map(|waves| {
        format!("{},{}", waves.start(), (*waves.end()).min(job.target.max_waves_per_simd()))
    });
    for (key, value) in [
        (VGPRS, options.max_vgprs.map(|count| count.to_string())),
        (SGPRS, options.max_sgprs.map(|count| count.to_string())),
        ("amdgpu-waves-per-eu", waves),
    ] {
        if let Some(value) = value
            && function.is_kernel()
            && function.attribute(key).is_none()
        {
            function.set_attribute(key, &value);
        }
    }
}

impl CodeSettings {
    /// The settings that the job's options ask for, before any function has been seen.
    pub fn requested(job: &Job) -> Self {
        let options = &job.options;
        Self {
            optimization: options.optimization,
            global_isel: options.global_isel,
            wave_size: options.wave_size.unwrap_or(job.target.default_wave_size()),
            texture_units: job.target.has_texture_units() && !options.software_images,
            is_exported: false,
            cu_mode: options.cu_mode,
            flush_denormals: false,
            unsafe_math: false,
            correctly_rounded: false,
            uniform_groups: false,
            debug: options.debug,
        }
    }

    /// Combines the settings of all the functions. A relaxation, such as flushing denormals,
    /// applies only if every function allows it.
    pub fn of_program(job: &Job, module: &Module) -> Outcome<Self> {
        let says = |function: FunctionValue, key, text| {
            function.attribute(key).is_some_and(|value| value.contains(text))
        };
        let all = |key, text| module.definitions().all(|function| says(function, key, text));
        let any = |key, text| module.definitions().any(|function| says(function, key, text));
        let requested = Self::requested(job);
        let wave_size = match (any(FEATURES, "+wavefrontsize32"), any(FEATURES, "+wavefrontsize64"))
        {
            (true, true) => {
                return Err(job
                    .report
                    .fail(Failure::Program, "parts of the program are for different wave sizes"));
            }
            (true, false) if job.target.default_wave_size() == 64 => {
                return Err(job.report.fail(
                    Failure::Program,
                    format!("{} has only waves of 64", job.target.processor),
                ));
            }
            (true, false) => 32,
            (false, true) => 64,
            (false, false) => requested.wave_size,
        };
        let levels = module
            .definitions()
            .filter_map(|function| function.attribute(OPTIMIZATION)?.parse().ok());
        // The internal kernels are those that Clang makes for blocks.
        let mut kernels = module
            .definitions()
            .filter(|function| function.is_kernel() && function.get_linkage() != Linkage::Internal);
        Ok(Self {
            optimization: levels.fold(requested.optimization, u8::min),
            global_isel: requested.global_isel || any(GLOBAL_ISEL, "true"),
            wave_size: groups::common_wave_size(job, module).unwrap_or(wave_size),
            texture_units: requested.texture_units && !any(SOFTWARE_IMAGES, "true"),
            is_exported: false,
            cu_mode: requested.cu_mode || any(FEATURES, "+cumode"),
            flush_denormals: all(DENORMALS, "preserve-sign"),
            unsafe_math: all(UNSAFE_MATH, "true"),
            correctly_rounded: any(CORRECTLY_ROUNDED, "true"),
            uniform_groups: kernels.all(|kernel| says(kernel, "uniform-work-group-size", "true")),
            debug: requested.debug || any(DEBUG, "true"),
        })
    }

    pub fn target_features(&self, target: &Target) -> Vec<String> {
        let settings =
            target.settings().map(|(name, on)| format!("{}{name}", if on { '+' } else { '-' }));
        let cu_mode = self.cu_mode.then(|| "+cumode".into());
        settings.chain([format!("+wavefrontsize{}", self.wave_size)]).chain(cu_mode).collect()
    }

    /// The value of one of the built-in library's control constants.
    pub fn control(&self, name: &[u8], target: &Target) -> Option<u32> {
        let [major, minor, stepping] = target.version();
        Some(match name {
            b"__ochre_isa" => major * 1000 + minor * 100 + stepping,
            b"__ochre_wave_size" => self.wave_size,
            b"__ochre_flush_f32" => self.flush_denormals.into(),
            b"__ochre_unsafe_math" => self.unsafe_math.into(),
            b"__ochre_correct_sqrt" => self.correctly_rounded.into(),
            b"__ochre_uniform_groups" => self.uniform_groups.into(),
            b"__ochre_texture_units" => self.texture_units.into(),
            b"__ochre_debug" => self.debug.into(),
            b"__ochre_exported" => self.is_exported.into(),
            _ => return None,
        })
    }

    /// Gives every function the same target and denormal mode, because LLVM does not inline between
    /// functions that differ in those.
    pub fn apply(&self, job: &Job, module: &Module) {
        let features = self.target_features(&job.target).join(",");
        for function in module.definitions() {
            function.set_attribute("target-cpu", job.target.processor);
            function.set_attribute(FEATURES, &features);
            function.remove_string_attribute(AttributeLoc::Function, "denormal-fp-math");
            if self.flush_denormals {
                function.set_attribute(DENORMALS, FLUSH);
            } else {
                function.remove_string_attribute(AttributeLoc::Function, DENORMALS);
            }
            if function.attribute(UNROLL_THRESHOLD.0).is_none() {
                function.set_attribute(UNROLL_THRESHOLD.0, UNROLL_THRESHOLD.1);
            }
            for key in UNUSED_SERVICES {
                function.set_attribute(key, "");
            }
            record_budget(job, function);
            groups::record_largest(job, function);
        }
    }
}
