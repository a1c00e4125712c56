//! Gets a binary from the cache, or else from the compiler, which is loaded at the first miss.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

use ochre_cache::Key;
use ochre_compiler_interface::{Action, Compiler, Failure, Request, Response};

use super::cache::{self, Cache};
use super::twin;
use crate::device::Gpu;
use crate::installation;
use crate::limits::DEFAULT_WORK_GROUP_SIZE;
use crate::memory::warm_up_during;
use crate::reserve;
use crate::settings;
use crate::trace;

/// The log, and the binary or the kind of failure.
type Outcome = (Arc<str>, Result<Arc<[u8]>, Failure>);

/// One call of the API, in which devices of the same kind share their work.
pub(super) struct Session<'a> {
    options: &'a [u8],
    done: Vec<(Key, Outcome)>,
}

impl<'a> Session<'a> {
    pub fn new(options: &'a [u8]) -> Self {
        Self { options, done: Vec::new() }
    }

    pub fn run(&mut self, step: &str, gpu: &'static Gpu, action: Action) -> Outcome {
        let mut options = match settings::get().max_work_group_size {
            DEFAULT_WORK_GROUP_SIZE => Vec::new(),
            size => format!("-mmax-work-group-size={size} ").into(),
        };
        options.extend(self.options);
        for extra in &settings::get().extra_build_options {
            options.extend([b" ", extra.as_bytes()].concat());
        }
        if !gpu.has_texture_units {
            options.extend(b" -fsoftware-images");
        }
        let request =
            Request { target: gpu.properties.target.clone(), options: options.into(), action };
        let key = key_of(&request);
        if let Some((_, outcome)) = self.done.iter().find(|(done, _)| *done == key) {
            return outcome.clone();
        }
        let outcome: Outcome = match respond(step, gpu, key, &request) {
            Ok(response) => {
                (response.log.into(), response.binary.map(|binary| binary.into_vec().into()))
            }
            Err(cause) => (format!("error: {cause}\n").into(), Err(Failure::Program)),
        };
        if let (_, Ok(binary)) = &outcome {
            twin::make(request, binary, |twin| respond(step, gpu, key_of(twin), twin));
        }
        self.done.push((key, outcome.clone()));
        outcome
    }
}

fn key_of(request: &Request) -> Key {
    cache::key(installation::compiler_build_id().unwrap_or_default(), request)
}

fn respond(step: &str, gpu: &'static Gpu, key: Key, request: &Request) -> Result<Response, String> {
    let cache = settings::get().cache_folder.as_deref().map(Cache::new);
    if let Some(response) = trace::span("build", "cache look-up", || cache.as_ref()?.load(key)) {
        tracing::debug!("{step}: cache hit for {key}");
        return Ok(response);
    }
    tracing::debug!("{step}: cache miss for {key}, options `{}`", request.options.escape_ascii());
    let response = trace::span("build", step, || warm_up_during(gpu, || compile(request)))?;
    if let Some(cache) = cache.filter(|_| response.cacheable && response.binary.is_ok()) {
        cache.store(key, &response);
    }
    Ok(response)
}

fn compile(request: &Request) -> Result<Response, String> {
    static COMPILER: OnceLock<Compiler> = OnceLock::new();
    reserve::make_room();
    // A failure is not remembered, since it may come of a passing lack of descriptors or memory.
    let compiler = match COMPILER.get() {
        Some(compiler) => compiler,
        None => {
            let loaded = Compiler::load(&installation::library(installation::COMPILER)).map_err(
                |cause| format!("the compiler cannot be loaded: {}", ochre_hsa::Error::from(cause)),
            )?;
            COMPILER.get_or_init(|| loaded)
        }
    };
    Ok(compiler.run(request))
}
