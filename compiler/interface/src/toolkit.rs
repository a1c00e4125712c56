//! What [`Action::ExportBuiltins`](crate::Action::ExportBuiltins) answers with.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// What stock Clang needs to compile OpenCL C as Ochre does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolkit {
    /// Bitcode, for `-mlink-builtin-bitcode`.
    pub library: ByteBuf,
    /// The library is for one wave size.
    pub wave_size: u32,
    /// For `-include`.
    pub header: String,
    /// The driver's other arguments.
    pub arguments: Vec<String>,
}

impl Toolkit {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, rmp_serde::decode::Error> {
        rmp_serde::from_slice(bytes)
    }
}
