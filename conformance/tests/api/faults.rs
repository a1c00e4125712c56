//! A kernel that touches unmapped memory, and a GPU that is reset. The device is then lost for
//! good, so each test has its own process.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use ochre_conformance::child::{Rocr, loaded_library};

use crate::support::*;

const WILD_ADDRESS: u64 = 0x1234_5678_9000;

const WILD: &str =
    "kernel void wild_store(ulong address, global int *p) { *(global int *)address = 1; }
    kernel void wild_load(ulong address, global int *p) { *p = *(global int *)address; }";

fn wild_launch(rig: &Rig, name: &str, address: u64, after: &[&Event]) -> Event {
    let kernel = rig.program(WILD, "").kernel(name).unwrap();
    let buffer = rig.zeros::<u32>(1);
    kernel.set_all(&[&address, &buffer]).unwrap();
    // Without a gate, a quick fault could fail the call itself.
    let gate = rig.gate();
    let launch = rig.queue.after(&[after, &[&gate]].concat()).launch(&kernel, 64).unwrap();
    gate.complete();
    launch
}

#[track_caller]
fn assert_fails(event: &Event) {
    refused(event.wait(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert!(event.status() < 0);
}

#[test]
fn fault_fails_the_event_and_names_the_address_and_kernel() {
    let output = isolated(&[], || {
        let rig = Rig::default();
        assert_fails(&wild_launch(&rig, "wild_store", WILD_ADDRESS, &[]));
        let message = rig.message_with(&format!("{WILD_ADDRESS:#x}"));
        assert!(message.contains("wild_store"), "{message}");
        print!("the process goes on");
    });
    assert_eq!(output.stdout, "the process goes on");
}

#[test]
fn load_through_a_null_pointer_faults() {
    isolated(&[], || assert_fails(&wild_launch(&Rig::default(), "wild_load", 0, &[])));
}

#[test]
fn kernel_cannot_reach_host_memory_that_it_was_not_given() {
    isolated(&[], || {
        let private = std::hint::black_box(Box::new(0u32));
        assert_fails(&wild_launch(
            &Rig::default(),
            "wild_store",
            (&raw const *private) as u64,
            &[],
        ));
        assert_eq!(*std::hint::black_box(private), 0);
    });
}

#[test]
fn fault_wakes_every_waiter_and_fails_what_follows() {
    isolated(&[], || {
        let rig = Rig::default();
        let buffer = rig.zeros::<u32>(1);
        let gate = rig.gate();
        let (sender, calls) = channel();
        let wild = wild_launch(&rig, "wild_load", WILD_ADDRESS, &[&gate]);
        let behind = rig.queue.after(&[]).start_read::<u32>(&buffer, 0, 1).unwrap();
        let elsewhere = rig.new_queue(0).after(&[&wild]).fill(&buffer, &[1u8], 0, 4).unwrap();
        elsewhere.on(CL_COMPLETE, move |status| sender.send(status).unwrap()).unwrap();
        std::thread::scope(|scope| {
            for event in [&wild, &behind.event, &elsewhere] {
                scope.spawn(|| assert_fails(event));
            }
            scope.spawn(|| rig.queue.finish());
            pause();
            gate.complete();
        });
        assert!(received(&calls) < 0);
    });
}

#[test]
fn device_stays_lost() {
    isolated(&[], || {
        let rig = Rig::default();
        let kernel = rig.kernel(INCREMENT);
        let buffer = rig.zeros::<u32>(1);
        kernel.set(0, &buffer).unwrap();
        assert_fails(&wild_launch(&rig, "wild_store", WILD_ADDRESS, &[]));
        for _ in 0..3 {
            let queue = Queue::new(&rig.context, rig.device, 0);
            assert!(queue.and_then(|queue| queue.after(&[]).launch(&kernel, 1)?.wait()).is_err());
        }
        let fresh_start = || {
            let context = Context::new(&[rig.device])?;
            let queue = Queue::new(&context, rig.device, 0)?;
            let buffer = Buffer::new(&context, 0, 4)?;
            queue.after(&[]).fill(&buffer, &[1u8], 0, 4)?.wait()
        };
        assert!(fresh_start().is_err());
    });
}

/// A kernel that runs until it is told to end.
struct LongKernel {
    event: Event,
    /// 1 once it runs, and 2 to end it.
    state: &'static AtomicU32,
}

impl LongKernel {
    fn start(rig: &Rig) -> Self {
        let source = "kernel void linger(global atomic_uint *state) {
            const memory_scope scope = memory_scope_all_devices;
            atomic_store_explicit(state, 1, memory_order_relaxed, scope);
            while (atomic_load_explicit(state, memory_order_relaxed, scope) == 1);
        }";
        let flags = CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
        // SAFETY: the context is alive, and the word is never freed.
        let state =
            unsafe { clSVMAlloc(rig.context.raw(), flags, 4, 0).cast::<AtomicU32>().as_ref() };
        let state = state.expect("the device has SVM with atomics");
        state.store(0, Ordering::Relaxed);
        let kernel = rig.kernel_with(source, "-cl-std=CL3.0");
        call!(clSetKernelArgSVMPointer(kernel.raw(), 0, state.as_ptr().cast())).unwrap();
        let event = rig.queue.after(&[]).launch(&kernel, 1).unwrap();
        eventually("the kernel started", || state.load(Ordering::Relaxed) == 1);
        Self { event, state }
    }

    fn end(self) -> Result<()> {
        self.state.store(2, Ordering::Relaxed);
        self.event.wait()
    }
}

/// Runs `body` with a rig on each of that many GPUs.
fn on_gpus<const N: usize>(body: impl FnOnce([Rig; N])) {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        body(std::array::from_fn(|index| Rig::on(&devices[index..=index])));
    });
    Child::default().gpus(&["gfx1030"; N].join(",")).run();
}

#[test]
fn after_a_fault_a_long_kernel_goes_on_and_an_unreported_fault_ends_its_waits() {
    on_gpus(|[first, healthy, second]| {
        assert_fails(&wild_launch(&first, "wild_store", WILD_ADDRESS, &[]));
        let long = LongKernel::start(&healthy);
        assert_eq!(second.output::<u32, 1>(&second.kernel(INCREMENT), 4, 4), [1; 4]);
        assert_fails(&wild_launch(&second, "wild_load", WILD_ADDRESS, &[]));
        second.message_with("kernels in flight: wild_load");
        // The long kernel has now outlasted the time in which that loss was found.
        std::thread::sleep(Duration::from_secs(1));
        long.end().unwrap();
    });
}

/// ROCr 5 does not listen for resets.
fn resets_are_reported() -> bool {
    Rocr::version().is_none_or(|version| version >= Rocr::V6_0)
}

fn reset_gpu(index: u32) {
    let emulator = loaded_library("libochre_emulator.so").unwrap();
    let emulator = CString::new(emulator.as_os_str().as_bytes()).unwrap();
    // SAFETY: the library is loaded already, and the function has this type.
    let reset: Option<extern "C" fn(u32)> = unsafe {
        let library = libc::dlopen(emulator.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        std::mem::transmute(libc::dlsym(library, c"ochre_emulator_reset_gpu".as_ptr()))
    };
    reset.unwrap()(index);
}

#[test]
fn reset_of_an_idle_gpu_loses_only_that_device() {
    if resets_are_reported() {
        on_gpus(|[reset, other]| {
            let buffer = reset.zeros::<u32>(1);
            reset.launch(&reset.kernel(INCREMENT), &[&buffer], 1);
            reset.queue.finish().unwrap();
            reset_gpu(0);
            reset.message_with("was reset");
            refused(reset.queue.download::<u32>(&buffer), CL_OUT_OF_RESOURCES);
            drop((buffer, reset));
            assert_eq!(other.output::<u32, 1>(&other.kernel(INCREMENT), 4, 4), [1; 4]);
        });
    }
}

#[test]
fn reset_of_a_busy_gpu_fails_its_commands() {
    if resets_are_reported() {
        on_gpus(|[rig]| {
            let long = LongKernel::start(&rig);
            reset_gpu(0);
            assert_fails(&long.event);
            assert!(rig.message_with("was reset").contains("linger"));
        });
    }
}

#[test]
fn second_reset_goes_unreported_and_still_ends_the_waits() {
    if resets_are_reported() {
        on_gpus(|[first, second]| {
            reset_gpu(0);
            first.message_with("was reset");
            let long = LongKernel::start(&second);
            std::thread::sleep(Duration::from_secs(1));
            reset_gpu(1);
            assert_fails(&long.event);
        });
    }
}

#[test]
fn reset_of_a_gpu_that_is_hidden_or_not_yet_used_spares_the_process() {
    in_child(|| {
        let devices = Platform::first().devices(CL_DEVICE_TYPE_ALL).unwrap();
        let rig = Rig::on(&devices[..1]);
        reset_gpu(1);
        if let Some(&unused) = devices.get(1) {
            eventually("the device was lost", || Context::new(&[unused]).is_err());
        }
        pause();
        assert_eq!(rig.output::<u32, 1>(&rig.kernel(INCREMENT), 4, 4), [1; 4]);
    });
    if resets_are_reported() {
        for ordinals in ["0", "0,1"] {
            Child::default().gpus("gfx1030,gfx1030").env("GPU_DEVICE_ORDINAL", ordinals).run();
        }
    }
}
