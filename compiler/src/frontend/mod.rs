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
use watch::Watch;

/// What Clang calls back into.
struct Host<'a> {
    files: Files<'a>,
    watch: Watch<'a>,
}

pub fn compile<'a>(job: &'a Job, source: &[u8], headers: &[Header]) -> Outcome<Module<'a>> {
    let source = [source, b"\0"].concat();
    let mut arguments = arguments::for_clang(job);
    // SAFETY: this is a job's thread, and the context outlives the module.
    let module = run(job, &arguments, &source, headers, |clang| unsafe {
        let module = shim::ochre_generate_module(clang, job.llvm.context().raw());
        (!module.is_null()).then(|| Module::new(module))
    });
    let module = module.ok_or(Failure::Program)?;
    // A source can declare one of LLVM's intrinsics with the wrong type.
    module
        .verify()
        .map_err(|fault| job.report.fail(Failure::Program, fault.to_string_lossy().trim_end()))?;
    job.temps.save("i", || {
        arguments.push(c"-w".into());
        // SAFETY: this is a job's thread.
        let preprocess = |clang: &FrontEndJob| {
            shim::collect(|text| unsafe { shim::ochre_preprocess(clang, text) }).1
        };
        Ok(run(job, &arguments, &source, headers, preprocess))
    })?;
    Ok(module)
}

fn run<T>(
    job: &Job,
    arguments: &[CString],
    source: &[u8],
    headers: &[Header],
    action: impl FnOnce(&FrontEndJob) -> T,
) -> T {
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    let mut host = Host { files: Files::new(headers, job.report), watch: Watch::new(job.report) };
    action(&FrontEndJob {
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        name: job.options.source_name.as_bytes().into(),
        source: source[..source.len() - 1].into(),
        context: (&raw mut host).cast(),
        read_file,
        watch_token,
    })
}

unsafe extern "C" fn read_file(host: *mut c_void, path: Bytes, content: *mut FileContent) -> bool {
    // SAFETY: `run` made the pointer, and Clang makes one call at a time.
    let host = unsafe { &mut *host.cast::<Host>() };
    // SAFETY: the shim passes a place for the answer. `Files` keeps the text for as long as Clang
    // runs.
    host.files.read(path.get()).map(|file| unsafe { content.write(file) }).is_some()
}

unsafe extern "C" fn watch_token(host: *mut c_void, token: TokenSummary) -> *const c_char {
    // SAFETY: `run` made the pointer, and Clang makes one call at a time.
    let host = unsafe { &mut *host.cast::<Host>() };
    host.watch.see(token).err().map_or(std::ptr::null(), CStr::as_ptr)
}
