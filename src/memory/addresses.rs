//! Buffers whose device addresses applications know, and may give to kernels in place of the
//! buffer.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::Memory;
use crate::{Context, Result};

/// Such buffers of a context, under their address on each device. Addresses are unique across
/// devices.
#[derive(Default)]
pub(crate) struct AddressedBuffers(RwLock<BTreeMap<u64, Weak<Memory>>>);

impl Memory {
    /// Gives a new buffer its allocation on every device, so that its addresses are known.
    pub fn fix_addresses(self: &Arc<Self>) -> Result<()> {
        let devices = 0..self.context.gpus().len();
        devices.clone().try_for_each(|device| self.storage.allocate_on(device))?;
        let addresses = self
            .addresses
            .get_or_init(|| devices.map(|device| self.storage.address(device)).collect());
        self.context
            .addressed_buffers
            .0
            .write()
            .extend(addresses.iter().map(|address| (*address, Arc::downgrade(self))));
        Ok(())
    }

    /// In the order of the context's devices.
    pub fn device_addresses(&self) -> Result<Vec<u64>> {
        let whole = self.parent.as_deref().unwrap_or(self);
        let Some(addresses) = whole.addresses.get() else {
            refuse!(
                CL_INVALID_OPERATION,
                "the buffer was created without CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT"
            );
        };
        Ok(addresses.iter().map(|address| address + self.origin as u64).collect())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for address in self.addresses.get().into_iter().flatten() {
            let mut buffers = self.context.addressed_buffers.0.write();
            // Two buffers over the same shared memory have one address.
            if buffers.get(address).is_some_and(|buffer| std::ptr::eq(buffer.as_ptr(), self)) {
                buffers.remove(address);
            }
        }
    }
}

impl Context {
    /// The buffer with fixed addresses that holds this one, or ends just before it.
    pub(crate) fn buffer_at(&self, address: usize) -> Option<Arc<Memory>> {
        let buffers = self.addressed_buffers.0.read();
        let (start, buffer) = buffers
            .range(..=address as u64)
            .next_back()
            .map(|(start, buffer)| (*start, buffer.clone()))?;
        drop(buffers);
        buffer.upgrade().filter(|buffer| address - start as usize <= buffer.size())
    }
}
