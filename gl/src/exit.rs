//! Keeps our threads out of the GL libraries while the process exits. Those libraries then free
//! their state, and a context that was released just before may still be winding down.

use std::sync::Once;
use std::time::Duration;

use parking_lot::RwLock;

/// The exit waits only this long for a call to end. Xlib exits from within a call when its server
/// goes away, and a forked child has none of the threads that held the lock.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static HAS_BEGUN: RwLock<bool> = RwLock::new(false);

extern "C" fn begin() {
    if let Some(mut has_begun) = HAS_BEGUN.try_write_for(LONGEST_WAIT) {
        *has_begun = true;
    }
}

/// Call this once a context exists. Exit handlers run in reverse, so ours then precedes the
/// driver's.
pub fn watch() {
    static WATCHED: Once = Once::new();
    // SAFETY: this library is never unloaded, so the handler stays valid.
    WATCHED.call_once(|| _ = unsafe { libc::atexit(begin) });
}

/// Does the work, and holds up an exit meanwhile. Returns false if it is too late for that.
pub fn unless_begun(work: impl FnOnce()) -> bool {
    let has_begun = HAS_BEGUN.read();
    if !*has_begun {
        work();
    }
    !*has_begun
}
