//! Writing files without ending the process.

use std::fs::File;
use std::io::Write;

/// Writes to a file, unless that would pass `ulimit -f`, for which the kernel would end the
/// process.
pub fn append(mut file: &File, bytes: &[u8]) -> std::io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if limit.rlim_cur != libc::RLIM_INFINITY
        && file.metadata()?.len() + bytes.len() as u64 > limit.rlim_cur
    {
        return Err(std::io::ErrorKind::FileTooLarge.into());
    }
    file.write_all(bytes)
}
