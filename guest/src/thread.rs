//! Threads that take none of the application's signals, and what the application's own can bear.

use std::ops::Range;
use std::{io, mem, ptr};

use crate::float_mode::DefaultMode;

/// Every thread's name starts with this.
pub(crate) const NAME_PREFIX: &str = "ochre-";

/// A thread raises these itself. If they were blocked, the kernel would bypass the application's
/// crash handler.
const FAULTS: [libc::c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];

/// Starts a thread that is never joined. It runs in the default floating-point mode.
pub fn spawn(
    name: &str,
    stack_size: usize,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let builder =
        std::thread::Builder::new().name(format!("{NAME_PREFIX}{name}")).stack_size(stack_size);
    // A new thread inherits its creator's mode and signal mask.
    let _mode = DefaultMode::enter();
    // SAFETY: the signal sets are plain data, and this thread gets its own mask back.
    unsafe {
        let (mut blocked, mut own) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in FAULTS {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut own);
        let started = builder.spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, ptr::null_mut());
        started.map(drop)
    }
}

/// The bytes of stack that this thread has left. It is 0 on a stack that is not the thread's own,
/// such as a coroutine's.
#[inline]
pub fn stack_left() -> usize {
    thread_local!(static STACK: Range<usize> = stack_addresses());
    let marker = 0u8;
    let here = ptr::from_ref(&marker).addr();
    STACK.with(|stack| if stack.contains(&here) { here - stack.start } else { 0 })
}

fn stack_addresses() -> Range<usize> {
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are used only if they were filled, and are then destroyed once.
    unsafe {
        let mut attributes = mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start.addr()..start.addr() + size
}
