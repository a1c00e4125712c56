//! Ochre's runtime: devices, memory, programs, kernels, commands and the queue scheduler.
//!
//! The modules are layers, listed here from the bottom up. Each uses only those before it, and
//! names them by their own path; `tests/layers.rs` checks that. Where a lower layer must call a
//! higher one, it declares a trait for the purpose. `docs/architecture.md` follows one command
//! through all of them.

// What any layer may use.
#[macro_use]
pub mod error;

pub mod limits;

pub mod settings;

pub mod installation;

pub mod process;

pub mod trace;

pub mod reserve;

pub mod lock;

pub mod attachment;

mod weak_list;

mod workers;

pub mod callbacks;

// Which GPUs there are, their memory pools, and what happens when one is lost.
pub mod discovery;

pub mod device;

// Contexts, memory objects, their backing, and which copy is current.
pub mod memory;

// Builds and the cache.
pub mod program;

// Arguments and launch geometry.
pub mod kernel;

// What a command uses, and the packets or host work that it becomes.
pub mod command;

// Queues, events and rings: when things run, and when they are done.
pub mod scheduler;

#[doc(hidden)]
pub use opencl_sys as codes;

/// Makes a property test repeatable.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
