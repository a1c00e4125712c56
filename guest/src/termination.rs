//! Lets a process be terminated when only our threads are left in it.
//!
//! Our threads block all signals. If the application's last thread leaves by `pthread_exit`, they
//! keep the process alive, and no thread would ever take a SIGTERM. Unblocking it beforehand would
//! steal it from an application that waits for it with `sigwait`. So one thread sleeps until such
//! a signal is pending, and takes it only if the application has no thread that could.

use std::path::Path;
use std::time::Duration;
use std::{fs, io, mem, ptr};

use crate::thread::{self, NAME_PREFIX};

const SIGNALS: [libc::c_int; 5] =
    [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT, libc::SIGALRM];
/// How often to look again while the application leaves a signal pending.
const RETRY: Duration = Duration::from_millis(250);
const STACK_SIZE: usize = 256 << 10;

/// Call it once, from a library that starts no thread with the application's own signal mask.
pub fn watch() -> io::Result<()> {
    // SAFETY: the signal set is plain data, and `signalfd` only reads it.
    let (signals, descriptor) = unsafe {
        let mut signals = mem::zeroed();
        libc::sigemptyset(&mut signals);
        for signal in SIGNALS {
            libc::sigaddset(&mut signals, signal);
        }
        (signals, libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))
    };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    thread::spawn("signals", STACK_SIZE, move || {
        while wait_until_pending(descriptor) {
            if only_our_threads_are_left() {
                // SAFETY: this only changes the calling thread's mask.
                unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut()) };
            }
            std::thread::sleep(RETRY);
        }
    })
}

/// Polling a `signalfd` leaves the signal pending. Returns false if the application closed it.
fn wait_until_pending(descriptor: libc::c_int) -> bool {
    let mut request = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: the list has the one entry that is promised.
    unsafe { libc::poll(&mut request, 1, -1) };
    request.revents & !libc::POLLIN == 0
}

fn only_our_threads_are_left() -> bool {
    // A main thread that has exited stays as a zombie.
    let status = |task: &Path| fs::read_to_string(task.join("status")).unwrap_or_default();
    let has_exited = |task: &Path| status(task).contains("\nState:\tZ");
    let is_ours = |task: &Path| status(task).starts_with(&format!("Name:\t{NAME_PREFIX}"));
    has_exited(Path::new("/proc/self"))
        && fs::read_dir("/proc/self/task").is_ok_and(|tasks| {
            tasks.flatten().map(|task| task.path()).all(|task| has_exited(&task) || is_ours(&task))
        })
}
