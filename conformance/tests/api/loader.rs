//! An ICD loader that is unloaded and loaded again, while Ochre stays in the process.

use std::ffi::c_void;
use std::process::Command;

use ochre_conformance::child::output_within;

use crate::support::*;

/// `OPENCL_LOADER` names another loader than the system's, such as Khronos's.
#[test]
fn loader_can_be_unloaded_and_loaded_again() {
    let loader = std::env::var_os("OPENCL_LOADER").unwrap_or("libOpenCL.so.1".into());
    let program = compile_c(include_str!("hosts/reloads_loader.c"), &["-ldl"]);
    let (status, output) = output_within(Command::new(&program).arg(loader), HANG_LIMIT);
    assert!(status.is_some_and(|status| status.success()), "{status:?}: {}", output.stderr);
}

/// The second word of an object, which `cl_khr_icd` 2.0 reserves for the loader.
fn dispatch_data(object: *mut c_void) -> *const usize {
    // SAFETY: the object is alive, and every object of such a driver starts with two pointers.
    unsafe { object.cast::<*const usize>().add(1).read() }
}

/// Khronos's loader keeps its table of functions in the dispatch data, and makes a new table each
/// time it is loaded. Debian's loader does not use that data, so this test plays the part.
#[test]
fn new_objects_carry_the_latest_loaders_dispatch_data() {
    const CORE_FUNCTIONS: usize = 149;
    isolated(&[], || {
        let platform = Platform::first().raw();
        let original = dispatch_data(platform);
        for _ in 0..3 {
            let table = vec![0usize; 2 * CORE_FUNCTIONS].leak();
            if !original.is_null() {
                // SAFETY: a loader that sets the data keeps a pointer to each core function there.
                unsafe { original.copy_to(table.as_mut_ptr(), CORE_FUNCTIONS) };
            }
            call!(clIcdSetPlatformDispatchDataKHR(platform, table.as_mut_ptr().cast())).unwrap();

            // There are many rounds, so that the driver uses the handles of dead objects again.
            for _ in 0..100 {
                let rig = Rig::default();
                let program = rig.program(INCREMENT, "");
                let kernel = program.kernel("increment").unwrap();
                let buffer = rig.zeros::<u32>(1);
                let marker = rig.queue.after(&[]).marker().unwrap();
                for (kind, object) in [
                    ("platform", platform),
                    ("device", rig.device.raw()),
                    ("context", rig.context.raw()),
                    ("queue", rig.queue.raw()),
                    ("program", program.raw()),
                    ("kernel", kernel.raw()),
                    ("buffer", buffer.raw()),
                    ("event", marker.raw()),
                ] {
                    assert_eq!(dispatch_data(object), table.as_ptr(), "{kind}");
                }
            }
        }
    });
}
