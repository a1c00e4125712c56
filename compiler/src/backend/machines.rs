//! Creates LLVM's target machines, and keeps the last one for the next job. A machine builds tables
//! on its first use, which takes a fifth of the time of a small build.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Mutex;

use inkwell::OptimizationLevel;
use inkwell::targets::{CodeModel, RelocMode, Target, TargetMachine, TargetTriple};
use llvm_sys::target_machine::LLVMGlobalISelAbortMode::LLVMGlobalISelAbortDisableWithDiag;
use llvm_sys::target_machine::{
    LLVMSetTargetMachineGlobalISel, LLVMSetTargetMachineGlobalISelAbort,
};

use crate::llvm::TRIPLE;

#[derive(PartialEq)]
pub struct MachineKey {
    pub processor: &'static str,
    pub features: String,
    pub level: OptimizationLevel,
    pub global_isel: bool,
}

struct KeyedMachine {
    key: MachineKey,
    machine: TargetMachine,
}

// SAFETY: a target machine belongs to no thread or context, and one job at a time has it.
unsafe impl Send for KeyedMachine {}

/// The machine that the last job used. It is only ever locked with `try_lock`: a job that misses it
/// just creates another.
static IDLE: Mutex<Option<KeyedMachine>> = Mutex::new(None);

/// A machine that one job is using. Dropping it offers the machine to the next job.
pub struct BorrowedMachine(ManuallyDrop<KeyedMachine>);

impl BorrowedMachine {
    pub fn new(key: MachineKey) -> Self {
        let idle = IDLE.try_lock().ok().and_then(|mut idle| idle.take_if(|entry| entry.key == key));
        Self(ManuallyDrop::new(idle.unwrap_or_else(|| KeyedMachine { machine: create(&key), key })))
    }
}

impl Deref for BorrowedMachine {
    type Target = TargetMachine;

    fn deref(&self) -> &TargetMachine {
        &self.0.machine
    }
}

impl Drop for BorrowedMachine {
    fn drop(&mut self) {
        // SAFETY: `self` is being dropped, so nothing reads the field again.
        let entry = unsafe { ManuallyDrop::take(&mut self.0) };
        let Ok(mut idle) = IDLE.try_lock() else { return };
        let older = idle.replace(entry);
        // Destroying a machine takes a while, so the lock is released first.
        drop(idle);
        drop(older);
    }
}

fn create(key: &MachineKey) -> TargetMachine {
    let triple = TargetTriple::create(TRIPLE);
    let target = Target::from_triple(&triple).expect("AMDGPU is linked in");
    let machine = target
        .create_target_machine(
            &triple,
            key.processor,
            &key.features,
            key.level,
            RelocMode::PIC,
            CodeModel::Default,
        )
        .expect("AMDGPU generates code");
    machine.set_asm_verbosity(true);
    if key.global_isel {
        // SAFETY: the machine is alive.
        unsafe {
            LLVMSetTargetMachineGlobalISel(machine.as_mut_ptr(), 1);
            // A function that GlobalISel cannot handle goes to the usual selector, with a warning.
            LLVMSetTargetMachineGlobalISelAbort(
                machine.as_mut_ptr(),
                LLVMGlobalISelAbortDisableWithDiag,
            );
        }
    }
    machine
}
