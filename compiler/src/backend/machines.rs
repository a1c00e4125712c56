//! Target machines. One that has been used holds tables that are a fifth of a small build's work,
//! so it is kept.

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
pub struct Key {
    pub processor: &'static str,
    pub features: String,
    pub level: OptimizationLevel,
    pub global_isel: bool,
}

struct Entry {
    key: Key,
    machine: TargetMachine,
}

// SAFETY: a target machine belongs to no thread or context, and one job at a time has it.
unsafe impl Send for Entry {}

/// Nobody waits for the lock, since going without costs only time.
static IDLE: Mutex<Option<Entry>> = Mutex::new(None);

pub struct Lease(ManuallyDrop<Entry>);

impl Lease {
    pub fn new(key: Key) -> Self {
        let idle = IDLE.try_lock().ok().and_then(|mut idle| idle.take_if(|entry| entry.key == key));
        Self(ManuallyDrop::new(idle.unwrap_or_else(|| Entry { machine: create(&key), key })))
    }
}

impl Deref for Lease {
    type Target = TargetMachine;

    fn deref(&self) -> &TargetMachine {
        &self.0.machine
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: this is the entry's last use through the lease.
        let entry = unsafe { ManuallyDrop::take(&mut self.0) };
        let _displaced = IDLE.try_lock().map(|mut idle| idle.replace(entry)).ok();
    }
}

fn create(key: &Key) -> TargetMachine {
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
