//! The answer to [`Action::ExportBuiltins`](crate::Action::ExportBuiltins).

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// What stock Clang needs to compile OpenCL C as Ochre does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolkit {
    /// Bitcode, for `-mlink-builtin-bitcode`.
    pub library: ByteBuf,
    /// The only wave size that the library works with.
    pub wave_size: u32,
    /// For `-include`.
    pub header: String,
    /// The other arguments for `clang`.
    pub arguments: Vec<String>,
}

impl Toolkit {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, rmp_serde::decode::Error> {
        rmp_serde::from_slice(bytes)
    }
}
