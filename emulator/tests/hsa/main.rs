//! Drives the emulator as a bare HSA client does. The libraries must have been built: `make test`
//! sees to that.

mod atomics;
mod behaviour;
mod client;
mod counts;
mod faults;
mod hmm;
mod preload;
mod reset;
mod strict;

use std::path::PathBuf;

use ochre_conformance::child::{Child, in_child};

use client::Client;

/// What stands behind the HSA interface.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Front {
    Plain,
    Strict,
    /// AMD's runtime, over the KFD front.
    Rocr,
    StrictRocr,
}

const EVERY_FRONT: &[Front] = &[Front::Plain, Front::Strict, Front::Rocr, Front::StrictRocr];

/// Under a peer's dynamic linker, `current_exe` would name the linker.
fn test_program() -> PathBuf {
    std::path::absolute(std::env::args_os().next().unwrap()).unwrap()
}

fn built(name: &str) -> PathBuf {
    test_program().ancestors().nth(2).unwrap().join(name)
}

fn child_on(front: Front, gpus: &str) -> Child {
    let is_strict = matches!(front, Front::Strict | Front::StrictRocr);
    let child = Child::default().env("OCHRE_STRICT", if is_strict { "1" } else { "0" });
    if matches!(front, Front::Plain | Front::Strict) {
        return child
            .env("OCHRE_HSA_RUNTIME", built("libochre_emulator.so"))
            .env("OCHRE_EMULATE", gpus);
    }
    let runtime = std::env::var_os("OCHRE_HSA_RUNTIME").unwrap_or("libhsa-runtime64.so.1".into());
    // LD_PRELOAD is split at spaces, which the checkout's path may hold, before $ORIGIN is
    // expanded.
    child
        .env("OCHRE_HSA_RUNTIME", runtime)
        .env("LD_PRELOAD", "$ORIGIN/../libochre_kfd.so")
        .env("OCHRE_KFD_GPUS", gpus)
}

/// Runs `body` in a new process for each front, and returns what each wrote to stderr.
#[track_caller]
fn run_on(fronts: &[Front], gpus: &str, body: impl FnOnce(&'static Client)) -> Vec<String> {
    in_child(|| body(Client::start()));
    fronts.iter().map(|&front| child_on(front, gpus).run().stderr).collect()
}

/// Runs a client that is right by the specification. No front may complain of it.
#[track_caller]
fn everywhere(gpus: &str, body: impl FnOnce(&'static Client)) {
    for stderr in run_on(EVERY_FRONT, gpus, body) {
        assert!(!stderr.contains("ochre emulator"), "{stderr}");
    }
}
