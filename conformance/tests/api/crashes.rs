//! A crash in the compiler, or a build that must be abandoned, fails that build and nothing else.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const NO_CACHE: (&str, &str) = ("OCHRE_CACHE_DIR", "off");

/// Crashes the compiler. With the guard against it turned off, Clang follows a null pointer on this
/// source.
fn crash(rig: &Rig) {
    let source =
        "kernel void k(global int *p) { int (^one)(void) = ^{ return 1; }; *p = (one)(); }";
    let log = failed_build(rig, source, "-cl-std=CL2.0 -fno-guard=block-parentheses");
    assert!(log.contains("the compiler crashed on this program"), "{log}");
}

fn builds_and_runs(rig: &Rig, value: i32) {
    let program = rig.program(
        format!("kernel void k(global int *p) {{ *p = {value} + (int)sin((float)*p); }}"),
        "",
    );
    assert_eq!(answer(rig, &program), value);
}

fn open_files() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn crashed_and_abandoned_builds_leave_nothing_behind() {
    let output = isolated(&[NO_CACHE], || {
        let rig = Rig::default();
        // Each round has one crash and one abandoned build. Builds that succeed take longer, so
        // only some rounds have one.
        let rounds = |count| {
            for round in 0..count {
                crash(&rig);
                let log = failed_build(&rig, "constant int a[] = {[1000000000] = 1};", "");
                assert!(log.contains("more memory"), "{log}");
                if round % 5 == 0 {
                    builds_and_runs(&rig, round);
                }
            }
            crash(&rig);
            (memory_status("VmRSS"), open_files())
        };
        let (early_memory, early_files) = rounds(10);
        let (memory, files) = rounds(100);
        assert!(memory < early_memory + (2 << 20), "{early_memory} bytes grew to {memory}");
        assert_eq!(files, early_files);
    });
    assert_eq!(output.stdout, "");
}

#[test]
fn a_crash_spares_the_builds_beside_it() {
    isolated(&[NO_CACHE], || {
        let rig = Rig::default();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..10 {
                    crash(&rig);
                }
            });
            for thread in 0..3 {
                scope.spawn(move || {
                    for round in 0..10 {
                        builds_and_runs(&Rig::default(), thread * 10 + round);
                    }
                });
            }
        });
    });
}

#[test]
fn a_build_stops_at_its_limit_of_processor_time() {
    isolated(&[NO_CACHE, ("OCHRE_BUILD_SECONDS", "1")], || {
        let rig = Rig::default();
        let kernel = |number| {
            format!("kernel void k{number}(global double16 *p) {{ *p = tgamma(*p * {number}); }}\n")
        };
        let log = failed_build(&rig, (0..5000).map(kernel).collect::<String>(), "");
        assert!(log.contains("more than 1 s of processor time; OCHRE_BUILD_SECONDS"), "{log}");
        builds_and_runs(&rig, 3);
    });
}

static FAULTS: AtomicUsize = AtomicUsize::new(0);

/// Makes the page that faulted writable, as a garbage collector's handler does.
extern "C" fn unprotect_page(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    FAULTS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the kernel gives a handler valid information, and the test faults only at the start
    // of its own page.
    unsafe { libc::mprotect((*info).si_addr(), 4096, libc::PROT_WRITE) };
}

#[test]
fn the_applications_handler_gets_its_own_faults_during_builds() {
    isolated(&[NO_CACHE], || {
        // SAFETY: an action of zeros is valid, and the handler has the signature that its flag
        // promises.
        let page = unsafe {
            let action = libc::sigaction {
                sa_sigaction: unprotect_page as *const () as usize,
                sa_flags: libc::SA_SIGINFO,
                ..std::mem::zeroed()
            };
            libc::sigaction(libc::SIGSEGV, &action, null_mut());
            libc::mmap(
                null_mut(),
                4096,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            )
        };
        let mut caused = 0;
        std::thread::scope(|scope| {
            let builder = scope.spawn(|| {
                let rig = Rig::default();
                for round in 0..5 {
                    crash(&rig);
                    builds_and_runs(&rig, round);
                }
            });
            while !builder.is_finished() {
                // SAFETY: the page is the test's own, and the handler makes the store succeed.
                unsafe {
                    libc::mprotect(page, 4096, libc::PROT_NONE);
                    page.cast::<u8>().write_volatile(1);
                }
                caused += 1;
            }
        });
        assert!(caused > 0);
        assert_eq!(FAULTS.load(Ordering::Relaxed), caused);
    });
}

/// For a longer run, `DAMAGED_FILES` sets the number of files of each kind.
#[test]
fn damaged_bitcode_and_objects_never_end_the_process() {
    let output = isolated(&[NO_CACHE], || {
        let rig = Rig::default();
        let rng = &mut fastrand::Rng::with_seed(1);
        let count = std::env::var("DAMAGED_FILES").map_or(150, |count| count.parse().unwrap());
        let source = "constant int table[] = {3, 5, 8};
            constant int *constant tables[] = {table, table + 1};
            kernel void k(global int *p) {
                for (int i = 0; i < p[1]; i++) p[i] += tables[i & 1][p[i] % 2];
            }";
        for flags in ["-O2 -c -emit-llvm", "-O2 -c", "-O2"] {
            let whole = stock_clang(&processor(&rig), source, flags);
            let mut refused = 0;
            for _ in 0..count {
                let mut damaged = whole.clone();
                for _ in 0..rng.u8(1..4) {
                    damaged[rng.usize(..whole.len())] ^= 1 << rng.u8(..8);
                }
                match Program::from_binary(&rig.context, rig.device, &damaged) {
                    Ok(program) if program.build("").is_ok() => {}
                    Ok(program) => {
                        assert_ne!(program.log(rig.device), "");
                        refused += 1;
                    }
                    Err(_) => refused += 1,
                }
            }
            assert!(refused > 0, "{flags}");
            builds_and_runs(&rig, 7);
        }
    });
    assert_eq!(output.stdout, "");
}

fn set_limit(resource: u32, value: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        libc::getrlimit(resource, &mut limit);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, ..limit }), 0);
    }
}

#[test]
fn a_limit_on_file_size_costs_only_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    isolated(&[("OCHRE_CACHE_DIR", cache.path().to_str().unwrap())], || {
        let rig = Rig::default();
        set_limit(libc::RLIMIT_FSIZE, 1000);
        builds_and_runs(&rig, 5);
    });
}

#[test]
fn builds_work_once_descriptors_are_free_again() {
    isolated(&[NO_CACHE], || {
        let rig = Rig::default();
        set_limit(libc::RLIMIT_NOFILE, 0);
        assert!(rig.source(INCREMENT).build("").is_err());
        set_limit(libc::RLIMIT_NOFILE, 256);
        builds_and_runs(&rig, 5);
    });
}
