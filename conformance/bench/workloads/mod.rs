//! Timed jobs that check their own results. The benchmark and the self-test run each in a process
//! of its own.

pub mod host;
pub mod kernels;
pub mod transfers;

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use crate::sys::CL_DEVICE_TYPE_ALL;
use crate::{Platform, Rig};

pub struct Benchmark {
    pub name: &'static str,
    /// Panics if a result is wrong.
    pub measure: fn(&Session) -> Duration,
}

impl Benchmark {
    pub const fn new(name: &'static str, measure: fn(&Session) -> Duration) -> Self {
        Self { name, measure }
    }
}

/// Is given a kernel's source, and a function that launches the kernel and waits for it.
pub type KernelExaminer = fn(&Rig, &str, &dyn Fn() -> crate::Result<()>);

/// The device and the clock that one process measures with.
pub struct Session {
    device: usize,
    rig: OnceCell<Rig>,
    clock: libc::clockid_t,
    /// How long to warm up for, and then how long to take samples for.
    sampling_time: Duration,
    /// If set, a kernel is handed to this function and is not timed.
    pub examine_kernel: Option<KernelExaminer>,
}

impl Session {
    /// `device` is an index into the devices of the first platform.
    pub fn new(device: usize, quick: bool, cpu_time: bool) -> Self {
        let clock = if cpu_time { libc::CLOCK_PROCESS_CPUTIME_ID } else { libc::CLOCK_MONOTONIC };
        let sampling_time = Duration::from_millis(if quick { 100 } else { 300 });
        Self { device, rig: OnceCell::new(), clock, sampling_time, examine_kernel: None }
    }

    /// The first call loads the driver, so a benchmark can time that.
    pub fn rig(&self) -> &Rig {
        self.rig.get_or_init(|| {
            let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).expect("listing devices");
            Rig::on(&[devices[self.device]])
        })
    }

    /// The time of a single run of `work`.
    pub fn once(&self, work: impl FnOnce()) -> Duration {
        let start = read_clock(self.clock);
        work();
        read_clock(self.clock) - start
    }

    /// The median time of `work`, once it is warm.
    pub fn typical(&self, mut work: impl FnMut() -> crate::Result<()>) -> Duration {
        self.median(|| Ok(self.once(|| work().expect("the work succeeds"))))
    }

    /// As `typical`, for work that times a part of itself.
    pub fn median(&self, mut timed: impl FnMut() -> crate::Result<Duration>) -> Duration {
        let mut sample = || {
            let (start, mut times) = (Instant::now(), Vec::new());
            while times.len() < 3 || start.elapsed() < self.sampling_time {
                times.push(timed().expect("the work succeeds"));
            }
            times
        };
        // The first set of samples only warms up.
        sample();
        let mut times = sample();
        times.sort_unstable();
        times[times.len() / 2]
    }
}

pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
