//! Threads that take none of the application's signals.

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
