//! Ochre as a guest in a process: fork, exit, idleness, and other drivers.

use std::ffi::CString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use wait_timeout::ChildExt;

use crate::support::*;

/// Spins until `*p` changes, which it never does.
const ENDLESS: &str = "kernel void endless(global volatile uint *p) { while (*p == 0) {} }";

fn cpu_time() -> Duration {
    workloads::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Runs `body` in a forked copy of the process. It must return true, and the copy must then get
/// through its exit handlers.
fn in_forked_process(body: impl FnOnce() -> bool) {
    let mut status = -1;
    // SAFETY: the child runs only `body` and `exit`, which is the situation under test.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::exit((!body()).into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the forked child's wait status");
}

#[test]
fn forked_child_exits_and_the_parents_work_goes_on() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let buffer = rig.zeros::<u32>(1 << 16);
        for round in 1..=4 {
            for _ in 0..10 {
                rig.launch(&kernel, &[&buffer], 1 << 16);
            }
            rig.queue.flush().unwrap();
            in_forked_process(|| true);
            same(&rig.download::<u32>(&buffer), &vec![round * 10; 1 << 16]);
        }
    });
}

#[test]
fn forked_child_gets_an_error_from_its_parents_queue() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let buffer = rig.zeros::<u32>(1);
        rig.launch(&kernel, &[&buffer], 1);
        in_forked_process(|| {
            rig.queue.after(&[]).launch(&kernel, 1).and_then(|launch| launch.wait()).is_err()
        });
        assert_eq!(rig.download::<u32>(&buffer), [1]);
    });
}

#[test]
fn child_forked_after_listing_devices_may_use_them_unless_they_are_real() {
    isolated(&[], || {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        in_forked_process(|| {
            if child::under_rocr() {
                return Context::new(&devices).is_err_and(|error| error.0 == CL_OUT_OF_RESOURCES);
            }
            let rig = Rig::on(&devices[..1]);
            rig.output::<u32, 1>(&rig.kernel(INCREMENT), 1, 1) == [1]
        });
    });
}

#[test]
fn process_exits_with_work_in_flight() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(ENDLESS);
        let buffer = rig.zeros::<u32>(1);
        let gate = rig.gate();
        for _ in 0..3 {
            rig.launch(&kernel, &[&buffer], 4096);
        }
        rig.queue.after(&[&gate]).marker().unwrap().on(CL_COMPLETE, drop).unwrap();
        rig.queue.flush().unwrap();
        std::thread::spawn(|| {
            for round in 0..1000 {
                drop(Rig::default().kernel(format!("{INCREMENT} // {round}")));
            }
        });
        pause();
        std::process::exit(0);
    });
    assert_eq!([output.stdout, output.stderr], ["", ""]);
}

#[test]
fn exit_handler_registered_before_the_driver_loads_may_use_it() {
    static KEPT: Mutex<Option<(Rig, Program)>> = Mutex::new(None);
    const SOURCE: &str = "kernel void k(global int *p) { *p = VALUE; }";
    extern "C" fn at_exit() {
        let (rig, program) = KEPT.lock().unwrap().take().unwrap();
        // AMD's runtime has run its own exit handlers by now, and loads no more code.
        if !child::under_rocr() {
            assert_eq!(answer(&rig, &rig.program(SOURCE, "-DVALUE=2")), 2);
        }
        print!("{}", answer(&rig, &program));
    }
    let output = isolated(&[("OCHRE_CACHE_DIR", "off")], || {
        // SAFETY: the handler takes and returns nothing.
        assert_eq!(unsafe { libc::atexit(at_exit) }, 0);
        let rig = Rig::default();
        let program = rig.program(SOURCE, "-DVALUE=1");
        assert_eq!(answer(&rig, &program), 1);
        *KEPT.lock().unwrap() = Some((rig, program));
    });
    assert_eq!(output.stdout, "1");
}

/// Runs `body` in the constructor of a library, and so with the dynamic loader's lock held.
fn in_a_constructor(body: extern "C" fn()) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("plugin.c");
    let library = folder.path().join("plugin.so");
    let call = format!(
        "__attribute__((constructor)) static void start(void) {{ ((void (*)(void)){body:p})(); }}"
    );
    std::fs::write(&source, call).unwrap();
    assert!(
        Command::new("cc")
            .arg("-shared")
            .arg(source)
            .arg("-o")
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    let path = CString::new(library.into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the library only calls `body`.
    assert!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }.is_null());
}

#[test]
fn library_constructor_may_build_transfer_and_launch() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn work() {
        // The kernel runs long enough for the emulator to compile it.
        let source = "kernel void k(global uint *p) { uint x = p[get_global_id(0)];
                      for (int i = 0; i < 999; i++) x = x * 3 + (x >> 7);
                      p[get_global_id(0)] = x; }";
        let seed = RUNS.fetch_add(1, Ordering::Relaxed) + 1;
        let expected = (0..999).fold(seed, |x, _| x.wrapping_mul(3).wrapping_add(x >> 7));
        let rig = Rig::default();
        let kernel =
            rig.kernel_with(source, &format!("-DUNCACHED={}", std::process::id() * 4 + seed));
        let buffer = rig.upload(&vec![seed; 1 << 16]);
        let gate = rig.gate();
        kernel.set(0, &buffer).unwrap();
        rig.queue.after(&[&gate]).launch(&kernel, 1 << 16).unwrap();
        gate.complete();
        same(&rig.download::<u32>(&buffer), &vec![expected; 1 << 16]);
    }
    isolated(&[], || {
        // The first constructor loads the driver. By the second, its libraries and threads exist.
        in_a_constructor(work);
        work();
        in_a_constructor(work);
        assert_eq!(RUNS.load(Ordering::Relaxed), 3);
    });
}

#[test]
fn waiting_keeps_no_core_busy() {
    isolated(&[], || {
        let rig = Rig::default();
        let (buffer, gate) = (rig.zeros::<u8>(64), rig.gate());
        let fill = |after: &[&Event]| {
            rig.new_queue(CL_QUEUE_PROFILING_ENABLE).after(after).fill(&buffer, &[1u8], 0, 64)
        };
        fill(&[]).unwrap().wait().unwrap();
        let last = fill(&[&fill(&[&gate]).unwrap()]).unwrap();
        let before = cpu_time();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(1));
            gate.complete();
        });
        last.wait().unwrap();
        let used = cpu_time() - before;
        assert!(used < Duration::from_millis(150), "{used:?} of CPU time in a wait of one second");
    });
}

#[test]
fn listing_devices_loads_no_compiler_and_starts_no_thread() {
    isolated(&[], || {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (before, resident) = (threads(), memory_status("VmRSS"));
        assert!(!Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap().is_empty());
        // Where the kernel shows a GPU, listing starts AMD's runtime, which has threads.
        if !child::under_rocr() {
            assert_eq!(threads(), before);
            assert!(memory_status("VmRSS") < resident + 10_000_000);
        }
        let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
        for library in ["libochre_compiler", "libLLVM"] {
            assert!(!loaded.contains(library), "{library}");
        }
    });
}

/// Lets the address space of this process grow by only this much from now on.
fn limit_memory_growth(bytes: u64) {
    let limit =
        libc::rlimit { rlim_cur: memory_status("VmSize") + bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call gets a pointer to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn small_objects_run_out_of_host_memory_with_an_error() {
    isolated(&[("MALLOC_ARENA_MAX", "1")], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let counter = rig.zeros::<u32>(1);
        let gate = rig.gate();
        rig.launch(&kernel, &[&counter], 1);
        assert_eq!(rig.download::<u32>(&counter), [1]);
        let mut launches = Vec::with_capacity(1 << 20);
        limit_memory_growth(1 << 20);
        let error = loop {
            match rig.queue.after(&[&gate]).launch(&kernel, 1) {
                Ok(event) => launches.push(event),
                Err(error) => break error,
            }
        };
        assert_eq!(error.0, CL_OUT_OF_HOST_MEMORY);
        gate.complete();
        rig.queue.finish().unwrap();
        let count = launches.len() as u32;
        drop(launches);
        assert_eq!(rig.download::<u32>(&counter), [1 + count]);
    });
}

#[test]
fn context_stays_usable_after_running_out_of_host_memory() {
    isolated(&[], || {
        let rig = Rig::default();
        let (kernel, size) = (rig.kernel(INCREMENT), 256 << 20);
        assert_eq!(rig.output::<u32, 1>(&kernel, 1, 1), [1]);
        limit_memory_growth(200 << 20);
        for flags in [0, CL_MEM_ALLOC_HOST_PTR] {
            let buffer = Buffer::new(&rig.context, flags, size);
            let mapped =
                buffer.and_then(|buffer| rig.queue.after(&[]).map(&buffer, CL_MAP_WRITE, 0, size));
            let code = mapped.map(drop).unwrap_err().0;
            assert!(
                [CL_OUT_OF_HOST_MEMORY, CL_MEM_OBJECT_ALLOCATION_FAILURE].contains(&code),
                "{code}"
            );
        }
        assert_eq!(rig.output::<u32, 1>(&kernel, 2, 2), [1, 1]);
    });
}

#[test]
fn driver_leaves_no_signal_handler() {
    isolated(&[("OCHRE_CACHE_DIR", "off")], || {
        // The C library takes two of the real-time signals for itself when the first thread starts.
        let caught = || {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
            u64::from_str_radix(mask, 16).unwrap() & 0x7fff_ffff
        };
        let (before, rig) = (caught(), Rig::default());
        assert_eq!(rig.output::<u32, 1>(&rig.kernel(INCREMENT), 1 << 20, 1 << 20)[0], 1);
        assert_eq!(caught(), before);
    });
}

#[test]
fn ochre_and_pocl_work_in_one_process_in_either_order() {
    in_child(|| {
        let mut platforms = Platform::all().unwrap();
        platforms.sort_by_key(|platform| platform.name() != std::env::var("FIRST").unwrap());
        assert_eq!(platforms.len(), 2, "Ochre and PoCL");
        for value in [1, 2] {
            for platform in &platforms {
                let rig = Rig::on(&platform.devices(CL_DEVICE_TYPE_ALL).unwrap()[..1]);
                let program =
                    rig.program(format!("kernel void k(global int *p) {{ *p = {value}; }}"), "");
                assert_eq!(answer(&rig, &program), value);
            }
        }
    });
    assert_eq!(Platform::first().name(), "Ochre");
    let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
    let ochre = loaded.lines().find(|line| line.ends_with("/libochre.so")).unwrap();
    for (first, file) in [("Ochre", "a.icd"), ("Portable Computing Language", "z.icd")] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(file), &ochre[ochre.find('/').unwrap()..]).unwrap();
        std::fs::write(folder.path().join("pocl.icd"), "libpocl.so.2").unwrap();
        let child = Child::default()
            .env("OCL_ICD_VENDORS", folder.path())
            .env("POCL_CACHE_DIR", folder.path());
        child.env("OCHRE_CACHE_DIR", "off").env("FIRST", first).run();
    }
}

/// The driver's threads block the application's signals. Once they are the only threads left, they
/// must not keep the process alive with nobody to take SIGTERM.
#[test]
fn process_whose_main_thread_has_exited_ends_or_obeys_sigterm() {
    let program = compile_c(include_str!("hosts/main_thread_exits.c"), &["-lOpenCL", "-pthread"]);
    let mut process = Command::new(&program).spawn().unwrap();
    let status_file = format!("/proc/{}/status", process.id());
    eventually("the main thread exits", || {
        std::fs::read_to_string(&status_file).unwrap().contains("(zombie)")
    });
    // SAFETY: the call takes no pointers, and the id is still that of our child.
    unsafe { libc::kill(process.id() as libc::pid_t, libc::SIGTERM) };
    let status = process.wait_timeout(HANG_LIMIT).unwrap();
    process.kill().unwrap();
    process.wait().unwrap();
    let status = status.expect("the process ends without SIGKILL");
    assert!(status.success() || status.signal() == Some(libc::SIGTERM), "{status}");
}
