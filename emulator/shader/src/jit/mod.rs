//! The JIT, which is the second tier. It compiles hot blocks to host code with LLVM. [`Profile`]
//! explains when.

mod block;
mod function;
#[cfg(not(test))]
mod generator;
mod interpreter_call;
mod memory;
mod native;
mod operations;
mod policy;
mod prefetch;
mod region;
mod rows;
mod scattered;
mod store;
mod text;
mod transpose;

use std::pin::Pin;
use std::sync::atomic::Ordering;

pub use interpreter_call::CALL_SPACE;
use interpreter_call::{InterpreterCall, address_table};
use native::{Error, NativeCode};
pub use policy::{Profile, TimeSampler};
use region::Region;
use store::StoredRegion;
pub use store::{CodeStore, StoredCode};

use crate::code::Routine;
use crate::isa::Target;
use crate::run::{Exit, WaveContext};

/// Runs a wave from the block with this number, until it leaves the region.
///
/// # Safety
/// The context and the frame must be the running wave's, and the block must be one of the region's
/// entries.
pub type Entry = unsafe extern "C" fn(&mut WaveContext, frame: *mut u8, block: u32) -> Exit;

/// The code generator's library, which lies beside the emulator's.
const GENERATOR_LIBRARY: &str = "libochre_jit.so";

/// Compiled code, and what it points to.
pub struct Compiled {
    code: NativeCode,
    _calls: Vec<Pin<Box<InterpreterCall>>>,
    stored: StoredRegion,
}

/// Compiles these blocks, none of which ends in a fault, and sends waves to the new code.
pub fn compile(routine: &Routine, blocks: &[u32], target: Target) -> Result<(), Error> {
    let region = Region::new(routine, blocks);
    if region.entries.is_empty() {
        return Ok(());
    }
    let (module, calls) = function::write(&region, target);
    #[cfg(not(test))]
    let object = generator::generate(&module, target.host)?;
    #[cfg(test)]
    let object =
        ochre_jit::compile(module.as_bytes(), target.host == crate::host::Vectors::Avx512, true)?;
    install(&region, target, calls, StoredRegion::new(&region, &module, object))?;
    store::save(routine);
    Ok(())
}

fn install(
    region: &Region,
    target: Target,
    calls: Vec<Pin<Box<InterpreterCall>>>,
    stored: StoredRegion,
) -> Result<(), Error> {
    let code = NativeCode::load(&stored.object, &address_table(target.host, &calls))?;
    let entry = code.entry();
    // Older code may still be running, so it lives as long as the routine.
    region.routine.compiled.lock().push(Compiled { code, _calls: calls, stored });
    for &block in region.blocks.keys() {
        region.block(block).was_compiled.store(true, Ordering::Relaxed);
    }
    for &block in &region.entries {
        region.block(block).native.store(entry, Ordering::Release);
    }
    Ok(())
}
