//! What a fill writes.

use ochre_hsa::HostSpan;

use crate::error::Result;

/// The size of `long16`.
pub(super) const MAX_PATTERN_SIZE: usize = 128;

#[derive(Clone)]
pub struct Pattern {
    /// The pattern, as many times as it fits.
    pub(super) repeated: [u8; MAX_PATTERN_SIZE],
    pub(super) size: usize,
}

impl Pattern {
    pub fn check_size(size: usize) -> Result<()> {
        ensure!(
            size.is_power_of_two() && size <= MAX_PATTERN_SIZE,
            CL_INVALID_VALUE,
            "the pattern has {size} bytes, not a power of two up to {MAX_PATTERN_SIZE}"
        );
        Ok(())
    }

    pub fn new(bytes: &[u8]) -> Result<Self> {
        Self::check_size(bytes.len())?;
        let repeated = std::array::from_fn(|index| bytes[index & (bytes.len() - 1)]);
        Ok(Self { repeated, size: bytes.len() })
    }

    /// Fills host memory with the CPU.
    pub(crate) fn fill(&self, target: HostSpan<'_>) {
        for offset in (0..target.len()).step_by(MAX_PATTERN_SIZE) {
            target.write(offset, &self.repeated[..MAX_PATTERN_SIZE.min(target.len() - offset)]);
        }
    }
}
