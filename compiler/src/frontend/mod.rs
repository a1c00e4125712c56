//! OpenCL C to an unoptimised module, through Clang.

mod arguments;
mod files;
mod watch;

use std::ffi::{CStr, CString, c_char, c_void};

use inkwell::module::Module;
use ochre_compiler_interface::{Failure, Header};

use crate::job::Job;
use crate::report::Outcome;
use crate::shim::{self, Bytes, FileContent, FrontEndJob, TokenSummary};
pub use arguments::language_arguments;
use files::Files;
use watch::TokenLimits;

/// The state behind the functions that Clang calls back.
struct Callbacks<'a> {
    files: Files<'a>,
    limits: TokenLimits<'a>,
}

pub fn compile<'a>(job: &'a Job, source: &[u8], headers: &[Header]) -> Outcome<Module<'a>> {
    let source = [source, b"\0"].concat();
    let mut arguments = arguments::for_clang(job);
    // SAFETY: `run` fills in valid pointers and callbacks, and the context outlives the module.
    let module = run(job, &arguments, &source, headers, |clang| unsafe {
        let module = shim::ochre_generate_module(clang, job.llvm.context().raw());
        if module.is_null() { None } else { Some(Module::new(module)) }
    });
    let module = module.ok_or(Failure::Program)?;
    // A source can declare one of LLVM's intrinsics with the wrong type.
    module
        .verify()
        .map_err(|fault| job.report.fail(Failure::Program, fault.to_string_lossy().trim_end()))?;
    job.temps.save("i", || {
        arguments.push(c"-w".into());
        let preprocess = |clang: &FrontEndJob| {
            // SAFETY: `run` fills in valid pointers and callbacks.
            shim::collect(|text| unsafe { shim::ochre_preprocess(clang, text) }).1
        };
        Ok(run(job, &arguments, &source, headers, preprocess))
    })?;
    Ok(module)
}

/// Describes the job for the shim, and passes that to `action`. `source` ends in a zero byte.
fn run<T>(
    job: &Job,
    arguments: &[CString],
    source: &[u8],
    headers: &[Header],
    action: impl FnOnce(&FrontEndJob) -> T,
) -> T {
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    let mut callbacks =
        Callbacks { files: Files::new(headers, job.report), limits: TokenLimits::new(job.report) };
    action(&FrontEndJob {
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        name: job.options.source_name.as_bytes().into(),
        source: source[..source.len() - 1].into(),
        context: (&raw mut callbacks).cast(),
        read_file,
        watch_token,
    })
}

/// Gives Clang a file's content, or returns false if there is no such file.
///
/// # Safety
/// `callbacks` points to a [`Callbacks`] that nothing else is using, and `content` is writable. The
/// text that is stored there is valid only as long as that `Callbacks` is.
unsafe extern "C" fn read_file(
    callbacks: *mut c_void,
    path: Bytes,
    content: *mut FileContent,
) -> bool {
    // SAFETY: `callbacks` points to a `Callbacks`, and this call has it to itself.
    let callbacks = unsafe { &mut *callbacks.cast::<Callbacks>() };
    let Some(file) = callbacks.files.read(path.get()) else { return false };
    // SAFETY: `content` is writable.
    unsafe { content.write(file) };
    true
}

/// Returns why the build must stop at this token, or null.
///
/// # Safety
/// `callbacks` points to a [`Callbacks`] that nothing else is using.
unsafe extern "C" fn watch_token(callbacks: *mut c_void, token: TokenSummary) -> *const c_char {
    // SAFETY: `callbacks` points to a `Callbacks`, and this call has it to itself.
    let callbacks = unsafe { &mut *callbacks.cast::<Callbacks>() };
    callbacks.limits.check(token).err().map_or(std::ptr::null(), CStr::as_ptr)
}
