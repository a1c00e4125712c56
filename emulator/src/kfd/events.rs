//! The kernel driver's events. A GPU's interrupt sets one, which wakes the threads that wait for
//! it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ochre_shader::{AccessKind, MemoryFault};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::KfdResult;
use super::ioctl::{CreateEvent, EventData, HardwareException, WaitEvents};
use crate::device::{Gpu, PAGE};

const SIGNAL: u32 = 0;
const HARDWARE_EXCEPTION: u32 = 3;
const MEMORY: u32 = 8;
const MAX_SIGNAL_EVENTS: u32 = 4096;
const FIRST_OTHER_EVENT: u32 = 1 << 30;
const WAIT_COMPLETE: u32 = 0;
const WAIT_TIMEOUT: u32 = 1;

#[derive(Default)]
pub struct Events(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: HashMap<u32, Event>,
    fault: Option<(&'static Gpu, MemoryFault)>,
    /// The GPU that was reset last.
    reset: Option<&'static Gpu>,
}

#[derive(Default)]
struct Event {
    kind: u32,
    resets_itself: bool,
    is_set: bool,
    /// Waiters test this count, because `is_set` may be false again by the time that they wake.
    times_set: u64,
    waiters: Vec<Arc<Condvar>>,
}

impl Event {
    /// An event that resets itself stays set only if nobody was waiting.
    fn set(&mut self) {
        self.is_set = !self.resets_itself || self.waiters.is_empty();
        self.times_set += 1;
        for waiter in &self.waiters {
            waiter.notify_one();
        }
    }
}

impl Events {
    pub fn create(&self, request: &mut CreateEvent) -> KfdResult {
        let events = &mut self.0.lock().by_id;
        let is_signal = request.event_type == SIGNAL;
        let mut ids = if is_signal { 1..MAX_SIGNAL_EVENTS } else { FIRST_OTHER_EVENT..u32::MAX };
        let id = ids.find(|id| !events.contains_key(id)).ok_or(libc::ENOSPC)?;
        events.insert(
            id,
            Event {
                kind: request.event_type,
                resets_itself: request.auto_reset != 0,
                ..Event::default()
            },
        );
        (request.event_id, request.trigger_data) = (id, id);
        // ROCr supplies its own page of mailboxes, and needs only an offset that is not zero.
        (request.page_offset, request.slot) = if is_signal { (PAGE, id) } else { (0, 0) };
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> KfdResult {
        let mut table = self.0.lock();
        table.by_id.remove(&id).ok_or(libc::EINVAL)?.set();
        Ok(())
    }

    pub fn set(&self, id: u32) -> KfdResult {
        let mut table = self.0.lock();
        let event = table.by_id.get_mut(&id).filter(|event| event.kind == SIGNAL);
        event.ok_or(libc::EINVAL)?.set();
        Ok(())
    }

    /// AMD's device library sends only this much of an id, and the real driver then searches the
    /// mailboxes. Setting every event that it may mean does no harm, as waiters test their signals.
    pub fn set_by_low_byte(&self, low_byte: u8) {
        for id in (low_byte.into()..MAX_SIGNAL_EVENTS).step_by(256) {
            let _ = self.set(id);
        }
    }

    pub fn reset(&self, id: u32) -> KfdResult {
        self.0.lock().by_id.get_mut(&id).ok_or(libc::EINVAL)?.is_set = false;
        Ok(())
    }

    pub fn memory_fault(&self, gpu: &'static Gpu, fault: MemoryFault) {
        let mut table = self.0.lock();
        table.fault.get_or_insert((gpu, fault));
        table.set_all(MEMORY);
    }

    pub fn was_reset(&self, gpu: &'static Gpu) {
        let mut table = self.0.lock();
        table.reset = Some(gpu);
        table.set_all(HARDWARE_EXCEPTION);
    }

    pub fn wait(&self, awaited: &mut [EventData], request: &mut WaitEvents) -> KfdResult {
        let timeout = (request.timeout_ms != u32::MAX)
            .then(|| Duration::from_millis(request.timeout_ms.into()));
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let (waiter, mut table) = (Arc::new(Condvar::new()), self.0.lock());
        if !awaited.iter().all(|data| table.by_id.contains_key(&data.event_id)) {
            return Err(libc::EINVAL);
        }
        // Each goal is an event's id, and the value of its `times_set` that ends the wait for it.
        let goals: Vec<_> =
            awaited.iter().filter_map(|data| table.join(data.event_id, &waiter)).collect();
        let has_happened = |table: &Table, &(id, goal)| {
            table.by_id.get(&id).is_none_or(|event| event.times_set >= goal)
        };
        let is_over = |table: &Table| match request.wait_for_all {
            0 => goals.iter().any(|goal| has_happened(table, goal)),
            _ => goals.iter().all(|goal| has_happened(table, goal)),
        };
        match deadline {
            Some(deadline) => {
                _ = waiter.wait_while_until(&mut table, |table| !is_over(table), deadline)
            }
            None => waiter.wait_while(&mut table, |table| !is_over(table)),
        }
        request.result = if is_over(&table) { WAIT_COMPLETE } else { WAIT_TIMEOUT };

        for (data, goal) in awaited.iter_mut().zip(&goals) {
            let has_happened = has_happened(&table, goal);
            let Some(event) = table.by_id.get_mut(&data.event_id) else { continue };
            event.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
            match (event.kind, table.fault, table.reset) {
                (MEMORY, Some((gpu, fault)), _) if has_happened => {
                    MutexGuard::unlocked(&mut table, || gpu.wait_until_stopped());
                    *data = describe_fault(gpu, fault, *data);
                }
                (HARDWARE_EXCEPTION, _, Some(gpu)) if has_happened => describe_reset(gpu, data),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Table {
    fn set_all(&mut self, kind: u32) {
        for event in self.by_id.values_mut().filter(|event| event.kind == kind) {
            event.set();
        }
    }

    /// Adds a waiter to an event, and returns the waiter's goal.
    fn join(&mut self, id: u32, waiter: &Arc<Condvar>) -> Option<(u32, u64)> {
        let event = self.by_id.get_mut(&id)?;
        let goal = event.times_set + u64::from(!event.is_set);
        event.is_set &= !event.resets_itself;
        event.waiters.push(waiter.clone());
        Some((id, goal))
    }
}

fn describe_fault(gpu: &Gpu, fault: MemoryFault, data: EventData) -> EventData {
    EventData {
        not_present: (!fault.read_only).into(),
        read_only: fault.read_only.into(),
        no_execute: (fault.access == AccessKind::Execute).into(),
        address: fault.address / PAGE * PAGE,
        gpu_id: gpu.board.gpu_id(),
        ..data
    }
}

/// The zeros mean that a hang caused a reset of the whole GPU.
fn describe_reset(gpu: &Gpu, data: &mut EventData) {
    let gpu_id = gpu.board.gpu_id();
    let exception = HardwareException { reset_type: 0, reset_cause: 0, memory_lost: 1, gpu_id };
    let bytes = bytemuck::bytes_of(&exception);
    bytemuck::bytes_of_mut(data)[..bytes.len()].copy_from_slice(bytes);
}
