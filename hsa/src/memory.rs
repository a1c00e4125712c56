//! Allocations, locked host memory and DMA.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use ochre_hsa_abi::*;

use crate::host_pages::{Failure, HostPages};
use crate::runtime::call;
use crate::{Agent, HostSpan, Pool, Result, Runtime, Signal};

const PAGE: usize = 4096;

/// Memory from a pool. Its owner keeps it until no packet or copy needs it.
#[derive(Debug)]
pub struct Allocation {
    owner: Agent,
    address: usize,
    size: usize,
    is_host: bool,
    host_pages: Option<HostPages>,
}

impl Pool {
    /// Allocates memory that the pool's owner and `users` can reach.
    pub fn allocate(&self, size: usize, users: &[Agent]) -> Result<Allocation> {
        let runtime = self.owner.runtime;
        let mut start = ptr::null_mut();
        // SAFETY: `start` is a place for the result.
        unsafe { call!(runtime, hsa_amd_memory_pool_allocate(self.handle, size, 0, &mut start)) }?;
        let allocation = Allocation {
            owner: self.owner,
            address: start.expose_provenance(),
            size,
            is_host: self.is_host,
            host_pages: None,
        };
        if !users.is_empty() {
            allocation.allow(users)?;
        }
        Ok(allocation)
    }
}

impl Allocation {
    /// The same on every agent that can reach it.
    pub fn address(&self) -> u64 {
        self.address as u64
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn owner(&self) -> Agent {
        self.owner
    }

    /// Replaces the list of agents, besides its owner, that can reach it.
    pub fn allow(&self, users: &[Agent]) -> Result<()> {
        let agents: Vec<hsa_agent_t> = users.iter().map(|agent| agent.handle).collect();
        let (count, start) = (agents.len() as u32, pointer(self.address()));
        // SAFETY: the list has that many agents, and `start` is allocated.
        unsafe {
            call!(
                self.owner.runtime,
                hsa_amd_agents_allow_access(count, agents.as_ptr(), ptr::null(), start)
            )
        }
    }

    /// Gives new VRAM ordinary host pages at its own addresses. The CPU then reaches those, and the
    /// GPU still reaches the VRAM. Returns `None` if the system does not allow that.
    pub fn with_host_pages(mut self) -> Option<Self> {
        if self.is_host {
            return None;
        }
        // SAFETY: a pool allocates whole pages. Rust has no span of VRAM, and `self` drops the host
        // pages before it frees the allocation.
        match unsafe { HostPages::cover(self.address, self.size.next_multiple_of(PAGE)) } {
            Ok(pages) => {
                self.host_pages = Some(pages);
                Some(self)
            }
            Err(Failure::NothingChanged) => None,
            Err(Failure::AddressesLost) => {
                std::mem::forget(self);
                None
            }
        }
    }

    /// Its host pages, if it has any, at other addresses by which they can be locked.
    pub fn host_pages(&self) -> Option<HostSpan<'_>> {
        self.host_pages.as_ref().map(HostPages::alias)
    }

    /// The bytes, if they are in host memory. VRAM is never offered: the CPU may be unable to reach
    /// it.
    pub fn host_span(&self) -> Option<HostSpan<'_>> {
        let start = NonNull::new(pointer(self.address()).cast()).filter(|_| self.is_host)?;
        // SAFETY: a host pool's memory is readable and writable until `self` is dropped.
        Some(unsafe { HostSpan::new(start, self.size) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.host_pages = None;
        // SAFETY: the address came from the pool, and every span borrowed `self`.
        unsafe { (self.owner.runtime.functions.hsa_amd_memory_pool_free)(pointer(self.address())) };
    }
}

/// Ordinary host memory that some GPUs can reach for now, perhaps at another address.
pub struct LockedMemory {
    runtime: &'static Runtime,
    host_address: u64,
    address: u64,
}

impl LockedMemory {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for LockedMemory {
    fn drop(&mut self) {
        // SAFETY: this address was locked once for `self`.
        unsafe { (self.runtime.functions.hsa_amd_memory_unlock)(pointer(self.host_address)) };
    }
}

impl Runtime {
    /// Fails for memory that cannot be pinned, such as read-only pages and mapped files.
    pub fn lock(&'static self, memory: HostSpan<'_>, gpus: &[Agent]) -> Result<LockedMemory> {
        let mut agents: Vec<hsa_agent_t> = gpus.iter().map(|gpu| gpu.handle).collect();
        let (host_address, count) = (memory.address() as u64, agents.len() as i32);
        let (start, mut address) = (pointer(host_address), ptr::null_mut());
        // SAFETY: the list has that many agents. Locking touches none of the bytes.
        unsafe {
            call!(
                self,
                hsa_amd_memory_lock(start, memory.len(), agents.as_mut_ptr(), count, &mut address)
            )
        }?;
        Ok(LockedMemory {
            runtime: self,
            host_address,
            address: address.expose_provenance() as u64,
        })
    }
}

/// What the HSA runtime knows about some host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    /// Nothing, so it may be locked.
    None,
    /// It is all in one allocation of host memory that the GPU can reach, at the same address.
    Reachable,
    /// It is allocated or locked for others. With ROCr 5, locking and unlocking it would unmap it
    /// from their GPUs.
    Other,
}

impl Agent {
    pub fn registration(self, memory: HostSpan<'_>) -> Registration {
        let (start, end) = (memory.address() as u64, (memory.address() + memory.len()) as u64);
        match [start, end.saturating_sub(1).max(start)].map(|address| self.pointer_info(address)) {
            [None, None] => Registration::None,
            [Some((info, true)), _]
                if info.r#type == HSA_EXT_POINTER_TYPE_HSA
                    && Agent { handle: info.agentOwner, ..self }.is(HSA_DEVICE_TYPE_CPU)
                    && end <= info.agentBaseAddress + info.sizeInBytes as u64 =>
            {
                Registration::Reachable
            }
            _ => Registration::Other,
        }
    }

    /// The allocation or lock that holds the address, and whether this agent can reach it.
    fn pointer_info(self, address: u64) -> Option<(hsa_amd_pointer_info_t, bool)> {
        let mut info = hsa_amd_pointer_info_t {
            size: size_of::<hsa_amd_pointer_info_t>() as u32,
            ..Default::default()
        };
        let (mut count, mut agents) = (0, ptr::null_mut::<hsa_agent_t>());
        // SAFETY: `info` gives its own size. The runtime makes a list of `count` agents with
        // `malloc`, or leaves it null.
        unsafe {
            let status = call!(
                self.runtime,
                hsa_amd_pointer_info(
                    pointer(address),
                    &mut info,
                    Some(libc::malloc),
                    &mut count,
                    &mut agents
                )
            );
            let can_reach = !agents.is_null()
                && std::slice::from_raw_parts(agents, count as usize).contains(&self.handle);
            libc::free(agents.cast());
            (status.is_ok() && info.r#type != HSA_EXT_POINTER_TYPE_UNKNOWN)
                .then_some((info, can_reach))
        }
    }
}

/// One end of a DMA copy.
#[derive(Clone, Copy)]
pub struct CopyEnd {
    pub address: u64,
    /// The agent whose memory it is.
    pub owner: Agent,
}

impl Signal {
    /// Has a DMA engine make a copy once all of `awaited` are 0. That takes this signal from 1 to
    /// 0, or below 0 if it fails.
    ///
    /// # Safety
    /// The GPUs among the two owners must be able to reach `size` bytes at both ends. Those bytes
    /// and all the signals must stay allocated until this one drops, and Rust must hold no
    /// reference to the bytes.
    pub unsafe fn start_copy<'a>(
        &self,
        to: CopyEnd,
        from: CopyEnd,
        size: usize,
        awaited: impl IntoIterator<Item = &'a Signal>,
    ) -> Result<()> {
        // The runtime accepts an empty copy but never signals it.
        self.reset(i64::from(size != 0));
        let awaited: Vec<hsa_signal_t> = awaited.into_iter().map(|signal| signal.handle).collect();
        // SAFETY: both ends and the signals outlast the copy. An empty list of dependencies must be
        // a null pointer.
        unsafe {
            call!(
                self.runtime,
                hsa_amd_memory_async_copy(
                    pointer(to.address),
                    to.owner.handle,
                    pointer(from.address),
                    from.owner.handle,
                    size,
                    awaited.len() as u32,
                    if awaited.is_empty() { ptr::null() } else { awaited.as_ptr() },
                    self.handle
                )
            )
        }
    }
}

fn pointer(address: u64) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address as usize)
}
