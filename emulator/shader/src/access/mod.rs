//! Performs memory accesses: all of the interpreter's, and those that compiled code does not handle
//! itself.

mod atomic;
mod locate;
mod observed;
mod shape;
mod texels;
mod traffic;
mod translate;

use std::ops::Range;
use std::sync::Arc;

use locate::{Addresses, SegmentAddress};
pub use locate::{BUFFER_ADDRESS, PRIVATE_MEMORY, private_descriptor};
pub use shape::{AccessPlan, AccessSite, Shape};
pub use traffic::{Traffic, TrafficLog};
pub use translate::{Footprint, Translator, Window, window_for};

use crate::host::for_each_host;
use crate::interpret::ValueSlot;
use crate::ir::{Action, Atomic, MemoryAccess, Space};
use crate::isa::Target;
use crate::run::WaveContext;
use crate::{FaultKind, MemoryFault};

/// Performs an access. Returns false if it faulted.
///
/// # Safety
/// The context must be the running wave's. The access's slots must lie within the context's areas,
/// and those of its operands must hold them.
pub type AccessFn = unsafe fn(&AccessStep, &mut WaveContext) -> bool;

/// A memory access as the interpreter runs it, with a slot for each operand and result.
pub struct AccessStep {
    /// `perform`, compiled for the host's vectors and the wave size.
    pub run: AccessFn,
    pub access: MemoryAccess<ValueSlot>,
    pub results: Vec<Option<ValueSlot>>,
    pub site: Arc<AccessSite>,
    strict: bool,
}

for_each_host! {
    fn [const N: usize](step: &AccessStep, context: &mut WaveContext) -> bool {
        // SAFETY: this function is a `AccessFn`, and `perform` has the same contract.
        let outcome = unsafe { step.perform::<N>(context) };
        match outcome {
            Ok(()) => true,
            Err((kind, lane)) => {
                context.fail(kind, step.access.pc, lane);
                false
            }
        }
    }
}

/// An error holds the fault and the lane that caused it.
type LaneResult = Result<(), (FaultKind, usize)>;

impl AccessStep {
    pub fn new(
        access: MemoryAccess<ValueSlot>,
        results: Vec<Option<ValueSlot>>,
        site: Arc<AccessSite>,
        target: Target,
    ) -> Self {
        let versions: [[AccessFn; 2]; 3] =
            [[sse2::<32>, sse2::<64>], [avx2::<32>, avx2::<64>], [avx512::<32>, avx512::<64>]];
        Self {
            run: versions[target.host as usize][target.lanes / 64],
            access,
            results,
            site,
            strict: target.strict,
        }
    }

    /// # Safety
    /// As for [`AccessFn`]. `N` must be the wave size.
    #[inline(always)]
    unsafe fn perform<const N: usize>(&self, context: &mut WaveContext) -> LaneResult {
        let access = &self.access;
        // SAFETY: the slots hold the operands, for the reads here and for the functions that are
        // called.
        unsafe {
            let mask = if N == 64 {
                context.areas.read(access.mask)
            } else {
                context.areas.read::<u32>(access.mask).into()
            };
            if mask == 0 {
                return Ok(());
            }
            if access.action == Action::Probe {
                self.probe::<N>(mask, context);
                return Ok(());
            }
            if context.is_counted {
                context.traffic.start_instruction();
            }
            if access.action == Action::ScalarLoad {
                return self.load_scalars(context).map_err(|fault| (FaultKind::Memory(fault), 0));
            }
            if let Some(texture) = &access.texture {
                return self.move_texels::<N>(texture, mask, context);
            }
            let addresses = Addresses::<N>::read(access, &context.areas);
            if let Some(tally) = &mut context.tally {
                self.count(&addresses, mask, tally);
            }
            if let Action::Atomic(operation) = access.action {
                return self.update_lanes(operation, &addresses, mask, context);
            }
            let shape = match self.site.last_shape() {
                Some(last) if last.fits(&addresses.indices, mask, access.scale) => Some(last),
                _ => Shape::find(&addresses.indices, mask, access.scale, access.size() as u64),
            };
            self.site.record(shape, mask, N);
            if let Some(shape) = shape {
                if shape.row < N && access.space == Space::Local {
                    self.site.record_pitch(&addresses.indices, shape.row);
                }
                if mask == u64::MAX >> (64 - N) && self.move_rows(&addresses, shape, context) {
                    return Ok(());
                }
            }
            match access.part_size {
                1 => self.move_lanes::<N, u8>(&addresses, mask, context),
                2 => self.move_lanes::<N, u16>(&addresses, mask, context),
                _ => self.move_lanes::<N, u32>(&addresses, mask, context),
            }
        }
    }

    /// # Safety
    /// As for [`AccessFn`].
    #[inline(always)]
    unsafe fn load_scalars(&self, context: &mut WaveContext) -> Result<(), MemoryFault> {
        // SAFETY: the slots hold the operands, and `host` is valid for a dword.
        unsafe {
            let address: u64 = context.areas.read(self.access.base);
            for (result, offset) in self.results.iter().zip((0..).step_by(4)) {
                let location = SegmentAddress::Global(address.wrapping_add(offset));
                let value = match self.resolve(location, 4, context)? {
                    Some(host) => host.cast::<u32>().read_unaligned(),
                    None => self.move_bytes(
                        |skip| SegmentAddress::Global(address + offset + u64::from(skip)),
                        0,
                        context,
                    )?,
                };
                if let Some(slot) = *result {
                    context.areas.write(slot, value);
                }
            }
        }
        Ok(())
    }

    /// Returns the host address of `size` bytes. `None` means that they are out of range or not
    /// contiguous, and must be moved one at a time.
    #[inline(always)]
    fn resolve(
        &self,
        location: SegmentAddress,
        size: u64,
        context: &mut WaveContext,
    ) -> Result<Option<*mut u8>, MemoryFault> {
        match location {
            SegmentAddress::Global(address) => {
                let host = context.translator.find(self.site.window, address, size)?;
                if self.is_recorded(context) && host.is_some() {
                    self.record(address..address + size, context);
                }
                Ok(host)
            }
            SegmentAddress::Local(offset) => Ok(context.local.find(offset.into(), size)),
            SegmentAddress::Private(address) => {
                context.private.find(address, size).map(Some).ok_or_else(|| {
                    let access = if self.access.writes() {
                        crate::AccessKind::Write
                    } else {
                        crate::AccessKind::Read
                    };
                    MemoryFault { address, access, read_only: false }
                })
            }
            SegmentAddress::Nowhere => Ok(None),
        }
    }

    /// Whether each access to global memory must go through `resolve`, with its exact bytes.
    #[inline(always)]
    fn is_recorded(&self, context: &WaveContext) -> bool {
        self.strict | context.is_counted
    }

    fn record(&self, bytes: Range<u64>, context: &mut WaveContext) {
        let written = self.access.writes();
        if self.strict {
            context.footprint.add(bytes.clone(), written);
        }
        if context.is_counted {
            let route = context.translator.routes[self.site.window];
            context.traffic.add(route, bytes, written, self.access.action == Action::ScalarLoad);
        }
    }

    /// Loads or stores dwords for a full wave, eight lanes at a time. Returns false if the lanes
    /// must be moved one by one instead.
    ///
    /// # Safety
    /// As for [`Self::perform`]. Every lane must be active, and the indices must fit `shape`.
    #[inline(always)]
    unsafe fn move_rows<const N: usize>(
        &self,
        at: &Addresses<N>,
        shape: Shape,
        context: &mut WaveContext,
    ) -> bool {
        let (size, stride) = (self.access.size(), shape.stride as usize);
        let (stride, part_stride) = match at.space {
            _ if self.access.part_size != 4 || self.is_recorded(context) && stride > size => {
                return false;
            }
            Space::Private if stride == 0 && shape.row == N && at.indices[0].is_multiple_of(4) => {
                (4, 4 * N)
            }
            Space::Global | Space::Flat | Space::Local => (stride, 4),
            _ => return false,
        };
        let mut differences = 0;
        for lane in 0..N {
            differences |= at.highs[lane] ^ at.highs[0];
        }
        let span = (shape.row - 1) * stride + (size / 4 - 1) * part_stride + 4;
        // The host address of each group of eight lanes.
        let mut eights = [std::ptr::null_mut(); 8];
        for start in (0..N).step_by(shape.row) {
            let first = at.locate(start, 0);
            let wraps = differences != 0 || at.indices[start] > at.indices[start + shape.row - 1];
            if wraps || at.space == Space::Flat && matches!(first, SegmentAddress::Private(_)) {
                return false;
            }
            let Ok(Some(host)) = self.resolve(first, span as u64, context) else { return false };
            for eight in 0..shape.row / 8 {
                eights[start / 8 + eight] = host.wrapping_add(8 * eight * stride);
            }
        }
        // SAFETY: each row's memory is valid for `span` bytes, and each slot is a varying dword.
        unsafe {
            for part in 0..size / 4 {
                let Some(slot) = self.access.data.get(part).copied().or(self.results[part]) else {
                    continue;
                };
                let values = context.areas.pointer::<[u32; 8]>(slot);
                for (eight, host) in eights[..N / 8].iter().enumerate() {
                    let (values, first) = (&mut *values.add(eight), host.add(part * part_stride));
                    let element = |lane: usize| first.add(lane * stride).cast::<u32>();
                    match (self.access.action == Action::Store, stride) {
                        (true, 4) => first.cast::<[u32; 8]>().write_unaligned(*values),
                        (true, _) => {
                            for (lane, value) in values.iter().enumerate() {
                                element(lane).write_unaligned(*value);
                            }
                        }
                        (false, 0) => *values = [element(0).read_unaligned(); 8],
                        (false, 4) => *values = first.cast::<[u32; 8]>().read_unaligned(),
                        (false, _) => {
                            for (lane, value) in values.iter_mut().enumerate() {
                                *value = element(lane).read_unaligned();
                            }
                        }
                    }
                }
            }
        }
        true
    }

    /// Loads or stores parts of type `T`, lane by lane.
    ///
    /// # Safety
    /// As for [`Self::perform`]. `mask` must have no bits beyond the wave's lanes.
    #[inline(always)]
    unsafe fn move_lanes<const N: usize, T: Part>(
        &self,
        at: &Addresses<N>,
        mask: u64,
        context: &mut WaveContext,
    ) -> LaneResult {
        let stores = self.access.action == Action::Store;
        let mut discarded = [0; N];
        if let Some(hosts) = self.in_one_window(at, mask, context) {
            for part in 0..usize::from(self.access.parts) {
                let Some(slot) = self.access.data.get(part).copied().or(self.results[part]) else {
                    continue;
                };
                let values = context.areas.pointer::<u32>(slot);
                for lane in lanes_of(mask) {
                    // SAFETY: `values` has a dword for each lane, and the window holds every part
                    // of each active lane.
                    unsafe {
                        let host = hosts[lane % N].add(4 * part).cast::<T>();
                        let value = values.add(lane);
                        if stores {
                            host.write_unaligned(T::truncate(*value))
                        } else {
                            *value = host.read_unaligned().into()
                        }
                    }
                }
            }
            return Ok(());
        }
        for part in 0..usize::from(self.access.parts) {
            let slot = if stores { Some(self.access.data[part]) } else { self.results[part] };
            let values =
                slot.map_or(discarded.as_mut_ptr(), |slot| context.areas.pointer::<u32>(slot));
            let skip = 4 * part as u32;
            for lane in lanes_of(mask) {
                let fault = |fault| (FaultKind::Memory(fault), lane);
                let host = self.resolve_part(at, lane, skip, context).map_err(fault)?;
                // SAFETY: `values` has a dword for each lane, and `host` is valid for a `T`.
                unsafe {
                    let value = values.add(lane);
                    match host {
                        Some(host) if stores => {
                            host.cast::<T>().write_unaligned(T::truncate(*value))
                        }
                        Some(host) => *value = host.cast::<T>().read_unaligned().into(),
                        None => {
                            let locate = |byte| at.locate(lane, skip + byte);
                            *value = self.move_bytes(locate, *value, context).map_err(fault)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns each lane's host address, if the window that this access used last holds all the
    /// active lanes.
    #[inline(always)]
    fn in_one_window<const N: usize>(
        &self,
        at: &Addresses<N>,
        mask: u64,
        context: &WaveContext,
    ) -> Option<[*mut u8; N]> {
        let window = match at.space {
            Space::Global | Space::Flat if !self.is_recorded(context) => {
                context.translator.windows[self.site.window]
            }
            Space::Local => context.local,
            _ => return None,
        };
        let limit = window.size.saturating_sub(self.access.size() as u64 - 1);
        let (mut hosts, mut outside) = ([window.host; N], 0);
        for (lane, host) in hosts.iter_mut().enumerate() {
            let offset = at.linear(lane).wrapping_sub(window.start);
            outside |= u64::from(offset >= limit) << lane;
            *host = host.wrapping_add(offset as usize);
        }
        (outside & mask == 0).then_some(hosts)
    }

    /// Like `resolve`, for one part of one lane. In interleaved memory, a part that crosses a dword
    /// boundary is not contiguous.
    #[inline(always)]
    fn resolve_part<const N: usize>(
        &self,
        at: &Addresses<N>,
        lane: usize,
        skip: u32,
        context: &mut WaveContext,
    ) -> Result<Option<*mut u8>, MemoryFault> {
        let (location, size) = (at.locate(lane, skip), u32::from(self.access.part_size));
        let is_swizzled =
            at.space == Space::Buffer || matches!(location, SegmentAddress::Private(_));
        let offset =
            if at.space == Space::Flat { at.linear(lane) as u32 } else { at.indices[lane] };
        if is_swizzled && offset % 4 + size > 4 {
            Ok(None)
        } else {
            self.resolve(location, size.into(), context)
        }
    }

    /// Stores `value`, or loads a new one, a byte at a time. Bytes that are out of range read as
    /// zero.
    #[cold]
    fn move_bytes(
        &self,
        locate: impl Fn(u32) -> SegmentAddress,
        value: u32,
        context: &mut WaveContext,
    ) -> Result<u32, MemoryFault> {
        let stores = self.access.action == Action::Store;
        let mut bytes = if stores { value.to_le_bytes() } else { [0; 4] };
        for (byte, skip) in bytes.iter_mut().zip(0..self.access.part_size) {
            if let Some(host) = self.resolve(locate(skip.into()), 1, context)? {
                // SAFETY: `host` is valid for a byte.
                unsafe { if stores { *host = *byte } else { *byte = *host } }
            }
        }
        Ok(u32::from_le_bytes(bytes))
    }

    /// Performs an atomic for each lane in turn. Lanes with the same address share one host atomic.
    ///
    /// # Safety
    /// As for [`Self::perform`].
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "an iterator's closure would be compiled without the host's vectors"
    )]
    unsafe fn update_lanes<const N: usize>(
        &self,
        operation: Atomic,
        at: &Addresses<N>,
        mut mask: u64,
        context: &mut WaveContext,
    ) -> LaneResult {
        let (parts, size) = (usize::from(self.access.parts), self.access.size());
        let mut operands = [[0_u64; N]; 2];
        for (operand, slots) in operands.iter_mut().zip(self.access.data.chunks(parts)) {
            for (&slot, shift) in slots.iter().zip([0, 32]) {
                // SAFETY: the slot is a varying dword.
                let dwords: [u32; N] = unsafe { context.areas.read(slot) };
                for lane in 0..N {
                    operand[lane] |= u64::from(dwords[lane]) << shift;
                }
            }
        }
        let (mut addresses, mut old) = ([0; N], [0_u64; N]);
        for lane in 0..N {
            addresses[lane] = at.linear(lane);
        }
        while mask != 0 {
            let first = mask.trailing_zeros() as usize % N;
            let location = at.locate(first, 0);
            let mut sharers = 1 << first;
            if at.space != Space::Buffer && !matches!(location, SegmentAddress::Private(_)) {
                for lane in 0..N {
                    sharers |= u64::from(addresses[lane] == addresses[first]) << lane;
                }
                sharers &= mask;
            }
            mask &= !sharers;
            let host = self
                .resolve(location, size as u64, context)
                .map_err(|fault| (FaultKind::Memory(fault), first))?;
            let Some(host) = host.filter(|host| host.addr().is_multiple_of(size)) else {
                if host.is_some() || matches!(location, SegmentAddress::Global(_)) {
                    return Err((
                        FaultKind::IllegalInstruction("an atomic on a misaligned address".into()),
                        first,
                    ));
                }
                continue;
            };
            if self.strict
                && let SegmentAddress::Global(address) = location
            {
                let route = context.translator.routes[self.site.window];
                atomic::check_route(operation, route, address).map_err(|fault| (fault, first))?;
            }
            let change = |value| {
                atomic::combine_lanes(operation, size == 8, value, sharers, &operands, &mut old)
            };
            // SAFETY: `host` is valid and aligned. Only global memory is shared, as one thread at a
            // time runs a work-group.
            unsafe {
                atomic::update(
                    host,
                    size == 8,
                    matches!(location, SegmentAddress::Global(_)),
                    change,
                )
            };
        }
        for (slot, shift) in self.results.iter().zip([0, 32]) {
            let Some(slot) = *slot else { continue };
            let mut dwords = [0; N];
            for lane in 0..N {
                dwords[lane] = (old[lane] >> shift) as u32;
            }
            // SAFETY: the slot is a varying dword.
            unsafe { context.areas.write(slot, dwords) };
        }
        Ok(())
    }
}

#[inline(always)]
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The type of one part of an access: a byte, a short or a dword.
trait Part: Into<u32> {
    fn truncate(value: u32) -> Self;
}

macro_rules! parts {
    ($($ty:ty)*) => {$(
        impl Part for $ty {
            fn truncate(value: u32) -> Self {
                value as Self
            }
        }
    )*};
}

parts!(u8 u16 u32);
