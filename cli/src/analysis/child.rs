//! Runs a command, and follows its journal until it ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use ochre_analysis::journal;

use crate::Result;

const POLL: Duration = Duration::from_millis(10);

/// A signal that the command has yet to get, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// A command that is interrupted still gets its report.
fn outlive_signals() {
    extern "C" fn note(signal: libc::c_int) {
        PENDING.store(signal, Ordering::Relaxed);
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the handler only stores a number. A signal that was ignored stays so, for the
        // command to inherit.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Whether the terminal has sent this signal to the command as well.
fn came_from_terminal(signal: libc::c_int) -> bool {
    // SAFETY: both calls only ask.
    matches!(signal, libc::SIGINT | libc::SIGQUIT)
        && unsafe { libc::tcgetpgrp(2) == libc::getpgrp() }
}

struct Journal {
    file: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    consumed: i64,
}

impl Journal {
    fn drain(&mut self, receive: &mut impl FnMut(&[u8])) -> io::Result<()> {
        let before = self.consumed;
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            receive(&self.line);
            self.consumed += self.line.len() as i64;
            self.line.clear();
        }
        if self.consumed > before {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: the descriptor is open. This gives back the disk space of what has been read,
            // where the file system can.
            unsafe { libc::fallocate(self.file.get_ref().as_raw_fd(), mode, 0, self.consumed) };
        }
        Ok(())
    }
}

/// Gives the status that a shell would, or why the command could not start.
pub fn run(
    command: &mut Command,
    folder: &Path,
    mut receive: impl FnMut(&[u8]),
) -> Result<io::Result<u8>> {
    let file = File::create_new(folder.join(journal::FILE_NAME))?;
    let mut journal = Journal { file: BufReader::new(file), line: Vec::new(), consumed: 0 };
    outlive_signals();
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        let ended = child.try_wait()?;
        journal.drain(&mut receive)?;
        if let Some(status) = ended {
            return Ok(Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8));
        }
        let signal = PENDING.swap(0, Ordering::Relaxed);
        if signal != 0 && !came_from_terminal(signal) {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
        std::thread::sleep(POLL);
    }
}
