//! Why a dispatch failed.

use std::fmt;

use crate::MemoryFault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Memory(MemoryFault),
    /// The packet or the kernel descriptor asks for something impossible.
    InvalidDispatch(String),
    /// Bytes that are no instruction, or an instruction that names a register which the wave does
    /// not have.
    IllegalInstruction(String),
    /// A real instruction that the emulator does not model, as assembly text.
    Unmodelled(String),
    /// `s_trap`, with its operand.
    Trap(u8),
    /// In strict mode: a register was used before the `s_waitcnt` that covers its load.
    MissingWait(String),
    /// In strict mode: an atomic had to cross a bus that does not carry it.
    UncarriedAtomic(String),
    /// The dispatch's `time_limit` has passed.
    TimeLimit,
}

/// Where a running wave faulted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultLocation {
    /// The GPU address of the instruction.
    pub pc: u64,
    pub workgroup: [u32; 3],
    /// The local id of the lane at fault, or of the wave's first lane if the whole wave is.
    pub work_item: [u32; 3],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub location: Option<FaultLocation>,
}

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        Self { kind, location: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            FaultKind::Memory(fault) => write!(f, "{fault}"),
            FaultKind::InvalidDispatch(reason) => write!(f, "invalid dispatch: {reason}"),
            FaultKind::IllegalInstruction(what) => write!(f, "illegal instruction: {what}"),
            FaultKind::Unmodelled(text) => write!(f, "the emulator does not model `{text}`"),
            FaultKind::Trap(id) => write!(f, "the kernel executed s_trap {id}"),
            FaultKind::MissingWait(what) => write!(f, "missing s_waitcnt: {what}"),
            FaultKind::UncarriedAtomic(what) => write!(f, "{what}"),
            FaultKind::TimeLimit => write!(f, "a kernel was stopped at the time limit"),
        }?;
        match self.location {
            Some(FaultLocation { pc, workgroup, work_item }) => {
                write!(f, " (pc {pc:#x}, work-group {workgroup:?}, work-item {work_item:?})")
            }
            None => Ok(()),
        }
    }
}

impl std::error::Error for Fault {}
