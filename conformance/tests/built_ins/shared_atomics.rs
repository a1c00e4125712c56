//! Every atomic in every memory. In strict mode the emulator fails one that PCIe would not carry.

use std::ffi::c_void;
use std::ptr::null;

use ochre_conformance::child::{Child, in_child};
use ochre_conformance::sys::*;
use ochre_conformance::{CommandBuffer, Kernel, Range, Rig, check, create};

use crate::support::PRELUDE;

/// Each operation's names in OpenCL 1 and in C11, its operand in work-item `i`, and what work-items
/// 1 to 100 make of 1000. Floating point has only the first five.
const OPERATIONS: [(&str, &str, &str, f64); 8] = [
    ("add", "fetch_add", "3", 1300.0),
    ("sub", "fetch_sub", "i % 2", 950.0),
    ("min", "fetch_min", "i", 1.0),
    ("max", "fetch_max", "1000 + i", 1100.0),
    ("xchg", "exchange", "7", 7.0),
    ("and", "fetch_and", "~(1 << i % 5)", 992.0),
    ("or", "fetch_or", "1 << i % 5", 1023.0),
    ("xor", "fetch_xor", "i", 908.0),
];

/// A type, an atomic operation on `p`, and the value that it leaves.
fn cases() -> Vec<(&'static str, String, f64)> {
    let mut cases = Vec::new();
    for ty in ["int", "uint", "long", "ulong", "half", "float", "double"] {
        let is_integer = ty.ends_with("int") || ty.ends_with("long");
        let mut add = |call: String, result| cases.push((ty, call, result));
        for (legacy, c11, operand, result) in &OPERATIONS[..if is_integer { 8 } else { 5 }] {
            let operand = format!("({ty})({operand})");
            add(format!("atomic_{c11}((atomic_{ty} *)generic_p, {operand})"), *result);
            for scope in ["work_group", "all_svm_devices"] {
                let rest = format!("{operand}, memory_order_relaxed, memory_scope_{scope}");
                add(format!("atomic_{c11}_explicit((global atomic_{ty} *)p, {rest})"), *result);
            }
            if is_integer {
                add(format!("atom_{legacy}(p, {operand})"), *result);
            }
        }
        if is_integer {
            add("atom_inc(p)".into(), 1100.0);
            add("atom_dec(p)".into(), 900.0);
            add(format!("atom_cmpxchg(p, ({ty})1000, ({ty})5)"), 5.0);
        }
    }
    cases
}

/// Every work-item does each operation. The first then does it again, to see what it returns.
fn kernel(rig: &Rig) -> Kernel {
    let step = |(number, (ty, call, _)): (usize, &(&str, String, f64))| {
        format!(
            "{{ global {ty} *p = (global {ty} *)(cells + {number});
                {ty} *volatile generic_p = p;
                if (i == 1) *p = 1000;
                barrier(CLK_GLOBAL_MEM_FENCE); {call}; barrier(CLK_GLOBAL_MEM_FENCE);
                if (i == 1) out[{number}] = {call}; }}\n"
        )
    };
    let steps: String = cases().iter().enumerate().map(step).collect();
    let source = format!(
        "{PRELUDE} kernel void k(global double *out, global long *cells) {{
            int i = get_local_id(0) + 1; {steps}
        }}"
    );
    rig.kernel_with(source, "-cl-std=CL3.0")
}

fn run_and_check(rig: &Rig, kernel: &Kernel, memory: &str) {
    let out = rig.zeros::<f64>(cases().len());
    kernel.set(0, &out).unwrap();
    rig.queue.enqueue().launch(kernel, Range::new([100]).local([100])).unwrap();
    for (got, (ty, call, expected)) in rig.download::<f64>(&out).into_iter().zip(cases()) {
        assert_eq!(got, expected, "{ty} `{call}` in {memory}");
    }
}

fn allocate_on_host(rig: &Rig, size: usize) -> *mut c_void {
    // SAFETY: the context is alive, and there need be no properties.
    create(|status| unsafe { clHostMemAllocINTEL(rig.context.raw(), null(), size, 0, status) })
        .unwrap()
}

#[test]
fn every_atomic_is_right_in_every_memory() {
    in_child(|| {
        let rig = Rig::default();
        let (kernel, size) = (kernel(&rig), 8 * cases().len());
        let buffer = rig.zeros::<u8>(size);
        kernel.set(1, &buffer).unwrap();
        run_and_check(&rig, &kernel, "a buffer");

        let flags = CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
        // SAFETY: the context is alive.
        let svm = unsafe { clSVMAlloc(rig.context.raw(), flags, size, 0) };
        assert!(!svm.is_null());
        // SAFETY: the kernel is alive, and the allocation is never freed.
        check(unsafe { clSetKernelArgSVMPointer(kernel.raw(), 1, svm) }).unwrap();
        run_and_check(&rig, &kernel, "SVM with atomics");

        let usm = allocate_on_host(&rig, size);
        // SAFETY: the kernel is alive, and the allocation is never freed.
        check(unsafe { clSetKernelArgMemPointerINTEL(kernel.raw(), 1, usm) }).unwrap();
        run_and_check(&rig, &kernel, "a host allocation");
    });
    for gpu in ["gfx803", "gfx906", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        Child::default().gpus(&format!("{gpu}:small-bar")).env("OCHRE_STRICT", "1").run();
    }
}

#[test]
fn a_recorded_launch_is_right_in_memory_that_came_later() {
    in_child(|| {
        let rig = Rig::default();
        let kernel = rig.kernel(
            "kernel void k(global ulong *link) {
                if (*link) atomic_max((global uint *)*link, (uint)get_global_id(0));
            }",
        );
        let link = rig.zeros::<u64>(1);
        kernel.set(0, &link).unwrap();
        let commands = CommandBuffer::new(&rig.queue).unwrap();
        commands.launch(&[], &kernel, 100).unwrap();
        commands.finalize().unwrap();
        commands.replay(rig.queue.enqueue()).unwrap();

        let cell = allocate_on_host(&rig, 4).cast::<u32>();
        // SAFETY: the allocation holds one word, and no kernel knows of it yet.
        unsafe { cell.write(0) };
        rig.queue.enqueue().write(&link, 0, &[cell as u64]).unwrap();
        commands.replay(rig.queue.enqueue()).unwrap();
        rig.queue.finish().unwrap();
        // SAFETY: the kernel has finished with the word.
        assert_eq!(unsafe { cell.read() }, 99);
    });
    Child::default().gpus("gfx1030:small-bar").env("OCHRE_STRICT", "1").run();
}
