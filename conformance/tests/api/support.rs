//! What the test modules share.

use std::io::{Read, Seek, SeekFrom};
pub use std::ptr::{null, null_mut};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

pub use ochre_conformance::child::{Child, in_child, isolated};
pub use ochre_conformance::sys::*;
pub use ochre_conformance::*;

/// Calls the raw API, for what the safe layer does not allow or cover. Gives the status as a
/// `Result`.
///
/// The test must pass only valid pointers, or arguments that the specification requires to be
/// refused. Host memory must outlive the commands that use it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the test's pointers are valid, or are ones that the driver must refuse.
        check(unsafe { $function($($argument),*) })
    };
}

/// As `call`, for a function whose last argument, left out here, receives the status.
macro_rules! create {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the test's pointers are valid, or are ones that the driver must refuse.
        create(|status| unsafe { $function($($argument,)* status) })
    };
}

/// As `call`, for a `clEnqueue...` function with no wait list and no event. The queue and those
/// last three arguments are left out of the list.
macro_rules! enqueue {
    ($queue:expr, $function:ident($($argument:expr),* $(,)?)) => {
        call!($function($queue.raw(), $($argument,)* 0, null(), null_mut()))
    };
}

/// Asserts that a call failed with this error code.
#[track_caller]
pub fn refused<T>(result: Result<T>, code: cl_int) {
    assert_eq!(result.map(drop), Err(Error(code)));
}

pub const INCREMENT: &str = "kernel void increment(global uint *p) { p[get_global_id(0)] += 1; }";

/// Sets `*p = *p * 31 + digit`, so that the result tells the order in which launches ran.
pub const APPEND: &str = "kernel void append(global uint *p, uint digit) { *p = *p * 31 + digit; }";

/// What `APPEND` leaves in a word that was zero, after one launch for each digit.
pub fn appended(digits: impl IntoIterator<Item = u32>) -> u32 {
    digits.into_iter().fold(0, |sum, digit| sum.wrapping_mul(31).wrapping_add(digit))
}

pub fn random_bytes(count: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Compares long slices, and reports only the first difference.
#[track_caller]
pub fn same<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "lengths");
    if let Some(index) = (0..got.len()).find(|&index| got[index] != expected[index]) {
        panic!("at {index} of {}: got {:?}, expected {:?}", got.len(), got[index], expected[index]);
    }
}

/// Whatever has not happened after this long counts as hung, even on a busy machine.
pub const HANG_LIMIT: Duration = Duration::from_secs(60);

/// Waits for what a callback sends. Panics if nothing comes.
#[track_caller]
pub fn received<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(HANG_LIMIT).expect("the callback runs")
}

/// Waits for a condition without calling OpenCL. Panics if it never holds.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + HANG_LIMIT;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Makes SIGALRM end this child process if a call hangs. Calling it again restarts the clock. The
/// limit is longer than that of `eventually` and `received`, whose messages say more.
pub fn fail_if_this_hangs() {
    // SAFETY: the call takes no pointers.
    unsafe { libc::alarm(2 * HANG_LIMIT.as_secs() as u32) };
}

/// Lets a child process read its own standard output, which is a file.
pub struct Printed {
    start: u64,
}

impl Printed {
    const PATH: &str = "/proc/self/fd/1";

    pub fn from_now() -> Self {
        Self { start: std::fs::metadata(Self::PATH).unwrap().len() }
    }

    /// What has been printed since `from_now`.
    pub fn text(&self) -> String {
        let mut file = std::fs::File::open(Self::PATH).unwrap();
        file.seek(SeekFrom::Start(self.start)).unwrap();
        let mut text = String::new();
        file.read_to_string(&mut text).unwrap();
        text
    }
}

/// Gives something that must not happen the time to happen.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(30));
}

/// Builds a source that must not build, and returns the log.
#[track_caller]
pub fn failed_build(rig: &Rig, source: impl AsRef<[u8]>, options: &str) -> String {
    let program = rig.source(source);
    refused(program.build(options), CL_BUILD_PROGRAM_FAILURE);
    assert_eq!(
        program.build_info(rig.device, CL_PROGRAM_BUILD_STATUS).unwrap().value::<i32>(),
        CL_BUILD_ERROR
    );
    program.log(rig.device)
}

/// Runs one work-item of the program's kernel `k`, and returns the `int` that it writes.
#[track_caller]
pub fn answer(rig: &Rig, program: &Program) -> i32 {
    rig.output(&program.kernel("k").unwrap(), 1, 1)[0]
}

/// A size from `/proc/self/status`, in bytes.
pub fn memory_status(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<u64>().unwrap() << 10
}

/// The device's name as Clang's `-mcpu` takes it.
pub fn processor(rig: &Rig) -> String {
    rig.device.name().split([' ', ':']).next().unwrap().into()
}

/// Compiles a source with the system's Clang, without Ochre, and returns the output file.
pub fn stock_clang(processor: &str, source: &str, flags: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cl"), source).unwrap();
    let mut clang = std::process::Command::new("clang-22");
    clang.args([
        "--target=amdgcn-amd-amdhsa",
        &format!("-mcpu={processor}"),
        "-nogpulib",
        "-w",
        "k.cl",
        "-o",
        "out",
    ]);
    assert!(clang.args(flags.split(' ')).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("out")).unwrap()
}

/// Builds a C program, for what a Rust test cannot do in its own process.
pub fn compile_c(source: &str, libraries: &[&str]) -> tempfile::TempPath {
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let program = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut cc = std::process::Command::new("cc");
    assert!(
        cc.arg(file.path()).arg("-o").arg(&program).args(libraries).status().unwrap().success()
    );
    program
}
