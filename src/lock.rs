//! Locks with a declared order.
//!
//! Every lock in the driver has a [`Rank`]. A thread may wait only for a lock that ranks after all
//! those it holds, so no two threads can wait for each other. With `OCHRE_CHECK_LOCKS` set, as it
//! is for the tests, a thread that breaks the rule ends the process.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use crate::settings;

/// The order in which locks are taken. Each entry says what its holder goes on to do.
#[derive(Clone, Copy, Debug)]
pub enum Rank {
    /// A command buffer's commands. Finalising allocates, which may retire other commands.
    CommandBuffer,
    /// The right to refresh a host view. Its holder waits for a ring, and so retires commands.
    HostView,
    /// A kernel's arguments. A launch looks up pointers, and may drop the last hold on a buffer.
    KernelArguments,
    /// Which copies of a backing are current. Its holder runs DMA, and may find the device lost.
    Currency,
    /// The right to retire a ring's commands. Its holder ends events and drops commands.
    Retirement,
    /// A device's list of rings.
    RingPool,
    /// A ring's packets and batches. Its holder tells events their place on the ring.
    Ring,
    /// What DMA copies in flight hold. Its holder unlocks host memory.
    CopiesInFlight,
    /// A queue's latest events. Its holder may drop the last hold on one.
    Queue,
    Event,
    /// Any lock whose holder takes no other.
    Leaf,
}

thread_local! {
    /// A bit for the rank of each lock that this thread holds. It is kept only while checking.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// Checks that this thread holds no lock, as it must not while an application's callback runs.
pub fn check_none_held() {
    if settings::get().checks_locks && HELD.get() != 0 {
        fail("a callback was called");
    }
}

/// A panic would be caught, and might go unnoticed on one of our own threads.
#[cold]
fn fail(what: &str) -> ! {
    let (held, stack) = (HELD.get(), std::backtrace::Backtrace::force_capture());
    eprintln!("ochre: {what} while locks of the ranks {held:#b} were held\n{stack}");
    std::process::abort()
}

pub struct Mutex<T> {
    rank: Rank,
    inner: parking_lot::Mutex<T>,
}

pub struct Guard<'a, T> {
    inner: parking_lot::MutexGuard<'a, T>,
    /// Its bit in [`HELD`], or 0 when nothing is checked.
    bit: u32,
}

impl<T> Mutex<T> {
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { rank, inner: parking_lot::Mutex::new(value) }
    }

    pub const fn leaf(value: T) -> Self {
        Self::new(Rank::Leaf, value)
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        if settings::get().checks_locks && HELD.get() >> self.rank as u32 != 0 {
            fail(&format!("a lock of rank {:?} was taken", self.rank));
        }
        self.guard(self.inner.lock())
    }

    /// This never waits, so it is allowed in any order.
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        Some(self.guard(self.inner.try_lock()?))
    }

    #[inline]
    fn guard<'a>(&self, inner: parking_lot::MutexGuard<'a, T>) -> Guard<'a, T> {
        let bit = u32::from(settings::get().checks_locks) << self.rank as u32;
        if bit != 0 {
            HELD.set(HELD.get() | bit);
        }
        Guard { inner, bit }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut()
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.bit != 0 {
            HELD.set(HELD.get() & !self.bit);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

pub(crate) struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    pub fn wait_while<T>(&self, guard: &mut Guard<'_, T>, condition: impl FnMut(&mut T) -> bool) {
        self.0.wait_while(&mut guard.inner, condition);
    }

    /// Gives up after `limit`.
    pub fn wait_while_for<T>(
        &self,
        guard: &mut Guard<'_, T>,
        limit: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) {
        self.0.wait_while_for(&mut guard.inner, condition, limit);
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Takes two locks in the order that `LOCK_TEST` names. The test below runs it in a child.
    #[test]
    fn two_locks_can_be_held_in_their_order() {
        let (ring, event) = (Mutex::new(Rank::Ring, 1), Mutex::new(Rank::Event, 2));
        let is_reversed = std::env::var_os("LOCK_TEST").is_some_and(|order| order == "reversed");
        let (first, second) = if is_reversed { (&event, &ring) } else { (&ring, &event) };
        assert_eq!(*first.lock() + *second.lock(), 3);
        check_none_held();
    }

    #[test]
    fn the_check_catches_the_wrong_order() {
        let run = |order| {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.args(["--nocapture", "two_locks_can_be_held"]);
            child.env("OCHRE_CHECK_LOCKS", "1").env("LOCK_TEST", order).output().unwrap()
        };
        assert!(run("declared").status.success());
        let complaint = String::from_utf8(run("reversed").stderr).unwrap();
        assert!(complaint.contains("a lock of rank Ring was taken"), "{complaint}");
    }
}
