//! What kernels require of their sub-groups. AMD's metadata has no place for that, so a code object
//! holds it in a note of its own, as a MessagePack map from the kernels' names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::elf;

const NOTE_OWNER: &[u8] = b"Ochre sub-groups";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Required {
    /// Work-items in a sub-group.
    pub size: Option<u32>,
    /// Sub-groups in a work-group.
    pub count: Option<u32>,
}

/// Holds only the kernels that require something.
pub type ByKernel = BTreeMap<String, Required>;

/// The note, or no bytes if there is nothing to say.
pub fn note(kernels: &ByKernel) -> Vec<u8> {
    if kernels.is_empty() {
        return Vec::new();
    }
    elf::note(NOTE_OWNER, &rmp_serde::to_vec(kernels).expect("plain data serialises"))
}

pub fn read(executable: &[u8]) -> ByKernel {
    let range = elf::find_note(executable, NOTE_OWNER).ok().flatten();
    range.and_then(|range| rmp_serde::from_slice(&executable[range]).ok()).unwrap_or_default()
}
